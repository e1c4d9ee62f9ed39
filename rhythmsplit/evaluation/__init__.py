"""Figures, reports, metrics and the papers' experiments."""
