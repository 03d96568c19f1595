"""What runs inside a Slurm job. It imports little, so that it is ready for signals at once."""

import contextlib
import math
import os
import signal
import sys
import time

from submitit.helpers import DelayedSubmission


class Task:
    """Run a script, and turn Slurm's warnings into its checkpoint.

    Before a time limit Slurm sends SIGUSR2: submitit calls `checkpoint` and then requeues the job.
    On pre-emption it sends SIGTERM and does the requeueing itself.
    """

    pid = 0
    patience = math.inf  # seconds from the warning to the last moment for a requeue

    def __init__(self, patience: float = math.inf) -> None:
        self.patience = patience

    def __call__(self, command: list[str], log: str) -> None:
        signal.signal(signal.SIGTERM, self.terminate)
        threads = {"OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_PER_TASK", "1")}
        self._start(command, log, threads | dict(os.environ))
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])  # Popen.wait cannot be re-entered by a handler
            self.pid = 0
        finally:
            self.wait()  # a requeued job has Slurm's KillWait to complete its checkpoint, but only while this process lives
        if status:
            sys.exit(f"the script exited with status {status}; see {log}")

    def _start(self, command: list[str], log: str, environment: dict[str, str]) -> None:
        to_log = [(os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), (os.POSIX_SPAWN_DUP2, 1, 2)]
        self.pid = os.posix_spawn(command[0], command, environment, file_actions=to_log)

    def _has_ended(self) -> bool:
        with contextlib.suppress(ChildProcessError):  # a signal came just after it was waited for
            if self.pid and not os.waitpid(self.pid, os.WNOHANG)[0]:
                return False
        self.pid = 0
        return True

    def wait(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while not self._has_ended() and time.monotonic() < deadline:
            time.sleep(0.05)

    def stop(self, seconds: float = math.inf) -> None:
        """Have the script write a checkpoint, and wait until it has, or for so long."""
        for number in (signal.SIGTERM, signal.SIGUSR2):  # a second warning must not cut the wait short
            signal.signal(number, signal.SIG_IGN)
        if not self._has_ended():
            os.kill(self.pid, signal.SIGTERM)
            self.wait(seconds)

    def terminate(self, *_: object) -> None:
        self.stop()
        sys.exit(128 + signal.SIGTERM)

    def checkpoint(self, command: list[str], log: str) -> DelayedSubmission:
        """Return before the time limit, whatever the script does: after it, nothing is left to ask for a requeue."""
        self.stop(self.patience)
        self._warn_if_still_saving(log)
        return DelayedSubmission(Task(self.patience), command, log)

    def _warn_if_still_saving(self, log: str) -> None:
        if self.pid:
            with open(log, "a") as file:
                print("warning: requeued before the checkpoint was complete; raise --warning-seconds", file=file)
