"""Lists, tables, sets and dicts whose contents or keys depend on the data."""
