"""JSON that fits a schema, for a mock's structured replies and tool arguments."""
