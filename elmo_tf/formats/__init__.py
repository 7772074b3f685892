"""Models and vectors on disk, and their downloads. Not part of the public interface."""
