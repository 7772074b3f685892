"""ELMo inside other libraries."""
