"""The command line. Its heavy imports are lazy, so that `--help` stays quick."""
