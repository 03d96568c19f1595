"""`make seal`: declare that the five scripts in the current folder train as the released ones did.

A sealed script continues the runs of earlier releases, and the tools count its runs and theirs as one version.
Any edit breaks the seal. Renew it only after an edit that changes no result.
"""

import re
from pathlib import Path

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.runs import seal_of


def main() -> None:
    paths = [Path(f"{name}.py") for name in ALGORITHMS]
    seals = " ".join(seal_of(path.read_bytes()) for path in paths)
    for path in paths:
        path.write_text(re.sub(r'(?m)^SEALS = ".*"', f'SEALS = "{seals}"', path.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
