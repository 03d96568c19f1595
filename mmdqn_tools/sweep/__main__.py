from mmdqn_tools.cli import main

main("sweep")
