"""Run every algorithm on every game with every seed. Repeat the command to continue.

Usage: python -m mmdqn_tools.sweep --algorithms dqn_atari mm_dqn_atari --games Breakout Pong --seeds 1 2 --out DIR
-- FLAGS FOR THE SCRIPTS
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.sweep.local import check_memory, run_locally, visible_gpus
from mmdqn_tools.sweep.plan import Job, plan
from mmdqn_tools.sweep.progress import Progress
from mmdqn_tools.sweep.slurm import Cluster, run_on_slurm, slurm_id


@dataclass
class Args:
    games: tuple[str, ...]  # names, ids such as ALE/Pong-v5, or the sets figure4, paper14, atari5 and atari57
    out: Path  # receives a folder for each run
    algorithms: tuple[str, ...] | None = None  # names of the five, or your own scripts; by default all, unless --variants
    seeds: tuple[int, ...] = (1, 2, 3, 4)  # the same for every algorithm and game
    vary: tuple[str, ...] = ()  # ablations such as memory-size=1,5,10; each combination is a variant with its own label
    parallel: int | None = None  # most runs at a time; by default one per GPU, one without a GPU, and all on Slurm
    dry_run: bool = False  # print the commands, the steps and the disk space, and start nothing
    cluster: tyro.conf.OmitArgPrefixes[Cluster] = field(default_factory=Cluster)
    variants: tuple[str, ...] = ()  # chosen points, each as 'LABEL: SCRIPT FLAGS', or the set ablation

    def __post_init__(self) -> None:
        if self.algorithms is None and not self.variants:
            self.algorithms = ALGORITHMS


def print_plan(jobs: Sequence[Job], slots: int) -> None:
    """Everything but the commands is a comment, so the output is a shell script."""
    here = f"{Path.cwd()}/"
    for job in jobs:
        print(shlex.join(word.removeprefix(here) if word.startswith(here) else word for word in job.command))
    sizes = sorted(job.checkpoint_bytes / 1e9 for job in jobs)
    print(f"# {sum(job.steps for job in jobs):,} steps in total.")
    print(f"# A checkpoint takes up to {sizes[-1]:.2f} GB, twice that while it is replaced, and goes when its run finishes.")
    print(f"# Disk for checkpoints, {min(slots, len(jobs))} run(s) at a time: up to {2 * sum(sizes[-slots:]):,.1f} GB.")


def print_failures(failed: Sequence[Job], out: Path) -> None:
    print(f"error: {len(failed)} run(s) failed:", file=sys.stderr)
    for job in failed:
        lines = job.log.read_text(errors="replace").splitlines() if job.log.exists() else []
        slurm_log = f" and {out / 'slurm' / slurm_id(job)}_0_log.out" if slurm_id(job) else ""
        print(f"  {job.folder.name}: see {job.log}{slurm_log}", *lines[-1:], sep="\n    ", file=sys.stderr)


def sweep(args: Args, script_flags: Sequence[str] = ()) -> int:
    """Return the exit status."""
    args.cluster.check()
    if args.parallel is not None and args.parallel < 1:
        sys.exit(f"error: --parallel must be at least 1, not {args.parallel}")
    planned = plan(args.algorithms or (), args.games, args.seeds, args.vary, script_flags, args.out, args.variants)
    jobs = [job for job in planned if not job.finished()]
    print(f"# {len(planned)} run(s): {len(planned) - len(jobs)} already finished, {len(jobs)} to do.", flush=True)
    if not jobs:
        return 0
    gpus = visible_gpus()
    slots = args.parallel or (len(jobs) if args.cluster.slurm else max(1, len(gpus)))
    if args.dry_run:
        print_plan(jobs, slots)
        return 0
    if not args.cluster.slurm:
        check_memory(jobs, slots, gpus)
    args.out.mkdir(parents=True, exist_ok=True)
    progress = Progress(jobs)
    with progress.bar:
        if args.cluster.slurm:
            run_on_slurm(jobs, args.cluster, args.parallel, args.out, progress)
        else:
            run_locally(jobs, slots, gpus, progress)
    if progress.failed:
        print_failures(progress.failed, args.out)
    if progress.signal:
        print("Stopped. Repeat the command to continue.", file=sys.stderr)
        return 128 + progress.signal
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
