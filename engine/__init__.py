"""The engine: IR, dialect tables, rules, saturation, extraction and verification. It imports no front end."""
