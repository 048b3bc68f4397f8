from driftwire.agents.cli.main import main

main()
