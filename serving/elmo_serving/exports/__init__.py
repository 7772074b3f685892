"""Writes SavedModels. The name `export` is that of the function in `exporting`."""
