"""Offline reproductions of the experiments in the two papers that the monitors are based on."""
