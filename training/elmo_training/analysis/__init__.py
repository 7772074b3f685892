"""What a model has learned, and the methods that came before ELMo."""
