"""What a model is: its options and its arrays. None of it needs TensorFlow."""
