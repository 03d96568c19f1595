"""`make seal`: mark the five scripts in the current folder as unedited, once they are seen to train as before.

A sealed script resumes the runs of every release with its TRAINING_VERSION, and the tools pool their runs. So each script
whose code has changed is first trained briefly, beside its copy in the last sealed commit. If a result differs, the seals
are written only once TRAINING_VERSION has risen.
"""

import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.versions import code_version, is_unedited, version_of_files

Sources = dict[str, bytes]  # of the five, by name

# In 320 steps, a run loses a life, wraps its buffer and fills its memory of copies.
# The scripts share their support code, so each takes another path through it.
SHORT = "--no-cuda --total-timesteps 320 --exploration-fraction 0.8 --end-e 0.5"
REPLAY = f"{SHORT} --buffer-size 128 --batch-size 8 --learning-starts 64 --train-frequency 16 --target-network-frequency 48"
FLAGS = {
    "dqn_atari": REPLAY,
    "dqn_atari_layernorm": f"{REPLAY} --env-id ALE/SpaceInvaders-v5 --tau 0.5",
    "averaged_dqn_atari": f"{REPLAY} --env-id QbertNoFrameskip-v4 --memory-size 3 --num-envs 2",
    "mm_dqn_atari": f"{REPLAY} --memory-size 3 --sensitivity-samples 2",
    "pqn_atari": f"{SHORT} --num-envs 2 --num-steps 16 --num-minibatches 2 --update-epochs 1",
}


class Commit(NamedTuple):
    name: str
    sources: Sources


class Result(NamedTuple):
    weights: list[bytes]  # at the end
    episodes: str  # the text of episodes.csv


def git(*words: str) -> bytes:
    result = subprocess.run(["git", *words], capture_output=True)
    if result.returncode:
        sys.exit(f"error: cannot read the last sealed commit: {result.stderr.decode().strip()}")
    return result.stdout


def meaning(name: str, source: bytes) -> str:
    return code_version({f"{name}.py": source})


def is_sealed(name: str, source: bytes) -> bool:
    return is_unedited(version_of_files((f"{name}.py", source)))


def last_sealed_commit() -> Commit:
    """HEAD will not do: it may hold an edit that was committed without a seal."""
    files = [f"{name}.py" for name in ALGORITHMS]
    commits = git("log", "--format=%h", "--", *files).decode().split()
    for commit in commits:
        sources = {name: git("show", f"{commit}:./{name}.py") for name in ALGORITHMS}
        if all(is_sealed(name, source) for name, source in sources.items()):
            return Commit(commit, sources)
    sys.exit("error: no commit has five sealed scripts to compare with. In a shallow clone, run `git fetch --unshallow`")


def with_new_seals(sources: Sources) -> Sources:
    seals = " ".join(meaning(name, source) for name, source in sources.items())
    old_line = re.compile(rb'(?m)^SEALS = "[^"]*"')
    new_line = f'SEALS = "{seals}"'.encode()
    return {name: old_line.sub(new_line, source) for name, source in sources.items()}


def training_version(sources: Sources) -> int:
    numbers = set()
    for source in sources.values():
        line = re.search(rb"(?m)^TRAINING_VERSION = (\d+)", source)
        numbers.add(int(line[1]) if line else 1)  # version 0.1.0 has no such line
    if len(numbers) > 1:
        sys.exit("error: the five need the same TRAINING_VERSION. Run `make sync` first")
    return numbers.pop()


def train(name: str, source: bytes) -> Result:
    """In the current folder, as `python SCRIPT` would."""
    script = Path(f"{name}.py").absolute()
    script.write_bytes(source)
    sys.argv = [str(script), "--run-dir", "run", *FLAGS[name].split()]
    runpy.run_path(str(script), run_name="__main__")

    model = torch.load(f"run/{name}.cleanrl_model", weights_only=True)
    weights = [tensor.numpy().tobytes() for tensor in model.values()]
    return Result(weights, Path("run/episodes.csv").read_text())


def result_of(name: str, source: bytes) -> Result:
    with tempfile.TemporaryDirectory(prefix="mmdqn-seal-") as folder:
        try:
            return in_a_process(Path(folder), train, name, source)
        except Failure as failure:
            sys.exit(f"error: {name}.py cannot train, so nothing was sealed\n{failure}")


def changed_results(old: Sources, new: Sources) -> list[str]:
    """The scripts that train otherwise than they did. A line is printed for each of the five."""
    changed = []
    for name in ALGORITHMS:
        if meaning(name, old[name]) == meaning(name, new[name]):
            finding = "the same code"
        elif result_of(name, old[name]) == result_of(name, new[name]):
            finding = "the same result"
        else:
            finding = "ANOTHER RESULT"
            changed.append(name)
        print(f"{name}.py: {finding}", flush=True)
    return changed


def main() -> None:
    on_disk = {name: Path(f"{name}.py").read_bytes() for name in ALGORITHMS}
    sources = with_new_seals(on_disk)
    commit = last_sealed_commit()
    before = training_version(commit.sources)
    now = training_version(sources)
    if now < before:
        sys.exit(f"error: TRAINING_VERSION is {now}, and was already {before} in commit {commit.name}")

    print(f"Comparing with commit {commit.name}, of training version {before}.", flush=True)
    changed = changed_results(commit.sources, sources)
    if changed and now == before:
        advice = f"If that is meant, set TRAINING_VERSION = {before + 1} in dqn_atari.py, and run `make sync seal`"
        sys.exit(f"error: the result of {', '.join(changed)} has changed, so nothing was sealed. {advice}")
    if now > before and not changed:
        print("TRAINING_VERSION has risen, though these short runs agree. Keep that only if longer runs would differ.")

    for name, source in sources.items():
        Path(f"{name}.py").write_bytes(source)
    print(f"Sealed the five as training version {now}.")


if __name__ == "__main__":
    main()
