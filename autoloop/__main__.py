"""`python -m autoloop`."""

import sys

from autoloop.tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
