"""Reads CSV: `table` splits a file into string columns, `fields` parses them, and `records` decodes them."""
