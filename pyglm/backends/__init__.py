"""Places where rows live. Each only yields blocks and maps functions over them."""
