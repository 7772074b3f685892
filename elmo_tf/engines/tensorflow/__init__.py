"""The engine "tensorflow"."""
