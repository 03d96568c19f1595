"""`make seal`: declare that the five scripts in the current folder train as the released ones did.

A sealed script continues the runs of earlier releases, the tools count its runs and theirs as one version, and the check
takes none of its lines for an edit. Any edit breaks the seal. Renew it only after one that changes no result.
"""

import ast
import re
from pathlib import Path

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.check.edit import SHIPPED, fingerprints
from mmdqn_tools.runs import seal_of


def main() -> None:
    paths = [Path(f"{name}.py") for name in ALGORITHMS]
    seals = " ".join(seal_of(path.read_bytes()) for path in paths)
    for path in paths:
        path.write_text(re.sub(r'(?m)^SEALS = ".*"', f'SEALS = "{seals}"', path.read_text("utf-8")), "utf-8")

    header, *known = SHIPPED.read_text().split()  # these stay, as people keep variants of earlier releases
    known += [fingerprint for path in paths for _, fingerprint in fingerprints(ast.parse(path.read_bytes()))]
    SHIPPED.write_text("\n".join([header, *sorted(set(known)), ""]))


if __name__ == "__main__":
    main()
