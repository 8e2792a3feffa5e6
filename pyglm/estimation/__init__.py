"""Maximum likelihood estimation, independent of where the rows are stored."""
