"""The timed part of a contender, in the contender's own process."""

import ctypes
import json
import os
import sys
import time

WARM_UP_STEPS = 400  # learning starts at 200, and epsilon is at its floor before that
PREFIX = "benchmark: "


def tell_the_harness(text: str) -> None:
    print(PREFIX + text, flush=True)


def peak_device_bytes() -> int | None:
    torch = sys.modules.get("torch")  # the contender chooses when it is imported
    if torch is None or not torch.cuda.is_initialized():
        return None
    return torch.cuda.max_memory_reserved()


class Window:
    """Told the step count now and then, it times at least BENCHMARK_SECONDS of whole periods and prints the speed."""

    def __init__(self, period: int = 1) -> None:
        self.period = period
        self.first_step = 0
        self.start_time: float | None = None
        self.is_over = False  # the contender then carries on, as load for any others, until it is killed

    def begin(self, step: int) -> None:
        tell_the_harness("ready")
        sys.stdin.readline()  # processes that are measured together start together
        self.first_step = step
        self.start_time = time.perf_counter()

    def reached(self, step: int) -> None:
        if self.is_over or step < WARM_UP_STEPS:
            return
        if self.start_time is None:
            self.begin(step)
            return

        steps = step - self.first_step
        if steps % self.period != 0:
            return
        seconds = time.perf_counter() - self.start_time
        if seconds >= float(os.environ["BENCHMARK_SECONDS"]):
            tell_the_harness(json.dumps({"speed": steps / seconds, "device": peak_device_bytes()}))
            self.is_over = True


class Turns:
    """On the null CUDA runtime, it trains as far as the step that it reads, prints its totals, and waits for the next."""

    def __init__(self) -> None:
        self.null_stats = ctypes.CDLL(None).null_stats
        self.null_stats.restype = ctypes.c_char_p
        self.last_step = int(input())

    def reached(self, step: int) -> None:
        while step >= self.last_step:
            totals = {"step": step, "cpu_seconds": time.process_time()} | json.loads(self.null_stats())
            tell_the_harness(json.dumps(totals))
            self.last_step = int(input())
