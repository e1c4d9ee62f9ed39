"""Each voice's rhythm and pitch, and the models that give them to other speech."""
