"""Reading files, ours and those of other tools, into the model."""
