"""Users' files in, records out. Every command reads through `records`."""
