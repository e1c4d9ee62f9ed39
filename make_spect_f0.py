"""Extract a corpus's features. Training does this by itself when they are missing."""

import sys

from rhythmsplit.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["features", *sys.argv[1:]]))
