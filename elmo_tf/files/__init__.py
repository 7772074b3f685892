"""Paths, lines, archives and downloads; and writing whole or not at all."""
