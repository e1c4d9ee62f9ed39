"""Small tools with no knowledge of speech."""
