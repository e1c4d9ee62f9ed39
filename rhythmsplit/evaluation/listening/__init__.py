"""Pages for people to listen to, and the answers that they give."""
