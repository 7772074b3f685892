"""TensorFlow 1 Hub modules."""
