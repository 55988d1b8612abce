"""Checking a compiler pass by pass: running it, reading its dumps, judging the steps, and reducing what fails."""
