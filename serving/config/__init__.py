"""Settings for stock TF-Serving."""
