"""ELMoForManyLangs' models."""
