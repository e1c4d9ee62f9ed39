"""The models, their shared layers, and the exported form that converts."""
