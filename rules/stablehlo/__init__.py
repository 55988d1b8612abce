"""Helpers for the StableHLO rules."""
