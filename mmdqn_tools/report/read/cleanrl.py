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

FLAGS = "hyperparameters/text_summary"
Q_VALUES = "losses/q_values"

RUN_NAME = re.compile(r"(?P<env_id>.+?)__(?P<exp_name>.+)__(?P<seed>\d+)__\d+")
FLAG_ROW = re.compile(r"^\|(\w+)\|(.*)\|$", re.MULTILINE)
# A bare -v5 is EnvPool's id, which gets no wrapper.
SKIPS_BY_ITSELF = re.compile(r"ALE/.*-v5$|(?<!NoFrameskip)-v[04]$")

LAST_POINTS = 20  # of a tag, which show how often it is logged
GAP = 10  # times the usual interval. A longer one is a lost stretch of the log.


def steps_of(points: Sequence[events.Point]) -> np.ndarray:
    return np.array([point.step for point in points], float)


def values_of(points: Sequence[events.Point]) -> np.ndarray:
    return np.array([point.value for point in points], float)


def reaches(steps: np.ndarray, end: int) -> bool:
    """Whether what was logged at these steps stops within one of its own intervals of `end`."""
    intervals = np.diff(steps[-LAST_POINTS:])
    intervals = intervals[intervals > 0]
    if len(intervals):
        intervals = intervals[intervals <= GAP * np.median(intervals)]
    return bool(end - steps.max(initial=0) <= intervals.max(initial=0))


def flags_in_name(folder: Path) -> dict[str, str]:
    """CleanRL names a run GAME__ALGORITHM__SEED__TIME."""
    folder = folder.resolve()
    name = RUN_NAME.fullmatch(folder.name)
    if not name:
        return {}

    flags = name.groupdict()
    if folder.parent.name == "ALE":  # the slash of ALE/Pong-v5 has made a folder
        flags["env_id"] = f"ALE/{flags['env_id']}"
    return flags


def recorded_flags(folder: Path) -> dict[str, str]:
    flags = flags_in_name(folder)
    for table in events.read_texts(folder, FLAGS):
        rows_below_header = FLAG_ROW.findall(table)[1:]
        flags.update(rows_below_header)

    if not flags.keys() >= {"env_id", "exp_name", "seed"}:
        raise UserError("neither its log nor its name gives the game, the algorithm and the seed")
    return flags


def episodes_of(log: events.Log) -> pd.DataFrame:
    """Each episode has the last Q-value that was logged before its end, if there is one."""
    returns = log.points[events.RETURN]
    ends = steps_of(returns)
    if (np.diff(ends) < 0).any():
        raise UserError("its steps start over, so it holds more than one run")

    q_points = [events.Point(step=-1, value=np.nan, time=0), *log.points[Q_VALUES]]
    latest = np.searchsorted(steps_of(q_points), ends, side="right") - 1
    q_values = values_of(q_points)[latest]
    return pd.DataFrame({"global_step": ends, "episodic_return": values_of(returns), "q_value": q_values})


def set_length(run: Result, log: events.Log, flags: dict[str, str], notes: list[str]) -> None:
    """CleanRL writes no mark of completion, so a run has finished if its log reaches the planned length."""
    returns = log.points[events.RETURN]
    progress = log.points[events.SPEED] or returns

    if "total_timesteps" not in flags:
        run.steps = max((point.step for point in progress + returns), default=0)
        text = f"{run.source} does not record its planned length, and is taken as finished at step {run.steps:,}."
        notes.append(Note(text, "runs without a planned length"))
        return

    planned = int(flags["total_timesteps"])
    steps = steps_of(progress)
    run.finished = reaches(steps, planned)
    run.steps = planned if run.finished else int(steps.max(initial=0))


def read_cleanrl(folder: Path, source: str, notes: list[str]) -> Result:
    """Raise UserError, with the reason, for a run that cannot be used."""
    flags = recorded_flags(folder)
    log = events.read_log(folder, [events.RETURN, Q_VALUES])
    run = Result(
        game=flags["env_id"],
        algorithm=flags["exp_name"],
        seed=flags["seed"],
        source=source,
        episodes=episodes_of(log),
        settings=settings_of(flags),
        paths=paths_of(flags),
        folder=folder,
        skips_twice=bool(SKIPS_BY_ITSELF.search(flags["env_id"])),
    )
    set_length(run, log, flags, notes)

    if log.is_torn:
        text = f"{source} has a gap in its TensorBoard log, so some of its episodes may be missing."
        notes.append(Note(text, "runs of CleanRL with a gap in their logs"))
    return run
