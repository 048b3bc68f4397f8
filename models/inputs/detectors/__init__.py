"""The statistics that texts and embeddings share."""
