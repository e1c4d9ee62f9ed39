"""Timing and pitch: what is measured of a voice, and the plans that change them."""
