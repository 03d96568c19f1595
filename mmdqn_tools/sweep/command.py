"""Run every algorithm on every game with every seed. Repeat the command to resume.

Usage: mmdqn sweep --algorithms dqn_atari mm_dqn_atari --games Breakout Pong --seeds 1 2 --out DIR -- FLAGS FOR THE SCRIPTS
       mmdqn sweep --out DIR [--seeds 3] [--games Seaquest]

A study is a table of runs: labels, games and seeds. A command selects from that table or adds to it, and whatever it
leaves out means all that the study has.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tyro

from mmdqn_tools.sweep import announce
from mmdqn_tools.sweep.dry_run import print_cost, print_plan
from mmdqn_tools.sweep.fitting import fitted, labels_with_other_code
from mmdqn_tools.sweep.history import read_pasts
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.loading import Scripts
from mmdqn_tools.sweep.local import run_locally, visible_gpus
from mmdqn_tools.sweep.memory import check_job_memory, check_memory
from mmdqn_tools.sweep.plan import plan
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.request import Request
from mmdqn_tools.sweep.selection import select
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.slurm.follow import run_on_slurm
from mmdqn_tools.sweep.study import Options, read_study, update_study
from mmdqn_tools.sweep.table import Run, Table, deleted_labels, without
from mmdqn_tools.sweep.twins import find_twins, with_twins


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
        runs_per_job = self.cluster.runs_per_job
        if self.parallel is not None and self.parallel < runs_per_job:
            sys.exit(f"error: --parallel counts runs, so it must be at least --runs-per-job, {runs_per_job}")
        if self.measure and not self.dry_run:
            sys.exit("error: --measure needs --dry-run")
        if not 0 < self.measure_seconds < math.inf:
            sys.exit(f"error: --measure-seconds must be above 0 and finite, not {self.measure_seconds}")

    def options(self) -> Options:
        """--no-wait holds for one command."""
        return Options(self.parallel, replace(self.cluster, wait=True))


class Work(NamedTuple):
    """What a command comes to."""

    jobs: list[Job]  # finished or not
    rows: Table  # theirs
    dropped: set[Run]  # the runs that another label has


parse = partial(tyro.cli, Args, description=__doc__, prog="mmdqn sweep")


def with_options(words: list[str], typed: Args, remembered: Options) -> Args:
    """The study's options hold where the command does not change them. --no-slurm drops them, as they suit a cluster."""
    defaults = Args(typed.out, parallel=remembered.parallel, cluster=remembered.cluster)
    args = parse(args=words, default=defaults)
    leaves_the_cluster = remembered.cluster.slurm and not args.cluster.slurm
    return typed if leaves_the_cluster else args


def split_stop(script_flags: list[str], stop_at: int | None) -> tuple[list[str] | None, int | None]:
    """A pause holds for one command, so the study must not remember it among the scripts' flags."""
    parser = argparse.ArgumentParser("mmdqn sweep ... --", add_help=False, allow_abbrev=False)
    parser.add_argument("--stop-at", "--stop_at", type=int)
    own, others = parser.parse_known_args(script_flags)
    if own.stop_at is None:
        return others, stop_at
    if stop_at is not None:
        sys.exit("error: --stop-at is given both before and after --")
    return others or None, own.stop_at  # a pause alone leaves the study's flags as they are


def deliberate_runs(request: Request, rows: Table, table: Table) -> set[Run]:
    """A command that names all of its runs means its flags. In any other, a change of a label's flags is taken for a slip."""
    if request.names_its_runs:
        return set(rows)
    return {run for run, recipe in rows.items() if table.get(run) == recipe}


def find_work(args: Args, request: Request, table: Table) -> Work:
    deleted = deleted_labels(table, args.out)
    scripts = Scripts(args.out, table)
    rows = select(request, table, deleted, scripts)
    if table:
        announce.say_what_is_taken(request, rows)
    if not request.names_labels:
        announce.say_deleted_labels(deleted)

    pasts = read_pasts(args.out)
    planned = plan(rows, scripts, args.stop_at)
    jobs = fitted(planned, pasts, args.accept_code_change, deliberate_runs(request, rows, table))

    twins = find_twins(jobs, rows, without(deleted, table), pasts)
    if twins:
        announce.say_twins(twins)
        rows = with_twins(rows, twins)
        planned = plan(rows, scripts, args.stop_at)
        jobs = fitted(planned, pasts, args.accept_code_change, deliberate_runs(request, rows, table))

    if not args.accept_code_change:
        announce.note_kept_code(labels_with_other_code(planned, pasts))
    return Work(jobs, rows, dropped=set(twins))


def count_slots(args: Args, jobs: Sequence[Job], gpus: Sequence[str]) -> int:
    """How many runs train at a time."""
    if args.parallel:
        slots = args.parallel
    elif args.cluster.slurm:
        slots = len(jobs)
    else:
        slots = max(1, len(gpus))
    return min(slots, len(jobs))


def train(args: Args, jobs: Sequence[Job], slots: int, gpus: Sequence[str]) -> int:
    """Return the exit status."""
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


def sweep(args: Args, work: Work) -> int:
    """Return the exit status."""
    jobs = [job for job in work.jobs if not job.done()]
    announce.say_counts(work.jobs, jobs)
    if not jobs:
        if not args.dry_run:
            update_study(args.out, work.rows, work.dropped, args.options())
        return 0

    gpus = visible_gpus()
    slots = count_slots(args, jobs, gpus)
    announce.say_work(jobs, slots, gpus, args.cluster, args.out)
    announce.warn_of_flags(jobs)
    announce.warn_of_late_learning(jobs)
    if args.dry_run:
        print_plan(jobs, slots)
        if args.measure:
            print_cost(jobs, slots, gpus, args.cluster, args.measure_seconds)
        return 0

    if args.cluster.slurm:
        check_job_memory(jobs, args.cluster)
    else:
        check_memory(jobs, slots, gpus)
    update_study(args.out, work.rows, work.dropped, args.options())
    return train(args, jobs, slots, gpus)


def main(words: list[str]) -> None:
    own_words = words[: words.index("--")] if "--" in words else words
    typed = parse(args=own_words)
    study = read_study(typed.out)
    args = with_options(own_words, typed, study.options)
    announce.say_options_that_hold(study.options, typed.options(), args.options())
    args.check()

    script_flags = None
    if "--" in words:
        script_flags, args.stop_at = split_stop(words[len(own_words) + 1 :], args.stop_at)
    request = Request(args.algorithms, args.variants, args.vary, args.games, args.seeds, script_flags)

    status = sweep(args, find_work(args, request, study.table))
    if status:
        sys.exit(status)
