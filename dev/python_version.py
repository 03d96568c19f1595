"""Exit unless this Python can install the project. Any Python can run this file, however old."""

import sys

OLDEST = (3, 11)
NEWEST = (3, 14)

if not OLDEST <= sys.version_info[:2] <= NEWEST:
    sys.exit(
        "error: " + sys.executable + " is Python " + sys.version.split()[0] + ", and this project needs 3.11 to 3.14. "
        "Name another, as in: make setup PYTHON=python3.11"
    )
