"""Write a corpus's manifest and print its health. Training does this by itself too."""

import sys

from rhythmsplit.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["metadata", *sys.argv[1:]]))
