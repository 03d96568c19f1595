"""Tell whether a run's episodes.csv has lost its end, as by a broken copy."""

from pathlib import Path

import numpy as np

from mmdqn_tools import UserError, events
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.episodes import LENGTH, Episodes
from mmdqn_tools.report.result import Result

EPISODE_LIMIT = 27_000  # steps, after which the emulator ends any episode
ENOUGH_EPISODES = 20  # to know how long this run's episodes last
UNLIKELY = 3  # times the longest episode so far
MANY_ENVS = 4  # so many do not all start an episode of unlikely length together


def cut_short(evidence: str) -> UserError:
    return UserError(f"episodes.csv is damaged, as it was cut short: {evidence}")


def check_last_row(episodes: Episodes) -> None:
    """A row that is cut in its return would still read, with digits missing. But it lacks the cells that follow."""
    table = episodes.table
    if len(table) < 2:
        return

    later_columns = [LENGTH] if episodes.last_line_ended else [LENGTH, "q_value"]
    for column in later_columns:
        if column not in table:
            continue
        previous, last = table[column].to_numpy()[-2:]
        if np.isnan(last) and not np.isnan(previous):
            raise cut_short("its last line stops in the middle of a row")


def check_count(run: Result, count: int) -> None:
    """A run that is still going has more rows than its last checkpoint knew of."""
    recorded = run.config["games"]
    evidence = f"it has {count:,} episodes, where config.json records {recorded:,}"
    if count < recorded:
        raise cut_short(evidence)
    if count > recorded and run.finished:
        raise UserError(f"episodes.csv is damaged: {evidence}")


def last_logged_end(folder: Path) -> int | None:
    """The step at which the TensorBoard log has its last episode. An empty or unreadable log vouches for nothing."""
    try:
        returns = events.read_tags(folder, [events.RETURN])[events.RETURN]
    except UserError:
        return None
    return returns[-1].step if returns else None


def check_silence(run: Result, episodes: Episodes, notes: list[str]) -> None:
    """Without a count, judge by the steps after the last episode. In them, every emulator must have been in one episode."""
    assert run.folder
    table = episodes.table
    ends = np.sort(np.append(table["global_step"].to_numpy(), 0))
    last_end = ends[-1]
    evidence = f"its last episode ends at step {last_end:,.0f} of {run.steps:,}"

    logged_end = last_logged_end(run.folder)
    if logged_end is not None and logged_end > last_end:
        raise cut_short(f"{evidence}, while the TensorBoard log has one at step {logged_end:,}")

    num_envs = run.settings.get("num_envs", 1)
    silence = run.steps - last_end
    longest_pause = np.diff(ends).max(initial=0)  # in a variant with another limit, it may be longer than ours allows
    if silence > max(num_envs * (EPISODE_LIMIT + 1), longest_pause):
        raise cut_short(f"{evidence}, and no episode lasts over {EPISODE_LIMIT:,} steps")
    if logged_end == last_end or len(table) < ENOUGH_EPISODES:
        return

    longest_episode = longest_pause
    if LENGTH in table:
        longest_episode = np.fmax(longest_pause, table[LENGTH].max())
    if silence <= UNLIKELY * num_envs * longest_episode:
        return

    evidence += f", though none of its episodes took over {longest_episode:,.0f} steps"
    if num_envs >= MANY_ENVS or not episodes.last_line_ended:
        raise cut_short(evidence)
    text = f"{run.source} counts, but its episodes.csv may be damaged or cut short: {evidence}."
    notes.append(Note(text, "runs that may be cut short"))


def check_whole(run: Result, episodes: Episodes, notes: list[str]) -> None:
    """Raise UserError, with the evidence, if episodes are missing."""
    if run.finished:
        check_last_row(episodes)
    if "games" in run.config:
        check_count(run, len(episodes.table))
    elif run.finished:
        check_silence(run, episodes, notes)
