"""The laws that hold for every op with an axis map."""
