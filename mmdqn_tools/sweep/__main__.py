import sys

from mmdqn_tools.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
