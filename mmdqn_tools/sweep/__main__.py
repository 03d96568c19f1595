"""Run every algorithm on every game with every seed. Repeat the command to continue.

Usage: python -m mmdqn_tools.sweep --algorithms dqn_atari mm_dqn_atari --games Breakout Pong --seeds 1 2 --out DIR
-- FLAGS FOR THE SCRIPTS
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.sweep import _cost, _notices
from mmdqn_tools.sweep.dry_run import print_plan
from mmdqn_tools.sweep.gpus import free_gpu_bytes
from mmdqn_tools.sweep.local import run_locally, visible_gpus
from mmdqn_tools.sweep.memory import check_job_memory, check_memory
from mmdqn_tools.sweep.plan import Job, plan
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.slurm import Cluster, run_on_slurm, slurm_id


@dataclass
class Args:
    games: tuple[str, ...]  # names, ids such as ALE/Pong-v5, or sets: figure4 paper14 atari5 atari10 atari100k atari57
    out: Path  # receives a folder for each run
    algorithms: tuple[str, ...] | None = None  # names of the five, or your own scripts; by default all, unless --variants
    seeds: tuple[int, ...] = (1, 2, 3, 4)  # the same for every algorithm and game
    vary: tuple[str, ...] = ()  # ablations such as memory-size=1,5,10; each combination is a variant with its own label
    parallel: int | None = None  # most runs at a time; by default one per GPU, one without a GPU, and all on Slurm
    dry_run: bool = False  # print the commands, the steps and the disk space, and start nothing
    cluster: tyro.conf.OmitArgPrefixes[Cluster] = field(default_factory=Cluster)
    variants: tuple[str, ...] = ()  # chosen points, each as 'LABEL: SCRIPT FLAGS', or the set ablation
    stop_at: int | None = None  # pause every run at this step; the same command without it continues them
    measure: bool = False  # with --dry-run: train each algorithm and variant briefly, and print the hours of the study
    measure_seconds: float = 10.0  # for how long --measure times the learning of each

    def __post_init__(self) -> None:
        if self.algorithms is None and not self.variants:
            self.algorithms = ALGORITHMS


def print_failures(failed: Sequence[Job], out: Path) -> None:
    tell(f"error: {len(failed)} run(s) failed:", sys.stderr)
    for job in failed:
        lines = job.log.read_text(errors="replace").splitlines() if job.log.exists() else []
        slurm_log = f" and {out / 'slurm' / slurm_id(job)}_0_log.out" if slurm_id(job) else ""
        tell("\n    ".join([f"  {job.folder.name}: see {job.log}{slurm_log}", *lines[-1:]]), sys.stderr)


def with_stop(script_flags: Sequence[str], stop_at: int | None) -> list[str]:
    if stop_at is None:
        return list(script_flags)
    if any(word.replace("_", "-").partition("=")[0] == "--stop-at" for word in script_flags):
        sys.exit("error: --stop-at is given both before and after --")
    return [*script_flags, "--stop-at", str(stop_at)]


def still_to_do(planned: Sequence[Job]) -> list[Job]:
    jobs = [job for job in planned if not job.done()]
    paused = sum(job.paused() for job in planned)
    counts = f"{len(planned) - len(jobs) - paused} already finished, " + (f"{paused} paused, " if paused else "")
    print(f"# {len(planned)} run(s): {counts}{len(jobs)} to do.", flush=True)
    return jobs


def sweep(args: Args, script_flags: Sequence[str] = ()) -> int:
    """Return the exit status."""
    args.cluster.check()
    if args.parallel is not None and args.parallel < 1:
        sys.exit(f"error: --parallel must be at least 1, not {args.parallel}")
    if args.parallel is not None and args.parallel < args.cluster.runs_per_job:
        sys.exit(f"error: --parallel counts runs, so it must be at least --runs-per-job, {args.cluster.runs_per_job}")
    if args.measure and not args.dry_run:
        sys.exit("error: --measure needs --dry-run")
    if not 0 < args.measure_seconds < math.inf:
        sys.exit(f"error: --measure-seconds must be above 0 and finite, not {args.measure_seconds}")
    words = with_stop(script_flags, args.stop_at)
    planned = plan(args.algorithms or (), args.games, args.seeds, args.vary, words, args.out, args.variants)
    _notices.refuse_lost_checkpoints(planned)
    jobs = still_to_do(planned)
    _notices.warn_of_other_versions(planned)
    if not jobs:
        return 0
    _notices.warn_of_late_learning(jobs)
    _notices.suggest_the_check(jobs)
    gpus = visible_gpus()
    slots = args.parallel or (len(jobs) if args.cluster.slurm else max(1, len(gpus)))
    if args.dry_run:
        print_plan(jobs, slots)
        if args.measure:
            _cost.print_cost(jobs, slots, gpus, args.cluster, args.measure_seconds)
        return 0
    if args.cluster.slurm:
        check_job_memory(jobs, args.cluster)
    else:
        free = free_gpu_bytes(gpus[: min(slots, len(jobs))]) if any(job.wants_gpu for job in jobs) else []
        check_memory(jobs, slots, gpus, free)
    args.out.mkdir(parents=True, exist_ok=True)
    progress = Progress(jobs)
    try:
        if args.cluster.slurm:
            run_on_slurm(jobs, args.cluster, args.parallel, args.out, progress)
        else:
            run_locally(jobs, slots, gpus, progress)
    finally:
        progress.bar.close()
        if progress.failed:
            print_failures(progress.failed, args.out)
    if progress.signal:
        tell("Stopped. Repeat the command to continue.", sys.stderr)
        return 128 + progress.signal
    if progress.paused:
        progress.say(f"{len(progress.paused)} run(s) paused. Repeat the command without --stop-at to continue them.")
    return 1 if progress.failed else 0


def main(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    args = tyro.cli(Args, args=words[:split], description=__doc__, prog="python -m mmdqn_tools.sweep")
    try:
        return sweep(args, words[split + 1 :])
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
