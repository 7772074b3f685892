"""Files of labelled examples, and of raw text to predict for."""
