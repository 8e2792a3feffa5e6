"""File readers. Each format is a subclass of `Reader`."""
