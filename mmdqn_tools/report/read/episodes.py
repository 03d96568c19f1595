"""Read a run's episodes.csv, as it was written or as a spreadsheet saved it again, and refuse one that has lost its end."""

import csv
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from mmdqn_tools import UserError, events
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result
from mmdqn_tools.spreadsheet import find_header, numbers_of, read_text

COLUMNS = ["global_step", "episodic_return", "q_value"]
LENGTH = "episodic_length"
AS_WRITTEN = "global_step,episodic_return,episodic_length,q_value\n"
EPISODE_LIMIT = 27_000  # steps, after which the emulator ends any episode
ENOUGH_EPISODES = 20  # to know how long this run's episodes last
UNLIKELY = 3  # times the longest episode so far
MANY_ENVS = 4  # so many do not all start an episode of unlikely length together


def plain_games(text: str) -> pd.DataFrame | None:
    """pandas is 50 times as fast as `numbers_of`. None for a file that it cannot vouch for."""
    separator, header, header_line = find_header(text, COLUMNS)
    rows = "".join(text.split("\n", header_line)[header_line:])
    decimal = "," if separator != "," and "," in rows else "."
    if '"' in rows or "\0" in rows or (decimal == "," and "." in rows):
        return None
    try:
        table = pd.read_csv(io.StringIO(rows), sep=separator, decimal=decimal, names=header, dtype=float)
    except ValueError:
        return None
    if not isinstance(table.index, pd.RangeIndex):  # it has made an index of surplus cells
        return None
    return table.dropna(how="all", ignore_index=True)


def read_games(path: Path, growing: bool = False) -> tuple[pd.DataFrame, bool]:
    """The games with their lengths, and whether the last line is ended. A growing file may lack half of that line."""
    try:
        text = AS_WRITTEN if growing and not (path.exists() and path.stat().st_size) else read_text(path)
        ended = text.endswith("\n")
        if growing and text.startswith(AS_WRITTEN) and text.rpartition("\n")[2].count(",") < AS_WRITTEN.count(","):
            text = text.rpartition("\n")[0] + "\n"
        if (games := plain_games(text)) is None:
            games = numbers_of(text, COLUMNS, (LENGTH,))
    except (ValueError, csv.Error) as error:
        raise UserError(f"episodes.csv is damaged or cannot be read: {str(error).strip():.200}") from error
    if not np.isfinite([games["global_step"].to_numpy(), games["episodic_return"].to_numpy()]).all():
        raise UserError("episodes.csv is damaged: it has a row without a step or a return")
    if (games["global_step"].to_numpy() % 1).any():
        raise UserError("episodes.csv has a step that is no whole number; save it without thousands separators")
    return games, ended


def cut_short(evidence: str) -> UserError:
    return UserError(f"episodes.csv is damaged, as it was cut short: {evidence}")


def check_silence(run: Result, episodes: pd.DataFrame, line_ended: bool, notes: list[str]) -> None:
    """Without a count, judge by the steps after the last episode. In them, every emulator must have been in one episode."""
    assert run.folder
    steps, num_envs = run.steps, run.settings.get("num_envs", 1)
    ends = np.sort(np.append(episodes["global_step"].to_numpy(), 0))
    silence, longest_pause = steps - ends[-1], np.diff(ends).max(initial=0)
    evidence = f"its last episode ends at step {ends[-1]:,.0f} of {steps:,}"
    logged = -1
    with suppress(UserError, IndexError):  # a damaged or empty log vouches for nothing
        logged = events.read_tags(run.folder, [events.RETURN])[events.RETURN][-1].step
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
    last_cells = [LENGTH] if line_ended else [LENGTH, "q_value"]  # a row that is cut in its return lacks these
    for name in last_cells if run.finished else ():
        if name in episodes and np.isnan(episodes[name].to_numpy()[-2:]).tolist() == [False, True]:
            raise cut_short("its last line stops in the middle of a row")
    if "games" in run.config:
        counts = f"it has {len(episodes):,} episodes, where config.json records {run.config['games']:,}"
        if len(episodes) < run.config["games"]:
            raise cut_short(counts)
        if len(episodes) > run.config["games"] and run.finished:  # one that is still going has gone on since its checkpoint
            raise UserError(f"episodes.csv is damaged: {counts}")
    elif run.finished:
        check_silence(run, episodes, line_ended, notes)
