"""Vectors, tables and scores on disk."""
