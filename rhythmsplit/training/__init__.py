"""The Solver, and everything that takes a corpus to an exported model."""
