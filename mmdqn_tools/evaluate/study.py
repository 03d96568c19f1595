"""Play the final weights of every finished run in a study, and keep the scores in each run's evaluation.csv."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from multiprocessing.connection import Connection, wait
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch

from mmdqn_tools import UserError, runs
from mmdqn_tools.agents import game_of_bare_model, load_agent
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.measurement.batch import Flags, check_writable, origin_of, results_folder, script_for
from mmdqn_tools.measurement.failures import Failures, cause_of
from mmdqn_tools.measurement.stored import EVALUATION, Evaluation, Origin, difference, read_evaluation, write_evaluation
from mmdqn_tools.playing import episode_scores
from mmdqn_tools.weights import config_in, find_weights

LONGEST_CAUSE = 2000  # characters. So many fit a worker's pipe, which is read only after the worker's end.


class Task(NamedTuple):
    model: Path
    script: Path | None  # if --script serves it
    origin: Origin
    results: Path  # the folder of its evaluation.csv


# ---- One run ----------------------------------------------------------------------------------------------------------------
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
    script = script_for(folder, study, flags)
    origin = origin_of(model, script, flags.trust_code)
    results = results_folder(folder, study, flags.out)
    return Task(model, script, origin, results)


def check_same_measurement(stored: Evaluation, task: Task, flags: Flags) -> None:
    other_origin = difference(stored.origin, task.origin)
    if other_origin:
        raise UserError(f"its {EVALUATION} is from {other_origin}")
    if stored.epsilon != flags.epsilon or stored.seed != flags.seed:
        raise UserError(f"its {EVALUATION} is from --epsilon {stored.epsilon:g} --seed {stored.seed}")


def kept_scores(task: Task, flags: Flags) -> list[float]:
    """The stored scores that this measurement begins with. Raise UserError if it would replace one, unasked."""
    if not (task.results / EVALUATION).exists():
        return []
    try:
        stored = read_evaluation(task.results)
        check_same_measurement(stored, task, flags)
    except ValueError as error:
        if flags.replace:
            return []
        raise UserError(f"{error}. Pass --replace to play it again, or --out to write elsewhere.") from error

    if flags.replace and len(stored.scores) > flags.games:
        return []
    return stored.scores


def play_run(task: Task, flags: Flags) -> None:
    """Play from the seed alone, so that 30 episodes extended to 50 are the 50 that one command would give."""
    agent = load_agent(task.model, script=task.script, trust_code=flags.trust_code)
    if origin_of(task.model, task.script, flags.trust_code) != task.origin:
        raise UserError("its weights or its script changed while this command ran; repeat the command")

    steps = agent.play(flags.epsilon, flags.seed)
    played = list(episode_scores(steps, flags.games))

    kept = kept_scores(task, flags)  # only now, as another command may have written meanwhile
    scores = kept + played[len(kept) :]
    write_evaluation(task.results, Evaluation(scores, flags.epsilon, flags.seed, task.origin))
    print(f"{task.model.parent}: mean {fmean(scores):.2f}", flush=True)


# ---- The workers ------------------------------------------------------------------------------------------------------------
def end_with_parent() -> None:
    """A parent that is killed cannot end its workers."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)  # sys.exit would end only this thread


def work(task: Task, flags: Flags, causes: Connection) -> None:
    """Play one run in a process of its own, and send the cause if that fails."""
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        play_run(task, flags)
    except (SystemExit, Exception) as error:
        causes.send(cause_of(error)[:LONGEST_CAUSE])


class Worker:
    """Each run has a process of its own, so one that is killed takes no other with it."""

    def __init__(self, task: Task, flags: Flags) -> None:
        self.folder = task.model.parent
        # The sender stays open here too, or the pipe's end would look like a message.
        self.receiver, self.sender = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=work, args=(task, flags, self.sender))
        self.process.start()

    def finish(self) -> str | None:
        """Wait for its end. Return why it failed, if it did."""
        self.process.join()
        if self.process.exitcode:
            return f"its worker was killed (status {self.process.exitcode}); repeat the command"
        if self.receiver.poll():
            return self.receiver.recv()
        return None


def play_runs(tasks: list[Task], flags: Flags, workers: int, failures: Failures) -> None:
    waiting = deque(tasks)
    running: dict[object, Worker] = {}  # by its process's sentinel, which is ready once that has ended
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                worker = Worker(waiting.popleft(), flags)
                running[worker.process.sentinel] = worker

            ended = wait([worker.process.sentinel for worker in running.values()])
            worker = running.pop(ended[0])
            cause = worker.finish()
            if cause is not None:
                failures.add(worker.folder, cause)
    finally:
        for worker in running.values():
            worker.process.kill()


# ---- The study --------------------------------------------------------------------------------------------------------------
def print_plan(flags: Flags, stored_lengths: list[int], tasks: list[Task]) -> None:
    done = f"{len(stored_lengths)} already scored"
    longest = max(stored_lengths, default=0)
    if longest > flags.games:
        done += f" (up to {longest} episodes, which are kept)"
    print(f"--games {flags.games} --epsilon {flags.epsilon}: {done}, {len(tasks)} to play.", flush=True)


def evaluate_study(study: Path, folders: list[Path], flags: Flags, workers: int | None) -> None:
    """If any run fails, raise UserError once the others are done."""
    failures = Failures()
    tasks = []
    stored_lengths = []  # the episodes of each run that has enough
    for folder in folders:
        with failures.going_on_after(folder):
            task = plan(study, folder, flags)
            if task is None:
                continue
            episodes = len(kept_scores(task, flags))
            if episodes < flags.games:
                tasks.append(task)
            else:
                stored_lengths.append(episodes)

    has_usable_run = bool(tasks or stored_lengths)
    if not has_usable_run and not failures.by_cause:
        raise UserError("there is no finished run with a final model to evaluate")
    check_writable([task.results for task in tasks])

    print_plan(flags, stored_lengths, tasks)
    play_runs(tasks, flags, workers or usable_cores(), failures)
    failures.raise_if_any()
    print(f"The scores are in each run's {EVALUATION}. For their tables, give the report --scores evaluation.")
