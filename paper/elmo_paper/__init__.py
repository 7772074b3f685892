"""The paper's analyses, its baselines and its experiments."""
