"""Run every algorithm on every game with every seed. Repeat the command to resume.

Usage: mmdqn sweep --algorithms dqn_atari mm_dqn_atari --games Breakout Pong --seeds 1 2 --out DIR -- FLAGS FOR THE SCRIPTS
       mmdqn sweep --out DIR [--seeds 3] [--games Seaquest]

A study remembers its commands, and a later one takes from them whatever it leaves out.
"""

import argparse
import math
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import tyro

from mmdqn_tools import runs
from mmdqn_tools.sweep.dry_run import print_cost, print_plan
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.history import resumed
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.local import run_locally, visible_gpus
from mmdqn_tools.sweep.memory import check_job_memory, check_memory
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.slurm.follow import run_on_slurm
from mmdqn_tools.sweep.study import LABELS, Study


@dataclass
class Args:
    out: Path  # receives a folder for each run
    games: tuple[str, ...] | None = None  # names, ids such as ALE/Pong-v5, or sets: figure4 paper14 atari{5,10,57,100k}
    algorithms: tuple[str, ...] | None = None  # names of the five, or your own files; a new study without --variants has all
    seeds: tuple[int, ...] | None = None  # the same for every algorithm and game; a new study has 1 to 4
    vary: tuple[str, ...] | None = None  # ablations such as memory-size=1,5,10; each combination gets its own label
    parallel: int | None = None  # most runs at a time; by default one per GPU, one without a GPU, and all on Slurm
    dry_run: bool = False  # print the commands, the steps and the disk space, and start nothing
    cluster: tyro.conf.OmitArgPrefixes[Cluster] = field(default_factory=Cluster)
    variants: tuple[str, ...] | None = None  # chosen points, each as 'LABEL: SCRIPT FLAGS', or the set ablation
    stop_at: int | None = None  # pause every run at this step; the same command without it resumes them
    measure: bool = False  # with --dry-run: train each algorithm and variant briefly, and print the hours of the study
    measure_seconds: float = 10.0  # the least time for which --measure times the learning of each
    accept_code_change: bool = False  # go on with the scripts as they are now, even under labels that other code began

    def check(self) -> None:
        self.cluster.check()
        if self.parallel is not None and self.parallel < 1:
            sys.exit(f"error: --parallel must be at least 1, not {self.parallel}")
        if self.parallel is not None and self.parallel < self.cluster.runs_per_job:
            sys.exit(f"error: --parallel counts runs, so it must be at least --runs-per-job, {self.cluster.runs_per_job}")
        if self.measure and not self.dry_run:
            sys.exit("error: --measure needs --dry-run")
        if not 0 < self.measure_seconds < math.inf:
            sys.exit(f"error: --measure-seconds must be above 0 and finite, not {self.measure_seconds}")


def split_stop(script_flags: Sequence[str], stop_at: int | None) -> tuple[list[str], int | None]:
    """A pause holds for one command, so the study must not remember it among the scripts' flags."""
    parser = argparse.ArgumentParser("mmdqn sweep ... --", add_help=False, allow_abbrev=False)
    parser.add_argument("--stop-at", "--stop_at", type=int)
    own, others = parser.parse_known_args(script_flags)
    if stop_at is not None and own.stop_at is not None:
        sys.exit("error: --stop-at is given both before and after --")
    return others, stop_at if own.stop_at is None else own.stop_at


def warn_of_late_learning(jobs: Sequence[Job]) -> None:
    """A run that never starts to learn gets its script's own warning."""
    if late := [job for job in jobs if job.steps / 2 < job.settings.get("learning_starts", 0) < job.steps]:
        share = f"{late[0].settings['learning_starts']:,} of {late[0].steps:,} steps in {late[0].label}"
        advice = "Nothing is learned until then, so lower it or raise --total-timesteps."
        runs.warn(f"--learning-starts takes over half of {len(late)} run(s), as with {share}. {advice}")


def say_what_is_taken(study: Study, given: dict[str, list]) -> None:
    lines = {}  # each once
    for command in study.planned if study.commands else []:
        taken = vars(command).keys() - {*given, "labels"}
        if parts := {name: list(map(str, words)) for name, words in vars(command).items() if words and name in taken}:
            words = [word for name in parts for word in ("--" if name == "flags" else flag(name), *parts[name])]
            lines[shlex.join(words)] = f"# From the study: {shlex.join(words)}\n"
    sys.stdout.writelines(lines.values())


def sweep(args: Args, study: Study, script_flags: Sequence[str] | None) -> int:
    """Return the exit status. `script_flags` is None if the command has no --."""
    args.check()
    given = {name: list(vars(args)[name]) for name in (*LABELS, "games", "seeds") if vars(args)[name] is not None}
    stop_at = args.stop_at
    if script_flags is not None:
        given["flags"], stop_at = split_stop(script_flags, stop_at)
    planned = study.plan(given, stop_at)
    say_what_is_taken(study, given)
    planned = resumed(planned, args.out, args.accept_code_change)
    jobs = [job for job in planned if not job.done()]
    paused = sum(job.paused() for job in planned)
    counts = f"{len(planned) - len(jobs) - paused} already finished, " + (f"{paused} paused, " if paused else "")
    print(f"# {len(planned)} run(s): {counts}{len(jobs)} to do.", flush=True)
    if not jobs:
        return 0
    warn_of_late_learning(jobs)
    gpus = visible_gpus()
    slots = min(len(jobs), args.parallel or (len(jobs) if args.cluster.slurm else max(1, len(gpus))))
    if args.dry_run:
        print_plan(jobs, slots)
        if args.measure:
            print_cost(jobs, slots, gpus, args.cluster, args.measure_seconds)
        return 0
    if args.cluster.slurm:
        check_job_memory(jobs, args.cluster)
    else:
        check_memory(jobs, slots, gpus)
    study.remember({"parallel": args.parallel, "cluster": asdict(replace(args.cluster, wait=True))})
    with closing(Progress(jobs)) as progress:
        if args.cluster.slurm:
            run_on_slurm(jobs, args.cluster, args.parallel, args.out, progress)
        else:
            run_locally(jobs, slots, gpus, progress)
    if progress.signals:
        tell("Stopped. Repeat the command to resume.", sys.stderr)
        return 128 + progress.signals[0]
    if progress.paused:
        tell(f"{progress.paused} run(s) paused. Repeat the command without --stop-at to resume them.")
    return 1 if progress.failed else 0


def main(words: list[str]) -> None:
    split = words.index("--") if "--" in words else len(words)
    parse = partial(tyro.cli, Args, args=words[:split], description=__doc__, prog="mmdqn sweep")
    args = parse()
    study = Study(args.out)
    if study.options and all(vars(args)[name] is None for name in LABELS) and "--no-slurm" not in words[:split]:
        cluster = Cluster(**study.options["cluster"])
        cluster.sbatch = tuple(cluster.sbatch)
        args = parse(default=Args(args.out, parallel=study.options["parallel"], cluster=cluster))
    if status := sweep(args, study, words[split + 1 :] if "--" in words else None):
        sys.exit(status)
