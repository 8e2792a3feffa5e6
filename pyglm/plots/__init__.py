"""Pictures of a fit. Only these modules touch matplotlib, and only when they draw."""
