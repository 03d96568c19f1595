"""`make sync`: carry an edit of the shared code from dqn_atari.py to the other four scripts in the current folder."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import ALGORITHMS

BASE = Path("dqn_atari.py")
BANNER = "\n# ====="
REPLAY_BUFFER = re.compile(r"(?ms)^# ---- Replay buffer .*?(?=^# ---- )")  # which PQN lacks


class Script(NamedTuple):
    path: Path
    method: str  # above the banner
    support: str  # from the banner on

    @property
    def has_buffer(self) -> bool:
        return REPLAY_BUFFER.search(self.support) is not None

    @property
    def support_without_buffer(self) -> str:
        return REPLAY_BUFFER.sub("", self.support)


class Merge(NamedTuple):
    text: str
    is_whole: bool  # whether all of the change fitted


def split(text: str, path: Path) -> Script:
    method, banner, support = text.partition(BANNER)
    if not banner:
        sys.exit(f"error: {path} has no banner; nothing was changed")
    return Script(path, method, banner + support)


def read(path: Path) -> Script:
    return split(path.read_text("utf-8"), path)


def committed_method(path: Path) -> str:
    text = subprocess.check_output(["git", "show", f"HEAD:./{path}"], encoding="utf-8")
    return split(text, path).method


def share_their_support(scripts: list[Script]) -> bool:
    with_buffer = {script.support for script in scripts if script.has_buffer}
    without_buffer = {script.support_without_buffer for script in scripts}
    return len(with_buffer) <= 1 and len(without_buffer) <= 1


def merge(own: str, before: str, after: str) -> Merge:
    """`own` with the change from `before` to `after`. Where that does not fit, `own` stays."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("own", "before", "after")]
        for path, text in zip(paths, (own, before, after), strict=True):
            path.write_text(text, "utf-8")
        command = ["git", "merge-file", "--stdout"]
        conflicts = subprocess.run([*command, *paths], capture_output=True).returncode
        merged = subprocess.check_output([*command, "--ours", *paths], encoding="utf-8")
    return Merge(merged, is_whole=conflicts == 0)


def merge_method(script: Script, base: Script) -> Merge:
    """The script's method, with the change that the base's has had since the last commit."""
    committed = committed_method(script.path)
    base_committed = committed_method(base.path)
    merged = merge(committed, base_committed, base.method)
    has_an_edit_of_its_own = script.method not in (committed, merged.text)
    if has_an_edit_of_its_own:  # a merge into uncommitted lines could apply the change twice
        return Merge(script.method, is_whole=base.method == base_committed)
    return merged


def update(script: Script, base: Script) -> None:
    method = merge_method(script, base)
    support = base.support if script.has_buffer else base.support_without_buffer
    text = method.text + support
    if text == script.method + script.support:
        outcome = "unchanged"
    else:
        script.path.write_text(text, "utf-8")
        outcome = "updated"
    if not method.is_whole:
        outcome += "; above the banner, the edit meets this script's own lines: make the rest by hand"
    print(f"{script.path}: {outcome}")


def main() -> None:
    """The support code is copied. Above the banner, the change since the last commit is merged in."""
    base = read(BASE)
    others = [read(Path(f"{name}.py")) for name in ALGORITHMS if name != BASE.stem]
    if not share_their_support(others):
        sys.exit(f"error: the other four differ below the banner. Move that edit to {BASE} first; nothing was changed")
    for script in others:
        update(script, base)


if __name__ == "__main__":
    main()
