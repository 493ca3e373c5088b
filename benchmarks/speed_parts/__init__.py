"""The parts of speed.py. Each takes its parsed options, and prints Markdown tables."""
