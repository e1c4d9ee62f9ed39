"""Recording in, recording and intermediates out."""
