"""Strings in, tokens out: tokenizers, sentences and vocabularies."""
