"""Stimuli: a recording edited by the word, the syllable or the span, with no model."""
