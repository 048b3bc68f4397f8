"""All input and output: Faust agents, files, SQL, metrics, reports and the command line."""
