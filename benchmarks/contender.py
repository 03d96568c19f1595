"""Run and time one contender: python -m benchmarks.contender KIND [SCRIPT FLAGS...].

Each kind imports its own packages. CleanRL runs in another environment, and one of our scripts must be the first to import
PyTorch, as it is under `python SCRIPT`: before that, it sets how idle threads wait.
"""

import importlib
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.window import Turns, Window


def watch_logs(script: str) -> None:
    """Our scripts and CleanRL's all log charts/SPS: DQN every 100 steps, PQN after each rollout."""
    from torch.utils.tensorboard import SummaryWriter

    period = 1 if "pqn" in script else 1000  # whole rollouts, or whole periods of the target
    timer = Turns() if "BENCHMARK_IN_TURNS" in os.environ else Window(period)
    add_scalar = SummaryWriter.add_scalar

    def watched(writer: SummaryWriter, tag: str, value: Any, step: int) -> None:
        add_scalar(writer, tag, value, step)
        if tag == "charts/SPS":
            timer.reached(step)

    SummaryWriter.add_scalar = watched  # type: ignore[method-assign, assignment]


def ours(path: str, *flags: str) -> None:
    name = Path(path).stem
    sys.path.insert(0, str(Path(path).parent))
    script = importlib.import_module(name)

    import tyro

    from benchmarks.steady_state import fill_with_noise, start_late

    fill = fill_with_noise if "--full-buffer" in flags else None
    start_late(script, fill)
    watch_logs(name)
    script_flags = [flag for flag in flags if flag != "--full-buffer"]
    script.train(tyro.cli(script.Args, args=script_flags))


def cleanrl(checkout: str, name: str, *flags: str) -> None:
    watch_logs(name)
    sys.path.insert(0, checkout)
    sys.argv = [f"{checkout}/cleanrl/{name}.py", *flags]
    runpy.run_path(sys.argv[0], run_name="__main__")


def stable_baselines3(*flags: str) -> None:
    """With the hyper-parameters of dqn_atari.py. Its Huber loss and its gradient clipping have no switch."""
    import tyro
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    import dqn_atari  # after PyTorch has loaded, so its setting of the threads has no effect

    args = tyro.cli(dqn_atari.Args, args=flags)
    window = Window(period=1000)
    model = DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env(args.env_id, seed=args.seed), 4),
        learning_rate=args.learning_rate,
        buffer_size=args.buffer_size,
        learning_starts=args.learning_starts,
        batch_size=args.batch_size,
        gamma=args.gamma,
        train_freq=args.train_frequency,
        target_update_interval=args.target_network_frequency,
        exploration_fraction=args.exploration_fraction,
        exploration_final_eps=args.end_e,
        optimize_memory_usage=True,
        replay_buffer_kwargs={"handle_timeout_termination": False},
        seed=args.seed,
    )

    def on_step(*_: Any) -> bool:
        window.reached(model.num_timesteps)
        return True

    model.learn(args.total_timesteps, callback=on_step)


KINDS: dict[str, Callable[..., None]] = {"ours": ours, "cleanrl": cleanrl, "stable_baselines3": stable_baselines3}

if __name__ == "__main__":
    kind, *words = sys.argv[1:]
    KINDS[kind](*words)
