"""From the columns that the C recorders hand over to the model."""
