"""Run every algorithm on every game with every seed. Repeat the command to continue.

Usage: mmdqn sweep --algorithms dqn_atari mm_dqn_atari --games Breakout Pong --seeds 1 2 --out DIR -- FLAGS FOR THE SCRIPTS
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from mmdqn_tools import ALGORITHMS, runs
from mmdqn_tools.sweep.dry_run import print_cost, print_plan
from mmdqn_tools.sweep.flags import field_of
from mmdqn_tools.sweep.history import continued
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.local import run_locally, visible_gpus
from mmdqn_tools.sweep.memory import check_job_memory, check_memory
from mmdqn_tools.sweep.plan import plan
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.slurm.follow import run_on_slurm


@dataclass
class Args:
    games: tuple[str, ...]  # names, ids such as ALE/Pong-v5, or sets: figure4 paper14 atari5 atari10 atari100k atari57
    out: Path  # receives a folder for each run
    algorithms: tuple[str, ...] | None = None  # names of the five, or paths of your own; by default all, unless --variants
    seeds: tuple[int, ...] = (1, 2, 3, 4)  # the same for every algorithm and game
    vary: tuple[str, ...] = ()  # ablations such as memory-size=1,5,10; each combination is a variant with its own label
    parallel: int | None = None  # most runs at a time; by default one per GPU, one without a GPU, and all on Slurm
    dry_run: bool = False  # print the commands, the steps and the disk space, and start nothing
    cluster: tyro.conf.OmitArgPrefixes[Cluster] = field(default_factory=Cluster)
    variants: tuple[str, ...] = ()  # chosen points, each as 'LABEL: SCRIPT FLAGS', or the set ablation
    stop_at: int | None = None  # pause every run at this step; the same command without it continues them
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


def with_stop(script_flags: Sequence[str], stop_at: int | None) -> list[str]:
    if stop_at is None:
        return list(script_flags)
    if "stop_at" in map(field_of, script_flags):
        sys.exit("error: --stop-at is given both before and after --")
    return [*script_flags, "--stop-at", str(stop_at)]


def still_to_do(planned: Sequence[Job]) -> list[Job]:
    jobs = [job for job in planned if not job.done()]
    paused = sum(job.paused() for job in planned)
    counts = f"{len(planned) - len(jobs) - paused} already finished, " + (f"{paused} paused, " if paused else "")
    print(f"# {len(planned)} run(s): {counts}{len(jobs)} to do.", flush=True)
    return jobs


def warn_of_late_learning(jobs: Sequence[Job]) -> None:
    """A run that never starts to learn gets its script's own warning."""
    if late := [job for job in jobs if job.steps / 2 < job.settings.get("learning_starts", 0) < job.steps]:
        share = f"{late[0].settings['learning_starts']:,} of {late[0].steps:,} steps in {late[0].label}"
        advice = "Nothing is learned until then, so lower it or raise --total-timesteps."
        runs.warn(f"--learning-starts takes over half of {len(late)} run(s), as with {share}. {advice}")


def sweep(args: Args, script_flags: Sequence[str]) -> int:
    """Return the exit status."""
    args.check()
    algorithms = ALGORITHMS if args.algorithms is None and not args.variants else args.algorithms or ()
    words = with_stop(script_flags, args.stop_at)
    planned = plan(algorithms, args.variants, args.games, args.seeds, args.vary, words, args.out)
    jobs = still_to_do(continued(planned, args.out, args.accept_code_change))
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
    with Progress(jobs) as progress:
        if args.cluster.slurm:
            run_on_slurm(jobs, args.cluster, args.parallel, args.out, progress)
        else:
            run_locally(jobs, slots, gpus, progress)
    if progress.signal:
        tell("Stopped. Repeat the command to continue.", sys.stderr)
        return 128 + progress.signal
    if progress.paused:
        tell(f"{progress.paused} run(s) paused. Repeat the command without --stop-at to continue them.")
    return 1 if progress.failed else 0


def main(words: list[str]) -> None:
    split = words.index("--") if "--" in words else len(words)
    args = tyro.cli(Args, args=words[:split], description=__doc__, prog="mmdqn sweep")
    if status := sweep(args, words[split + 1 :]):
        sys.exit(status)
