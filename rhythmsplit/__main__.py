"""`python -m rhythmsplit`, which is also what `torchrun -m rhythmsplit` starts."""

from rhythmsplit.cli.main import program

if __name__ == "__main__":
    raise SystemExit(program())
