"""The rule language: text to plain data, and plain data to matchers."""
