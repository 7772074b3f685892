"""What makes the biLM fast. Not part of the public interface."""
