"""Run the check as a user does, and read its verdicts."""

import lzma
import os
import re
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

from support import ROOT, contents

PROPERTIES = ["repeats", "resumes", "survives CUDA graphs", "plays"]

# The archive in tests/fixtures/ that has each earlier release's scripts, and their folder in it.
RELEASES = {
    "d6fc309": ("earlier_scripts.tar.xz", "first/"),
    "8c6165a": ("earlier_scripts.tar.xz", "second/"),
    "9ab0339": ("dqn_atari_of_format_1.py.xz", None),
    "f076224": ("format_2.tar.xz", ""),
    "0c67956": ("format_3.tar.xz", ""),
}


@cache
def released_sources(release):
    """The bytes of each script of this release that the fixtures have, by its name."""
    name, folder = RELEASES[release]
    path = ROOT / "tests/fixtures" / name
    if folder is None:
        return {"dqn_atari": lzma.decompress(path.read_bytes())}
    with tarfile.open(path) as archive:
        scripts = [member for member in archive if member.name.endswith(".py") and folder in member.name]
        return {Path(member.name).stem: archive.extractfile(member).read() for member in scripts}


def released_script(release, name="dqn_atari"):
    """A copy in the current folder."""
    path = Path(f"{name}_of_{release}.py")
    path.write_bytes(released_sources(release)[name])
    return path


def start_check(script, *flags):
    """Its home and its temporary folder are below the current folder, so that anything left in them shows."""
    folders = {name: Path(name.lower()).absolute() for name in ("TMPDIR", "HOME")}
    for folder in folders.values():
        folder.mkdir(exist_ok=True)
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {name: str(folder) for name, folder in folders.items()} | {"PYTHONPATH": paths}
    environment["CUDA_CACHE_DISABLE"] = "1"  # the driver keeps a cache in the home folder
    command = [sys.executable, "-m", "mmdqn_tools.check", str(script), "--", *flags]
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def everything_here():
    return set(Path().rglob("*")) - {Path("tmpdir"), Path("home")}, contents(".")


def run_check(script, *flags):
    """The output, and the text of each verdict that is not ok."""
    before = everything_here()
    process = start_check(script, *flags)
    output, _ = process.communicate()
    assert everything_here() == before
    verdicts = re.findall(r"(?m)^(ok|slow|FAILED|unknown|unchecked) +(\S.*?)  +(.*(?:\n {8}.*)*)", output)
    faults = {name: text for verdict, name, text in verdicts if verdict != "ok"}
    assert "trains" in faults or [name for _, name, _ in verdicts if name in PROPERTIES] == PROPERTIES, output
    assert process.returncode == any(verdict == "FAILED" for verdict, _, _ in verdicts), output
    return output, faults
