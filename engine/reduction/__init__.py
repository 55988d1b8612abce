"""Shrinks a program while it keeps some fault, which the caller knows how to see."""
