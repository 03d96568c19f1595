"""Walk a study's folders, so that every tool finds the same runs."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def walk_study(root: Path, tell: Callable[[str], None] = warn) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in or below `root`, with the names of its files. Links are followed, and no folder comes twice.

    `tell` hears of each place that may hide runs: a folder that cannot be listed, or a link that leads nowhere.
    """

    def cannot_list(error: OSError) -> None:
        tell(f"{error.filename} is left out: it cannot be opened ({error.strerror}).")

    if root.is_file():
        return
    seen = set()
    for name, subfolders, files in os.walk(root, onerror=cannot_list, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(set(subfolders) - {"wandb"})  # it links to the run's logs
        for path in (folder / file for file in sorted(files)):
            if os.path.islink(path) and not os.path.exists(path):
                tell(f"{path} is left out: it is a link to {path.readlink()}, which cannot be reached.")
        yield folder, files
