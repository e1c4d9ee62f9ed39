"""Tiers of labelled intervals, whoever made them: their files and their rhythm measures."""
