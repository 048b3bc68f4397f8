"""Finite inputs instead of live topics: replayed without a broker, or sent to one."""
