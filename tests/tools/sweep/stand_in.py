"""A script of the shape that a sweep takes, which trains nothing and so costs nothing.

It logs each start and end to out/events, and ends once a file named release is in out or in its own folder.
"""

import json
import os
import signal
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

VERSION = "first"  # which a test edits, and which each start adds to the file `versions`
FORMAT_VERSION = 2
FREE_FLAGS = {"saving_seconds"}


@dataclass
class Args:
    exp_name: str = "stand_in"
    env_id: str = ""
    seed: int = 1
    run_dir: str = ""
    cuda: bool = False
    total_timesteps: int = 100
    stop_at: int | None = None
    accept_code_change: bool = False
    saving_seconds: int = 0  # that a checkpoint takes


def check_args(args):
    assert args.total_timesteps > 0


def main(flags):
    folder = Path(flags["--run-dir"])

    def note(event):
        with open(folder.parent / "events", "a") as file:
            print(event, flags["--seed"], file=file)

    received = []
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: received.append(number))
    if folder.exists():
        names = ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
        (folder / "environment.json").write_text(json.dumps({name: os.environ.get(name) for name in names}))
        with open(folder / "versions", "a") as file:
            print(VERSION, file=file)
    note("start")
    if (folder / "fail").exists():
        exec((folder / "fail").read_text() or "sys.exit('error: told to fail')")
    while not received and not any((place / "release").exists() for place in (folder, folder.parent)):
        time.sleep(0.05)
    if received:
        time.sleep(int(flags.get("--saving-seconds", 0)))
        note("saved")
        sys.exit(128 + received[0])
    paused = "--stop-at" in flags
    config = {"format_version": FORMAT_VERSION, "script": Path(__file__).stem, "script_hash": Path(__file__).parent.name}
    config |= {"args": asdict(Args(flags["--exp-name"], flags["--env-id"], int(flags["--seed"]), str(folder)))}
    config |= {"finished": not paused, "paused": paused}
    (folder / "checkpoint.pt").touch()
    (folder / "config.json").write_text(json.dumps(config | {"global_step": int(flags.get("--stop-at", 100))}))
    note("end")


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word not in ("--accept-code-change", "--cuda")]
    main(dict(zip(words[::2], words[1::2], strict=True)))
