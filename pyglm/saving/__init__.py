"""Models as versioned JSON."""
