"""One value for all that is known of a stretch of speech, and what finds its parts."""
