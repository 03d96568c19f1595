"""Time a script's real loop in each phase of a run. `--measure` starts one such process for each run at a time.

Usage: python -m mmdqn_tools.sweep._probe SCRIPT FLAGS, where --run-dir holds a PLAN file, and receives a SPEEDS file.

A run takes hours to reach its later phases. The loop reads its flags at every step, so this changes them as it goes.
"""

import json
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tyro

from mmdqn_tools.scripts import import_script

PLAN, SPEEDS = "plan.json", "speeds.json"
NEVER = 10**15  # steps
WARM_UP_STEPS = 256  # before learning, to have something to sample
WARM_UP_UPDATES = 8  # the first few build a CUDA graph


class Plan(NamedTuple):
    seconds: float  # of learning; the other phases get a fifth of that
    playing_epsilon: float  # the mean before --learning-starts. A random action costs less than a greedy one.
    learning_epsilon: float  # and after it
    copies: int  # the mean number in a merge


class Speeds(NamedTuple):
    """In seconds."""

    playing: float  # a step before --learning-starts
    learning: float  # a step after it, without target updates
    target_update: float
    overhead: float  # of a process, outside its loop


class Probe:
    """Its generators yield to let the script's loop take one turn."""

    def __init__(self, run: Any, parts: dict[str, Any], plan: Plan) -> None:
        self.run, self.args, self.plan = run, run.args, plan
        self.memory = parts["memory"] if isinstance(parts.get("memory"), list) else []

    def phase(
        self, seconds: float, period: int, epsilon: float, copies: int = 0, **flags: int
    ) -> Generator[None, None, float]:
        """Train with these flags for so long, and on to a multiple of `period` steps. Return the seconds for a step."""
        vars(self.args).update(flags, start_e=epsilon, end_e=epsilon)
        first_step, started = self.run.global_step, time.perf_counter()
        while True:
            if copies > 1:
                self.memory[:] = self.memory[-1:] * (copies - 1)  # a target update adds one
            yield
            steps, elapsed = self.run.global_step - first_step, time.perf_counter() - started
            if elapsed >= seconds and steps >= period and steps % period < self.args.num_envs:
                return elapsed / steps

    def time_rollouts(self) -> Generator[None, None, tuple[float, float, float]]:
        yield from self.phase(0, 1, self.plan.learning_epsilon)
        self.wait_for_the_others()
        step = yield from self.phase(self.plan.seconds, 1, self.plan.learning_epsilon)
        return step, step, 0.0

    def time_replay(self) -> Generator[None, None, tuple[float, float, float]]:
        seconds, playing_epsilon, epsilon, copies = self.plan
        turn, period = self.args.num_envs, getattr(self.args, "train_frequency", 1)
        to_play = dict(learning_starts=NEVER)
        to_learn = dict(learning_starts=0, target_network_frequency=NEVER)
        to_update_target = dict(learning_starts=0, target_network_frequency=turn)

        yield from self.phase(0, max(min(self.args.learning_starts, WARM_UP_STEPS), 8 * turn), 0.0, **to_play)
        yield from self.phase(0, WARM_UP_UPDATES * period, epsilon, **to_learn)
        yield from self.phase(0, 2 * turn, epsilon, **to_update_target)
        if self.run.losses is None:
            sys.exit("error: the script did not start to learn when its args.learning_starts was lowered")
        self.wait_for_the_others()
        playing = yield from self.phase(seconds / 5, 1, playing_epsilon, **to_play)
        learning = yield from self.phase(seconds, period, epsilon, **to_learn)
        with_target = yield from self.phase(seconds / 5, 1, epsilon, copies, **to_update_target)
        return playing, learning, max(0.0, with_target - learning) * turn

    def wait_for_the_others(self) -> None:
        """So that runs which share a device are timed together."""
        (self.run.dir / PLAN).unlink()
        while any(self.run.dir.parent.glob(f"*/{PLAN}")):
            time.sleep(0.02)

    def measure(self) -> Iterator[None]:
        """End the process with its speeds. The loop's own time is for the parent to take from the process's."""
        started = time.perf_counter()
        speeds = yield from self.time_replay() if hasattr(self.args, "learning_starts") else self.time_rollouts()
        (self.run.dir / SPEEDS).write_text(json.dumps([*speeds, time.perf_counter() - started]))
        sys.exit()


def main(path: Path, words: list[str]) -> None:
    sys.path.insert(0, str(path.parent))  # as under `python SCRIPT`
    script = import_script(path)
    if not hasattr(getattr(script, "Run", None), "resume"):
        sys.exit(f"error: {path.name} lacks the class Run of the five scripts")
    args = tyro.cli(script.Args, args=words)
    vars(args).update(track=False, capture_video=False, load_model=None)
    plan = Plan(*json.loads(Path(args.run_dir, PLAN).read_text()))
    resume = script.Run.resume

    @contextmanager
    def resume_with_probe(run: Any, *environment: Any, **parts: Any) -> Iterator[Any]:
        with resume(run, *environment, **parts) as writer:
            run.stop_step = run.last_step = NEVER
            turns = Probe(run, parts, plan).measure()
            next(turns)
            run.checkpoint_if_due = lambda: next(turns)  # the end of each turn of the loop
            yield writer

    script.Run.resume = resume_with_probe
    script.train(args)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
