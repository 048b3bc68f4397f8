"""The in-control distribution of one model version, against which its predictions are scored."""
