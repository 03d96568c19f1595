"""Read a TensorBoard log, which is all that a run of CleanRL leaves."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError, events
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.flags import paths_of, settings_of
from mmdqn_tools.report.result import Result

FLAGS, Q_VALUES = "hyperparameters/text_summary", "losses/q_values"
SKIPS_BY_ITSELF = re.compile(r"ALE/.*-v5$|(?<!NoFrameskip)-v[04]$")  # a bare -v5 is EnvPool's, which gets no wrapper


def read_log(folder: Path, tags: Sequence[str]) -> dict[str, np.ndarray]:
    """Rows of step and value for `tags`, the returns, and the last few speeds."""
    logged = events.read_tags(folder, [*tags, events.RETURN])
    return {tag: np.array(points, float).reshape(-1, 3)[:, :2] for tag, points in logged.items()}


def reaches(steps: np.ndarray, end: int) -> bool:
    """Whether what was logged at these steps stops within one of its own intervals of `end`."""
    return end - steps.max(initial=0) <= np.diff(steps[-20:]).max(initial=0)


def recorded_flags(folder: Path) -> dict[str, str]:
    named = re.fullmatch(r"(?P<env_id>.+?)__(?P<exp_name>.+)__(?P<seed>\d+)__\d+", folder.resolve().name)
    flags = named.groupdict() if named else {}
    if flags and folder.resolve().parent.name == "ALE":  # the slash of ALE/Pong-v5 has made a folder
        flags["env_id"] = f"ALE/{flags['env_id']}"
    for event in events.decoded(folder, [FLAGS.encode()]):
        for value in event.summary.value:
            if value.tag == FLAGS:
                flags |= re.findall(r"(?m)^\|(\w+)\|(.*)\|$", value.tensor.string_val[0].decode())[1:]
    if not flags.keys() >= {"env_id", "exp_name", "seed"}:
        raise UserError("neither its log nor its name gives the game, the algorithm and the seed")
    return flags


def read_cleanrl(folder: Path, source: str, notes: list[str]) -> Result:
    """Raise UserError, with the reason, for a run that cannot be used."""
    flags, logged = recorded_flags(folder), read_log(folder, [Q_VALUES])
    episodes = pd.DataFrame(logged[events.RETURN], columns=["global_step", "episodic_return"])
    if not episodes["global_step"].is_monotonic_increasing:
        raise UserError("its steps start over, so it holds more than one run")
    q_steps, q_values = np.vstack([(-1, np.nan), logged[Q_VALUES]]).T
    episodes["q_value"] = q_values[np.searchsorted(q_steps, episodes["global_step"], side="right") - 1]

    run = Result(flags["env_id"], flags["exp_name"], flags["seed"], source, episodes=episodes, folder=folder)
    run.settings, run.paths = settings_of(flags), paths_of(flags)
    run.skips_twice = bool(SKIPS_BY_ITSELF.search(flags["env_id"]))
    steps = logged[events.SPEED if len(logged[events.SPEED]) else events.RETURN][:, 0]  # it writes no mark of completion
    if "total_timesteps" in flags:
        run.finished = reaches(steps, int(flags["total_timesteps"]))
        run.steps = int(flags["total_timesteps"] if run.finished else steps.max(initial=0))
    else:
        run.steps = int(np.append(steps, episodes["global_step"]).max(initial=0))
        text = f"{source} does not record its planned length, and is taken as finished at step {run.steps:,}."
        notes.append(Note(text, "runs without a planned length"))
    return run
