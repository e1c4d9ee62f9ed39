"""Phones, syllables and rhythm measures of recordings and corpora, with scores and figures."""
