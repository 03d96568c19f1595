"""Play the final weights of every finished run in a study, and keep the scores in each run's evaluation.csv."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from mmdqn_tools import runs
from mmdqn_tools.agents import game_of_bare_model, load_agent
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.measurements import EVALUATION, Evaluation, Origin, difference, read_evaluation, write_evaluation
from mmdqn_tools.measuring import Flags, check_writable, going_on_after, raise_if_any, results_folder
from mmdqn_tools.playing import play_steps, seed_global_generators
from mmdqn_tools.weights import config_in, find_weights, origin_of


class Task(NamedTuple):
    model: Path
    origin: Origin
    results: Path  # the folder of its evaluation.csv


def kept_scores(task: Task, flags: Flags) -> list[float]:
    """The stored scores that this measurement begins with. Raise ValueError if it would replace one, unasked."""
    if not (task.results / EVALUATION).exists():
        return []
    try:
        stored = read_evaluation(task.results)
        other = difference(stored.origin, task.origin)
        if not other and (stored.epsilon, stored.seed) != (flags.epsilon, flags.seed):
            other = f"--epsilon {stored.epsilon:g} --seed {stored.seed}"
        if other:
            raise ValueError(f"its {EVALUATION} is from {other}")
    except ValueError as error:
        if flags.replace:
            return []
        raise ValueError(f"{error}. Pass --replace to play it again, or --out to write elsewhere.") from error
    return [] if flags.replace and len(stored.scores) > flags.games else stored.scores


def plan(study: Path, folder: Path, flags: Flags) -> Task | None:
    config = config_in(folder)
    if config and not config["finished"]:
        print(f"{folder} has not finished, and is left out")
        return None
    if not runs.models(folder):
        print(f"{folder} holds no final model, and is left out")
        return None
    model = find_weights(folder)
    if not config:
        game_of_bare_model(model, None)  # refuses another protocol at once
    origin = origin_of(model, config, flags.script, flags.trust_code)
    return Task(model, origin, results_folder(folder, study, flags.out))


def play_run(task: Task, flags: Flags) -> None:
    """Play from the seed alone, so that 30 playthroughs extended to 50 are the 50 that one command would give."""
    agent = load_agent(task.model, script=flags.script, trust_code=flags.trust_code)
    if origin_of(task.model, config_in(task.model.parent), flags.script, flags.trust_code) != task.origin:
        raise ValueError("its weights or its script changed while this command ran; repeat the command")
    seed_global_generators(flags.seed)
    with agent.make_env(flags.seed) as env:
        steps = play_steps(agent.network, env, flags.epsilon, flags.seed)
        played = list(itertools.islice((float(score) for step in steps for score in step.scores), flags.games))
    kept = kept_scores(task, flags)  # only now, as another command may have written meanwhile
    scores = kept + played[len(kept) :]
    write_evaluation(task.results, Evaluation(scores, flags.epsilon, flags.seed, task.origin))
    print(f"{task.model.parent}: mean {fmean(scores):.2f}", flush=True)


def end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def work(task: Task, flags: Flags) -> None:
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    failures: list[Path] = []
    with going_on_after(task.model.parent, failures):
        play_run(task, flags)
    sys.exit(len(failures))


def play_runs(tasks: list[Task], flags: Flags, workers: int) -> Iterator[tuple[Task, int | None]]:
    """Each task with its exit status. Each has a process of its own, so one that is killed takes no other with it."""
    waiting = iter(tasks)
    running: dict[Any, tuple[Task, multiprocessing.Process]] = {}
    try:
        for _ in tasks:
            for task in itertools.islice(waiting, workers - len(running)):
                process = multiprocessing.Process(target=work, args=(task, flags))
                process.start()
                running[process.sentinel] = (task, process)
            task, process = running.pop(wait(running)[0])
            process.join()
            yield task, process.exitcode
    finally:
        for _, process in running.values():
            process.kill()


def evaluate_study(study: Path, folders: list[Path], flags: Flags, workers: int | None) -> None:
    """If any run fails, raise ValueError once the others are done."""
    failures: list[Path] = []
    tasks, stored = [], []
    for folder in folders:
        with going_on_after(folder, failures):
            if task := plan(study, folder, flags):
                count = len(kept_scores(task, flags))
                if count < flags.games:
                    tasks.append(task)
                else:
                    stored.append(count)
    if not (tasks or stored or failures):
        raise ValueError("there is no finished run with a final model to evaluate")
    check_writable([task.results for task in tasks])

    longer = f" (up to {max(stored)} playthroughs, which are kept)" if max(stored, default=0) > flags.games else ""
    print(f"--games {flags.games} --epsilon {flags.epsilon}: {len(stored)} already scored{longer}, {len(tasks)} to play.")
    sys.stdout.flush()
    for task, status in play_runs(tasks, flags, workers or usable_cores()):
        if status:
            failures.append(task.model.parent)
        if status not in (0, 1):
            print(f"error: {task.model.parent}: its worker was killed (status {status}); repeat the command", file=sys.stderr)
    raise_if_any(failures)
    print(f"The scores are in each run's {EVALUATION}. For their tables, give the report --scores evaluation.")
