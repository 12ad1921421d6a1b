"""`python -m vyrelab`."""

import sys

from vyrelab.cli import main

if __name__ == "__main__":
    sys.exit(main())
