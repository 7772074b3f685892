"""Everything that is read from or written to files. Not part of the public interface."""
