"""Speed and memory measurements. Run each module from the repository root, on a quiet machine."""
