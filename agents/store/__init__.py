"""The SQL database: its tables, migrations and writes."""
