"""`python -m simplextune`."""

import sys

from simplextune.cli import main

if __name__ == "__main__":
    sys.exit(main())
