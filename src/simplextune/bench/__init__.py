"""The papers' experiments. Each plans its fits, and reads its tables off their records."""
