"""Finding a transcript's words in a recording, and measuring them."""
