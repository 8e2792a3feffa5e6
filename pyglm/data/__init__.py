"""Users' tables and columns, as plain numbers and factors."""
