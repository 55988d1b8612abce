"""What the collectives of every dialect share: who talks to whom, and how the data changes shape."""
