"""Tell whether a run's episodes.csv has lost its end, as by a broken copy."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.cleanrl import last_logged_game
from mmdqn_tools.report.read.logs import LENGTH

GAME_LIMIT = 27_000  # steps, after which the emulator ends any game
ENOUGH_GAMES = 20  # to know how long this run's games last
UNLIKELY = 3  # times the longest game so far
MANY_ENVS = 4  # so many do not all start a game of unlikely length together


def cut_short(evidence: str) -> ValueError:
    return ValueError(f"episodes.csv is damaged, as it was cut short: {evidence}")


def check_last_row(games: pd.DataFrame, line_ended: bool) -> None:
    """A row cut in its return would still read, with digits missing. It lacks the cells that follow."""
    names = [LENGTH] if line_ended else [LENGTH, "q_value"]
    for name in names:
        if name in games and np.isnan(games[name].to_numpy()[-2:]).tolist() == [False, True]:
            raise cut_short("its last line stops in the middle of a row")


def check_count(games: pd.DataFrame, config: dict[str, Any]) -> None:
    """A run that is still going has more rows than its last checkpoint knew of."""
    counts = f"it has {len(games):,} games, where config.json records {config['games']:,}"
    if len(games) < config["games"]:
        raise cut_short(counts)
    if len(games) > config["games"] and config["finished"]:
        raise ValueError(f"episodes.csv is damaged: {counts}")


def check_silence(folder: Path, games: pd.DataFrame, line_ended: bool, steps: int, num_envs: int, notes: list[str]) -> None:
    """Without a count, judge by the steps after the last game. In them, every emulator must have been in one game."""
    ends = np.sort(np.append(games["global_step"].to_numpy(), 0))
    silence, longest_pause = steps - ends[-1], np.diff(ends).max(initial=0)
    evidence = f"its last game ends at step {ends[-1]:,.0f} of {steps:,}"
    logged = last_logged_game(folder)
    if logged is not None and logged > ends[-1]:
        raise cut_short(f"{evidence}, while the TensorBoard log has one at step {logged:,}")
    if silence > max(num_envs * (GAME_LIMIT + 1), longest_pause):  # a longer pause shows a variant with another limit
        raise cut_short(f"{evidence}, and no game lasts over {GAME_LIMIT:,} steps")
    if logged == ends[-1] or len(games) < ENOUGH_GAMES:
        return
    longest_game = np.fmax(games[LENGTH].max() if LENGTH in games else np.nan, longest_pause)
    if silence > UNLIKELY * num_envs * longest_game:
        evidence += f", though none of its games took over {longest_game:,.0f} steps"
        if num_envs >= MANY_ENVS or not line_ended:
            raise cut_short(evidence)
        text = f"{folder} counts, but its episodes.csv may be damaged or cut short: {evidence}."
        notes.append(Note(text, "runs that may be cut short"))


def check_whole(folder: Path, games: pd.DataFrame, line_ended: bool, config: dict[str, Any], notes: list[str]) -> None:
    """Raise ValueError, with the evidence, if games are missing."""
    if config["finished"]:
        check_last_row(games, line_ended)
    if "games" in config:
        check_count(games, config)
    elif config["finished"]:
        steps = config.get("global_step", config["args"]["total_timesteps"])
        check_silence(folder, games, line_ended, steps, config["args"].get("num_envs", 1), notes)
