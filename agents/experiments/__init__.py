"""File input, tables and plots for the papers' experiments."""
