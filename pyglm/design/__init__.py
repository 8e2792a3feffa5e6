"""The design matrix as blocks of rows, and its three products: Xb, X'v and X'WX."""
