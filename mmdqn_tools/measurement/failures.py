"""Go on after a run or a file fails, and name all that failed at the end."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from mmdqn_tools import UserError
from mmdqn_tools.weights import run_folder


def cause_of(error: BaseException) -> str:
    """A damaged file, or a variant's code, can fail in any way. Only some errors are clear without their type."""
    if isinstance(error, UserError | OSError | SystemExit):
        return str(error).removeprefix("error: ")
    return repr(error)


def without_paths(cause: str, path: Path) -> str:
    """The cause without the paths of the run's folder and weights, so that it is equal for all runs that share it."""
    folder = run_folder(path) if path.is_file() else path
    folder_pattern = rf"\S*{re.escape(folder.name)}"
    weights_pattern = r"/\S+\.(pt|cleanrl_model)"
    return re.sub(f"{folder_pattern}({weights_pattern})?", "", cause)


class Failures:
    """The runs and files that are left out. Each cause is printed once, however many share it."""

    def __init__(self) -> None:
        self.by_cause: dict[str, list[Path]] = defaultdict(list)

    def add(self, path: Path, cause: str) -> None:
        shared_cause = without_paths(cause, path)
        if shared_cause not in self.by_cause:
            message = cause if cause.startswith(str(path)) else f"{path}: {cause}"
            tqdm.write(f"error: {message}", file=sys.stderr)
        self.by_cause[shared_cause].append(path)

    @contextmanager
    def going_on_after(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (SystemExit, Exception) as error:
            self.add(path, cause_of(error))

    def raise_if_any(self) -> None:
        groups = [", ".join(map(str, paths)) for paths in self.by_cause.values()]
        if groups:
            raise UserError("left out, for the causes above: " + "; ".join(groups))
