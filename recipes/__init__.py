"""How the weights that ship in the package are made."""
