"""Each format of model. `handles.open_model` leads from a name to the loader."""
