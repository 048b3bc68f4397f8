"""Linear text classifiers that output margins and variances, with their feature extraction and serialisation."""
