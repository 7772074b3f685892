"""Tokenizers, sentences, and the reader of users' files. Not part of the public interface."""
