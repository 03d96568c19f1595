"""Train on the null runtime, with no compiler in reach, and print as JSON what each call of `train` did to the device.

Usage: tests/null_cuda/python driver.py SCRIPT FLAGS_AS_JSON [FLAGS_AS_JSON ...]
"""

import ctypes
import gc
import json
import os
import sys
from collections import Counter
from pathlib import Path

os.environ["PATH"] = "/nowhere"
os.environ.pop("CC", None)

import torch  # noqa: E402

from mmdqn_tools.scripts import import_script  # noqa: E402

null_stats = ctypes.CDLL(None).null_stats
null_stats.restype = ctypes.c_char_p
script = import_script(Path(sys.argv[1]))
replays, memory = Counter(), []


def counted(graph, replay=torch.cuda.CUDAGraph.replay):
    replays.update(graphed.name for graphed, own in script.Graphed.graphs.items() if own is graph)
    replay(graph)


def sampled(run, log_losses=script.Run.log_losses):
    memory.append(torch.cuda.memory_allocated())
    log_losses(run)


torch.cuda.CUDAGraph.replay, script.Run.log_losses = counted, sampled
results = []
for flags in sys.argv[2:]:
    replays.clear()
    memory.clear()
    gc.collect()
    gc.disable()  # so that only the script itself can free its graphs
    script.train(script.Args(**json.loads(flags)))
    stats = Counter(json.loads(null_stats()))
    results.append(dict(replays=dict(replays), memory=list(memory), violations=stats["violations"], graphs=stats["graphs"]))
print(json.dumps(results))
