"""A model restated by the columns of its data: rating tables, scorecards and the report."""
