"""Model-labelled phones for the labeller to learn from."""
