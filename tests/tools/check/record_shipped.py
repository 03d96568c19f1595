"""Tell the check that the five scripts, as they are now, are no edit: python -m tests.tools.check.record_shipped.

Run it from the checkout's root after changing a script that is to be shipped. It only adds fingerprints, as people keep
variants of earlier versions. Files that are named on the command line are taken in place of the five.
"""

import ast
import sys
from pathlib import Path

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.check.edit import SHIPPED, fingerprints

if __name__ == "__main__":
    header, *known = SHIPPED.read_text().split()
    for file in sys.argv[1:] or [f"{name}.py" for name in ALGORITHMS]:
        known += [fingerprint for _, fingerprint in fingerprints(ast.parse(Path(file).read_bytes()))]
    SHIPPED.write_text("\n".join([header, *sorted(set(known)), ""]))
