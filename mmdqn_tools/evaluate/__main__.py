import sys

from mmdqn_tools.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
