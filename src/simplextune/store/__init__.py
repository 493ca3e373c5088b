"""What is written to disk: the saved folder, atomic writes, and older formats."""
