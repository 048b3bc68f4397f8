"""`driftwire export`: writes an incident's records, or a random sample of a model's, as a file to label."""
