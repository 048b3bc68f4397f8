"""True labels: joining them with predictions, comparing the two, and estimating accuracy where labels are missing."""
