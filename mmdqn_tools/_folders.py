"""Walk a study's folders, so that every tool finds the same runs."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk_study(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in or below `root`, with the names of its files. Links are followed, and no folder comes twice."""
    seen = set()
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(set(subfolders) - {"wandb"})  # it links to the run's logs
        yield folder, files
