"""Maximum likelihood: arrays in, arrays out. Nothing here knows which source of rows it has."""
