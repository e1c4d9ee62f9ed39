"""Train, convert and everything else: python main.py --help."""

from rhythmsplit.cli.main import main, program

__all__ = ["main"]

if __name__ == "__main__":
    raise SystemExit(program())
