"""Tell whether a run's episodes.csv or TensorBoard log has lost its end, as by a broken copy."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError, events
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.episodes import LENGTH
from mmdqn_tools.report.result import Result

EPISODE_LIMIT = 27_000  # steps, after which the emulator ends any episode
ENOUGH_EPISODES = 20  # to know how long this run's episodes last
UNLIKELY = 3  # times the longest episode so far
MANY_ENVS = 4  # so many do not all start an episode of unlikely length together


def cut_short(evidence: str) -> UserError:
    return UserError(f"episodes.csv is damaged, as it was cut short: {evidence}")


def check_last_row(episodes: pd.DataFrame, line_ended: bool) -> None:
    """A row cut in its return would still read, with digits missing. It lacks the cells that follow."""
    names = [LENGTH] if line_ended else [LENGTH, "q_value"]
    for name in names:
        if name in episodes and np.isnan(episodes[name].to_numpy()[-2:]).tolist() == [False, True]:
            raise cut_short("its last line stops in the middle of a row")


def check_count(episodes: pd.DataFrame, config: dict) -> None:
    """A run that is still going has more rows than its last checkpoint knew of."""
    counts = f"it has {len(episodes):,} episodes, where config.json records {config['games']:,}"
    if len(episodes) < config["games"]:
        raise cut_short(counts)
    if len(episodes) > config["games"] and config["finished"]:
        raise UserError(f"episodes.csv is damaged: {counts}")


def check_silence(run: Result, episodes: pd.DataFrame, line_ended: bool, notes: list[str]) -> None:
    """Without a count, judge by the steps after the last episode. In them, every emulator must have been in one episode."""
    assert run.folder
    steps, num_envs = run.steps, run.settings.get("num_envs", 1)
    ends = np.sort(np.append(episodes["global_step"].to_numpy(), 0))
    silence, longest_pause = steps - ends[-1], np.diff(ends).max(initial=0)
    evidence = f"its last episode ends at step {ends[-1]:,.0f} of {steps:,}"
    logged, *_ = events.last_point(run.folder, events.RETURN) or [-1]
    if logged > ends[-1]:
        raise cut_short(f"{evidence}, while the TensorBoard log has one at step {logged:,}")
    if silence > max(num_envs * (EPISODE_LIMIT + 1), longest_pause):  # a longer pause shows a variant with another limit
        raise cut_short(f"{evidence}, and no episode lasts over {EPISODE_LIMIT:,} steps")
    if logged == ends[-1] or len(episodes) < ENOUGH_EPISODES:
        return
    longest_episode = np.fmax(episodes[LENGTH].max() if LENGTH in episodes else np.nan, longest_pause)
    if silence > UNLIKELY * num_envs * longest_episode:
        evidence += f", though none of its episodes took over {longest_episode:,.0f} steps"
        if num_envs >= MANY_ENVS or not line_ended:
            raise cut_short(evidence)
        text = f"{run.source} counts, but its episodes.csv may be damaged or cut short: {evidence}."
        notes.append(Note(text, "runs that may be cut short"))


def check_whole(run: Result, episodes: pd.DataFrame, line_ended: bool, notes: list[str]) -> None:
    """Raise UserError, with the evidence, if episodes are missing."""
    if run.finished:
        check_last_row(episodes, line_ended)
    if "games" in run.config:
        check_count(episodes, run.config)
    elif run.finished:
        check_silence(run, episodes, line_ended, notes)


def read_log(folder: Path, tags: Sequence[str]) -> dict[str, np.ndarray]:
    """Rows of step and value for `tags`, the returns, and the last few speeds."""
    logged = events.read_tags(folder, [*tags, events.RETURN])
    return {tag: np.array(points, float).reshape(-1, 3)[:, :2] for tag, points in logged.items()}


def reaches(steps: np.ndarray, end: int) -> bool:
    """Whether what was logged at these steps stops within one of its own intervals of `end`."""
    return end - steps.max(initial=0) <= np.diff(steps[-20:]).max(initial=0)


def check_event_files(run: Result, logged: dict[str, np.ndarray]) -> None:
    """A run of these scripts logs each episode in both places, so its episodes.csv vouches for its TensorBoard log."""
    assert run.episodes is not None and run.folder
    endings = {file.suffix[1:] for file in events.files(run.folder)}
    if any(re.fullmatch(r"[0-9a-f]{32}", ending) for ending in endings - {run.config.get("id")}):
        raise UserError("the name of one of its TensorBoard files ends in another run's id")
    returns, speeds = logged[events.RETURN], logged[events.SPEED][:, 0]
    episodes = returns[returns[:, 0] <= run.steps]
    expected = run.episodes[["global_step", "episodic_return"]].to_numpy()
    if len(episodes) > len(expected) or not np.array_equal(episodes.astype("f4"), expected[: len(episodes)].astype("f4")):
        raise UserError("its TensorBoard log has other episodes than its episodes.csv, so it is another run's or incomplete")
    if len(episodes) < len(expected) or (len(speeds) > 1 and not reaches(speeds, run.steps)):
        end = np.append(episodes[:, 0], speeds).max(initial=0)
        raise UserError(f"its TensorBoard log was cut short, near step {end:,.0f} of {run.steps:,}")
