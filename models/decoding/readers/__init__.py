"""One reader for each stream: it completes records, and builds their Arrow columns."""
