"""From a call and its data to a model and the rows to fit it on."""
