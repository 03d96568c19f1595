"""The timed part of a contender, in the contender's own process."""

import ctypes
import json
import os
import sys
import time

WARM_UP_STEPS = 400  # learning starts at 200, and epsilon is at its floor before that
PREFIX = "benchmark: "


class Window:
    """Told the step count now and then, it times at least BENCHMARK_SECONDS of whole periods and prints the speed."""

    def __init__(self, period: int = 1) -> None:
        self.period, self.first_step, self.started = period, 0, 0.0

    def reached(self, step: int) -> None:
        if not self.started and step >= WARM_UP_STEPS:
            print(PREFIX + "ready", flush=True)
            sys.stdin.readline()  # processes that are measured together start together
            self.first_step, self.started = step, time.perf_counter()
        elif self.started and (step - self.first_step) % self.period == 0:
            seconds = time.perf_counter() - self.started
            if seconds >= float(os.environ["BENCHMARK_SECONDS"]):
                torch = sys.modules.get("torch")
                device = torch.cuda.max_memory_reserved() if torch and torch.cuda.is_initialized() else None
                print(PREFIX + json.dumps({"speed": (step - self.first_step) / seconds, "device": device}), flush=True)
                self.period = sys.maxsize  # carry on, as load for any others, until killed


class Turns:
    """On the null CUDA runtime, it trains as far as the step that it reads, prints its totals, and waits for the next."""

    def __init__(self) -> None:
        self.null_stats = ctypes.CDLL(None).null_stats
        self.null_stats.restype = ctypes.c_char_p
        self.last_step = int(input())

    def reached(self, step: int) -> None:
        while step >= self.last_step:
            totals = {"step": step, "cpu_seconds": time.process_time()} | json.loads(self.null_stats())
            print(PREFIX + json.dumps(totals), flush=True)
            self.last_step = int(input())
