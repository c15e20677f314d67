"""`python -m gpuragged` is the `gpuragged` command."""

import sys

from gpuragged.bench.cli import main

if __name__ == "__main__":
    sys.exit(main())
