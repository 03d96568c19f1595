"""Play the final weights of every finished run in a study, and keep the scores in each run's evaluation.csv."""

import itertools
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection, wait
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from mmdqn_tools import UserError, runs
from mmdqn_tools.agents import game_of_bare_model, load_agent
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.measurement.batch import Failures, Flags, cause_of, check_writable, origin_of, results_folder, script_for
from mmdqn_tools.measurement.stored import EVALUATION, Evaluation, Origin, difference, read_evaluation, write_evaluation
from mmdqn_tools.weights import config_in, find_weights


class Task(NamedTuple):
    model: Path
    script: Path | None  # if --script serves it
    origin: Origin
    results: Path  # the folder of its evaluation.csv


def kept_scores(task: Task, flags: Flags) -> list[float]:
    """The stored scores that this measurement begins with. Raise UserError if it would replace one, unasked."""
    if not (task.results / EVALUATION).exists():
        return []
    try:
        stored = read_evaluation(task.results)
        other = difference(stored.origin, task.origin)
        if not other and (stored.epsilon, stored.seed) != (flags.epsilon, flags.seed):
            other = f"--epsilon {stored.epsilon:g} --seed {stored.seed}"
        if other:
            raise UserError(f"its {EVALUATION} is from {other}")
    except ValueError as error:
        if flags.replace:
            return []
        raise UserError(f"{error}. Pass --replace to play it again, or --out to write elsewhere.") from error
    return [] if flags.replace and len(stored.scores) > flags.games else stored.scores


def plan(study: Path, folder: Path, flags: Flags) -> Task | None:
    config = config_in(folder)
    is_unfinished = config and not config["finished"]
    if is_unfinished or not runs.models(folder):
        print(f"{folder} {'has not finished' if is_unfinished else 'holds no final model'}, and is left out")
        return None
    model = find_weights(folder)
    if not config:
        game_of_bare_model(model, None)  # refuses another protocol at once
    script = script_for(folder, study, flags)
    return Task(model, script, origin_of(model, script, flags.trust_code), results_folder(folder, study, flags.out))


def play_run(task: Task, flags: Flags) -> None:
    """Play from the seed alone, so that 30 episodes extended to 50 are the 50 that one command would give."""
    agent = load_agent(task.model, script=task.script, trust_code=flags.trust_code)
    if origin_of(task.model, task.script, flags.trust_code) != task.origin:
        raise UserError("its weights or its script changed while this command ran; repeat the command")
    steps = agent.play(flags.epsilon, flags.seed)
    played = list(itertools.islice((float(score) for step in steps for score in step.scores), flags.games))
    kept = kept_scores(task, flags)  # only now, as another command may have written meanwhile
    scores = kept + played[len(kept) :]
    write_evaluation(task.results, Evaluation(scores, flags.epsilon, flags.seed, task.origin))
    print(f"{task.model.parent}: mean {fmean(scores):.2f}", flush=True)


def end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def work(task: Task, flags: Flags, causes: Connection) -> None:
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        play_run(task, flags)
    except (SystemExit, Exception) as error:
        causes.send(cause_of(error)[:2000])  # fits the pipe, which is read only afterwards


def play_runs(tasks: list[Task], flags: Flags, workers: int, failures: Failures) -> None:
    """Each has a process of its own, so one that is killed takes no other with it."""
    waiting = iter(tasks)
    running: dict[Any, tuple[Task, multiprocessing.Process, Any]] = {}
    try:
        for _ in tasks:
            for task in itertools.islice(waiting, workers - len(running)):
                pipe = multiprocessing.Pipe()
                process = multiprocessing.Process(target=work, args=(task, flags, pipe[1]))
                process.start()
                running[process.sentinel] = (task, process, pipe)
            task, process, (causes, _) = running.pop(wait(running)[0])
            process.join()
            if process.exitcode:
                failures.add(task.model.parent, f"its worker was killed (status {process.exitcode}); repeat the command")
            elif causes.poll():
                failures.add(task.model.parent, causes.recv())
    finally:
        for _, process, _ in running.values():
            process.kill()


def evaluate_study(study: Path, folders: list[Path], flags: Flags, workers: int | None) -> None:
    """If any run fails, raise UserError once the others are done."""
    failures = Failures()
    tasks, stored = [], []
    for folder in folders:
        with failures.going_on_after(folder):
            if task := plan(study, folder, flags):
                count = len(kept_scores(task, flags))
                if count < flags.games:
                    tasks.append(task)
                else:
                    stored.append(count)
    if not (tasks or stored or failures.by_cause):
        raise UserError("there is no finished run with a final model to evaluate")
    check_writable([task.results for task in tasks])

    longer = f" (up to {max(stored)} episodes, which are kept)" if max(stored, default=0) > flags.games else ""
    print(f"--games {flags.games} --epsilon {flags.epsilon}: {len(stored)} already scored{longer}, {len(tasks)} to play.")
    play_runs(tasks, flags, workers or usable_cores(), failures)
    failures.raise_if_any()
    print(f"The scores are in each run's {EVALUATION}. For their tables, give the report --scores evaluation.")
