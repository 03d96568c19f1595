import sys

from mmdqn_tools.cli import main

if __name__ == "__main__":
    main(["status", *sys.argv[1:]])
