"""The rule library: `.rules` files and the Python helpers that their guards call."""
