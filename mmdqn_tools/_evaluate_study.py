"""Play the final weights of every finished run in a study, and keep the scores in each run's evaluation.csv."""

import csv
import itertools
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from tqdm import tqdm

import dqn_atari
from mmdqn_tools._each_run import going_on_after, is_a_run, read_rows
from mmdqn_tools._folders import walk_study
from mmdqn_tools._run_script import file_hash
from mmdqn_tools.agents import _script_hash, description, find_weights, load_agent
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.playing import _seed_global_generators, play_steps

FILE = "evaluation.csv"


class Settings(NamedTuple):
    games: int
    epsilon: float
    seed: int
    script: Path | None


class Stamp(NamedTuple):
    """All that decides a run's scores. Each row of its file ends in these columns."""

    epsilon: float
    seed: int
    games: int
    weights_hash: str
    script_hash: str


COLUMNS = ["game", "score", *Stamp._fields]


def holds_a_run(folder: Path) -> bool:
    """Ours has a config.json. CleanRL's has the game in its name, and a model once it has finished."""
    if (folder / "config.json").exists():
        return is_a_run(folder)
    return folder.resolve().name.split("__")[0] in dqn_atari.ENV_IDS and any(folder.glob("*.cleanrl_model"))


def runs_below(study: Path) -> list[Path]:
    return [folder for folder, _ in walk_study(study) if holds_a_run(folder)]


def final_model(folder: Path) -> Path | None:
    config = folder / "config.json"
    if config.exists() and not dqn_atari.read_saved(config)["finished"]:
        print(f"{folder} has not finished, and is left out")
    elif not any(folder.glob("*.cleanrl_model")):
        print(f"{folder} holds no final model, and is left out")
    else:
        return find_weights(folder)
    return None


def stamp_of(model: Path, settings: Settings) -> Stamp:
    script_hash = _script_hash(model, description(model, {}), settings.script)
    return Stamp(settings.epsilon, settings.seed, settings.games, file_hash(model), script_hash)


def kept_scores(path: Path, stamp: Stamp) -> list[float] | None:
    """None unless the file is whole, and from these weights, this script and these settings."""
    if not path.exists():
        return None
    try:
        rows = read_rows(path, COLUMNS)
        scores = {float(row["game"]): float(row["score"]) for row in rows}
        stamps = {(*(float(row[name]) for name in Stamp._fields[:3]), row["weights_hash"], row["script_hash"]) for row in rows}
    except (ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {path}, so it is left as it is; delete it to play the run again ({error})") from error
    is_whole = len(rows) == stamp.games and scores.keys() == set(range(1, stamp.games + 1))
    return list(scores.values()) if is_whole and all(map(math.isfinite, scores.values())) and stamps == {stamp} else None


def keep_scores(path: Path, scores: list[float], stamp: Stamp) -> None:
    rows: list[list] = [COLUMNS, *([game, score, *stamp] for game, score in enumerate(scores, start=1))]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    dqn_atari.write_atomically(path, lambda file: file.write(text.encode()))


def play_run(model: Path, settings: Settings, stamp: Stamp) -> list[float]:
    """One worker plays all of a run's games, from the seed alone, so the scores do not depend on the other runs."""
    agent = load_agent(model, script=settings.script)
    if stamp_of(model, settings) != stamp:
        raise ValueError("its weights or its script changed while this command ran; repeat the command")
    _seed_global_generators(settings.seed)
    with agent.make_env(settings.seed) as env:
        steps = play_steps(agent.network, env, settings.epsilon, settings.seed)
        endless = (float(score) for step in steps for score in step.scores)
        scores = list(itertools.islice(endless, settings.games))
    return scores


def end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def start_worker() -> None:
    torch.set_num_threads(1)  # the number of threads changes the rounding, and with it a close choice of action
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """A pool that does not wait for its games when it is interrupted."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, initializer=start_worker) as pool:
        try:
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def play_runs(
    stamps: dict[Path, Stamp], settings: Settings, workers: int, failures: list[Path]
) -> Iterator[tuple[Path, list[float]]]:
    """Each model with its scores, once they are written."""
    with worker_pool(workers) as pool:
        models = {pool.submit(play_run, model, settings, stamp): model for model, stamp in stamps.items()}
        for future in tqdm(as_completed(models), total=len(models), unit="run", disable=None):
            model = models[future]
            with going_on_after(model.parent, failures):
                keep_scores(model.parent / FILE, future.result(), stamps[model])
                tqdm.write(f"{model.parent}: mean {fmean(future.result()):.2f}")
                sys.stdout.flush()
                yield model, future.result()


def evaluate_study(folders: list[Path], settings: Settings, workers: int | None) -> list[float]:
    """Return each scored run's mean. If any failed, exit once the others are done."""
    failures: list[Path] = []
    scores: dict[Path, list[float]] = {}
    to_play: dict[Path, Stamp] = {}
    for folder in folders:
        with going_on_after(folder, failures):
            if model := final_model(folder):
                stamp = stamp_of(model, settings)
                scores[model] = kept_scores(folder / FILE, stamp) or []
                if not scores[model]:
                    to_play[model] = stamp
    if not scores and not failures:
        sys.exit("error: there is no finished run with a final model to evaluate")

    plan = f"{len(scores) - len(to_play)} already scored, {len(to_play)} to play"
    print(f"{len(scores)} run(s), {settings.games} game(s) each at epsilon {settings.epsilon}: {plan}.", flush=True)
    if to_play:
        scores.update(play_runs(to_play, settings, min(workers or usable_cores(), len(to_play)), failures))
    if failures:
        sys.exit("\n  ".join([f"error: left out {len(failures)} run(s):", *map(str, failures)]))
    print(f"The scores are in each run's {FILE}. For their tables, give the report --scores evaluation.")
    return [fmean(each) for each in scores.values()]
