"""What a user should know about the planned runs before any of them starts."""

import hashlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import dqn_atari
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.sweep.job import Job


def _lost_checkpoint(job: Job) -> bool:
    """Its checkpoint is looked for on both sides of the config, as the run may be training at this moment."""
    if job.checkpoint.exists():
        return False
    saved = job.saved_config()
    return bool(saved.get("global_step")) and not saved["finished"] and not job.checkpoint.exists()


def refuse_lost_checkpoints(jobs: Sequence[Job]) -> None:
    if lost := [f"  {job.folder} (step {job.saved_config()['global_step']:,})" for job in jobs if _lost_checkpoint(job)]:
        advice = "Nothing was started. Put each checkpoint back or, to start a run over, delete its folder."
        sys.exit("\n".join([f"error: the checkpoint.pt of {len(lost)} unfinished run(s) is gone:", *lost, advice]))


def warn_of_other_versions(jobs: Sequence[Job]) -> None:
    current = {script: hashlib.sha256(script.read_bytes()).hexdigest()[:12] for script in {job.script for job in jobs}}
    lines = []
    for job in jobs:
        saved = job.saved_config()
        others = [version for version in saved.get("script_hashes", []) if version != current[job.script]]
        if others and (saved["finished"] or saved["global_step"]):
            state = "finished" if saved["finished"] else f"at step {saved['global_step']:,}"
            lines.append(f"  {job.folder.name}: {state}, by {job.script.name} {', '.join(others)} (now {current[job.script]})")
    if lines:
        heading = f"warning: another version of the script trained all or part of {len(lines)} run(s):"
        advice = "They are kept. To train one with the script as it is now, delete its folder, or use another label or --out."
        print(heading, *lines, advice, sep="\n", file=sys.stderr)


def warn_of_late_learning(jobs: Sequence[Job]) -> None:
    """A run that never starts to learn gets its script's own warning."""
    if late := [job for job in jobs if job.steps / 2 < job.settings.get("learning_starts", 0) < job.steps]:
        share = f"{late[0].settings['learning_starts']:,} of {late[0].steps:,} steps in {late[0].settings['exp_name']}"
        print(
            f"warning: --learning-starts takes over half of {len(late)} run(s), as with {share}. "
            "Nothing is learned until then, so lower it or raise --total-timesteps.",
            file=sys.stderr,
        )


def suggest_the_check(jobs: Sequence[Job]) -> None:
    the_five = {Path(dqn_atari.__file__).resolve().with_name(f"{name}.py") for name in ALGORITHMS}
    for script in dict.fromkeys(job.script for job in jobs):
        if script.resolve() not in the_five:
            path = script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script
            command = f"python -m mmdqn_tools.check {shlex.quote(str(path))}"
            print(f"note: to see whether your script repeats, resumes and survives CUDA graphs: {command}", file=sys.stderr)
