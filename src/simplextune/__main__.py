"""`python -m simplextune`."""

import sys

from simplextune.app.cli import main

if __name__ == "__main__":
    sys.exit(main())
