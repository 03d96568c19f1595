"""Averaged DQN on Atari (Anschel et al. 2017): the target is the mean output of the last K target networks.

Usage: python averaged_dqn_atari.py --env-id BreakoutNoFrameskip-v4 --run-dir runs/breakout

The algorithm comes first: Args, QNetwork, any helpers of the method, train, and the checks of its own flags.
Support code follows the banner: replay buffer, CUDA graphs, Atari, checks, saved state, files, and the run.
"""

# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "ale-py>=0.12,<0.13", "gymnasium>=1.2,<2", "imageio-ffmpeg>=0.6", "numpy>=2.2", "opencv-python-headless>=4.11",
#   "psutil>=7", "tensorboard>=2.19", "torch>=2.11", "tqdm>=4.67", "tyro>=0.9.28", "wandb>=0.21",
# ]
# ///

import atexit
import copy
import difflib
import errno
import fcntl
import hashlib
import inspect
import io
import json
import math
import multiprocessing.connection
import os
import random
import re
import signal
import subprocess
import sys
import time
import uuid
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import ale_py
import cv2
import gymnasium as gym
import numpy as np
import psutil
import torch
import tyro
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

SCRIPT = Path(__file__).stem


@dataclass
class Args:
    exp_name: str = SCRIPT  # label of this algorithm or variant in folder names and reports
    seed: int = 1  # seed of the network, the exploration, the batches and the emulators
    torch_deterministic: bool = True  # allow only deterministic cuDNN kernels
    cuda: bool = True  # train on a GPU if there is one
    track: bool = False  # mirror the logs to Weights & Biases
    wandb_project_name: str = "cleanRL"  # W&B project that receives the run
    wandb_entity: str | None = None  # W&B user or team that owns the project
    capture_video: bool = False  # film the first environment for a minute in every 100k of its steps
    save_model: bool = True  # keep the final weights, as {exp_name}.cleanrl_model in the run folder
    run_dir: str | None = None  # run folder, else a new one in runs/; repeat a command with the same folder to continue
    checkpoint_minutes: float = 30.0  # time between checkpoints

    env_id: str = "BreakoutNoFrameskip-v4"  # <Game>NoFrameskip-v4, or ALE/<Game>-v5 for sticky actions; 4 frames a step
    total_timesteps: int = 10_000_000  # length of the run in agent steps, summed over the environments
    learning_rate: float = 1e-4  # step size of Adam
    num_envs: int = 1  # emulators played in parallel; every schedule counts total steps
    gamma: float = 0.99  # discount per step
    start_e: float = 1.0  # chance of a random action (epsilon) at the start
    end_e: float = 0.01  # epsilon once it has stopped falling
    exploration_fraction: float = 0.10  # share of the run over which epsilon falls
    buffer_size: int = 1_000_000  # steps kept for replay, at 7.1 GB per million
    batch_size: int = 32  # transitions per update
    learning_starts: int = 80_000  # steps played before the first update
    train_frequency: int = 4  # steps between updates
    target_network_frequency: int = 1000  # steps between target updates
    tau: float = 1.0  # how far a target update moves the target network: 1 replaces it
    memory_size: int = 10  # copies whose outputs are averaged (K)

    stop_at: int | None = None  # pause at this step, with a checkpoint; the same command without it goes on
    save_every: int | None = None  # keep the networks in snapshots/ at each multiple of this many steps, and at the end
    load_model: str | None = None  # start a new run from the weights in this model, snapshot or checkpoint
    cuda_graphs: bool = True  # on a GPU, run the policy and the update as CUDA graphs
    buffer_device: Literal["auto", "cuda", "cpu"] = "auto"  # where the buffer's frames live; auto: on the GPU if they fit

    episodic_life: bool = True  # a lost life is terminal for learning; if not, only the end of the game is
    full_action_space: bool = False  # all 18 actions, and not just those that the game uses


class QNetwork(nn.Module):
    def __init__(self, envs: Any) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(4, 32, kernel_size=8, stride=4),
            nn.LayerNorm([32, 20, 20]),
            nn.GELU(),
            nn.Conv2d(32, 64, kernel_size=4, stride=2),
            nn.LayerNorm([64, 9, 9]),
            nn.GELU(),
            nn.Conv2d(64, 64, kernel_size=3, stride=1),
            nn.LayerNorm([64, 7, 7]),
            nn.GELU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 512),
            nn.LayerNorm(512),
            nn.GELU(),
            nn.Linear(512, int(envs.single_action_space.n)),
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames / 255.0)  # (batch, 4, 84, 84) bytes to (batch, actions) Q-values


def linear_schedule(start_e: float, end_e: float, duration: float, t: int) -> float:
    return end_e if t >= duration else start_e + (end_e - start_e) * t / duration


class AveragedNetwork(nn.Module):
    """The mean output of the last `size` stored copies. Until one is stored, the output of the initial network."""

    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.size = size
        self.copies = copy.deepcopy(network)
        for parameter in self.copies.parameters():
            parameter.data = torch.stack([parameter.data] * size)  # a ring of copies along a new first axis
        device = next(network.parameters()).device
        self.stored = nn.Buffer(torch.tensor(0, device=device))  # a tensor, so that a CUDA graph sees it grow

    def store(self, network: nn.Module) -> None:
        slot = int(self.stored) % self.size
        for ring, parameter in zip(self.copies.parameters(), network.parameters(), strict=True):
            ring[slot] = parameter
        self.stored.add_(1)

    def forward(self, frames: Tensor) -> Tensor:
        def evaluate(params: dict[str, Tensor]) -> Tensor:
            return torch.func.functional_call(self.copies, params, frames)

        chunk = 2 if frames.is_cpu else None  # a CPU is faster on activations that fit its cache
        evaluate_all = torch.func.vmap(evaluate, chunk_size=chunk)
        q_values = evaluate_all(dict(self.copies.named_parameters()))  # (copies, batch, actions)
        filled = torch.arange(self.size, device=frames.device) < self.stored.clamp(min=1)
        return (q_values * filled[:, None, None]).sum(dim=0) / filled.sum()


def train(args: Args) -> None:
    check_args(args)
    device = choose_device(args)
    frames_device = check_memory(args, device)
    rb = ReplayBuffer(args.buffer_size, args.num_envs, device, frames_device)
    run = Run(args)
    if run.config["finished"]:
        print(f"The run in {run.dir} has already finished: nothing to do.")
        return

    torch.manual_seed(args.seed)
    torch.backends.cudnn.deterministic = args.torch_deterministic
    rng = np.random.default_rng(args.seed)

    envs, obs = make_envs(args, run.dir)
    q_network = QNetwork(envs).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    run.load_model_if_asked(q_network)
    target_network = copy.deepcopy(q_network).requires_grad_(False)
    averaged_network = AveragedNetwork(target_network, args.memory_size)
    optimizer = torch.optim.Adam(q_network.parameters(), args.learning_rate, fused=True, capturable=device.type == "cuda")

    # A checkpoint holds these. Add anything else that changes as the run goes on.
    parts: dict[str, Any] = dict(q_network=q_network, target_network=target_network, optimizer=optimizer, rb=rb, rng=rng)
    parts["averaged_network"] = averaged_network

    @cuda_graph(args.cuda_graphs)
    @torch.no_grad()
    def policy(observations: Tensor) -> Tensor:
        return q_network(observations).argmax(dim=1)

    @cuda_graph(args.cuda_graphs)
    def update(observations: Tensor, actions: Tensor, rewards: Tensor, next_observations: Tensor, dones: Tensor) -> Tensor:
        with torch.no_grad():
            next_values = averaged_network(next_observations).amax(dim=1)
            td_target = rewards + args.gamma * (1 - dones) * next_values
        q_values = q_network(observations).gather(1, actions[:, None]).squeeze(1)
        loss = nn.functional.mse_loss(q_values, td_target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return torch.stack([loss, q_values.mean()]).detach()

    @torch.no_grad()
    def update_target() -> None:
        new_target = q_network.state_dict()
        for name, parameter in target_network.named_parameters():
            parameter.lerp_(new_target[name], args.tau)  # in place, as a CUDA graph keeps reading this memory
        averaged_network.store(target_network)

    exploration_steps = args.exploration_fraction * args.total_timesteps
    with run.resume(envs, obs, **parts) as writer:  # restores envs, obs and the parts in place, if there is a checkpoint
        for global_step in range(run.global_step, run.stop_step, args.num_envs):
            # Act, epsilon-greedily.
            observations = to_device(obs, device)
            epsilon = linear_schedule(args.start_e, args.end_e, exploration_steps, global_step)
            explore = rng.random(args.num_envs) < epsilon
            actions = rng.integers(envs.single_action_space.n, size=args.num_envs)
            if not explore.all():
                greedy_actions = policy(observations).tolist()
                actions = np.where(explore, actions, greedy_actions)

            # Learn, for each environment's step. This comes first so that a GPU works while the emulator runs.
            for step in range(global_step + 1, global_step + args.num_envs + 1):
                if step > args.learning_starts and rb.can_sample():
                    if step % args.train_frequency == 0:
                        data = rb.sample(args.batch_size, rng)
                        run.losses = update(*data)
                    if step % args.target_network_frequency == 0:
                        update_target()

            # Step and store. An environment whose episode ends is reset within the same step.
            obs, rewards, terminations, truncations, infos = envs.step(actions)
            rb.add(observations, actions, rewards, terminations, truncations)
            global_step += args.num_envs

            # Log and checkpoint.
            run.log_step(infos)
            if global_step % 100 < args.num_envs:
                run.log_losses()
                writer.add_scalar("charts/epsilon", epsilon, global_step)
            run.checkpoint_if_due()


def check_args(args: Args) -> None:
    """Exit with the cause if the flags cannot make a sensible run."""
    _check_shared_flags(args)
    require(args, "batch_size train_frequency target_network_frequency", lambda x: x >= 1, "at least 1")
    require(args, "learning_starts", lambda x: x >= 0, "at least 0")
    require(args, "tau", lambda x: 0 < x <= 1, "above 0 and at most 1")
    require(args, "memory_size", lambda x: x >= 1, "at least 1")
    smallest = max(args.batch_size, 8 * args.num_envs)
    require(args, "buffer_size", lambda x: x >= smallest, f"at least {smallest} (a batch, and 8 steps per environment)")
    if args.total_timesteps <= args.learning_starts:
        print("warning: this run ends before it passes --learning-starts, so it will learn nothing", file=sys.stderr)


def memory_needed(args: Args) -> "Memory":
    tensors = {"--batch-size": 6 * NETWORK_BYTES + args.batch_size * SAMPLE_BYTES}
    tensors["--memory-size"] = args.memory_size * (NETWORK_BYTES + args.batch_size * SAMPLE_BYTES / 3)
    return _estimate_memory(args, tensors, args.buffer_size)


# =============================================================================================================================
# Support code, the same in every script. You need none of it to understand or change the method.
# =============================================================================================================================

# ---- Replay buffer ----------------------------------------------------------------------------------------------------------


class Batch(NamedTuple):
    observations: Tensor  # (batch, 4, 84, 84)
    actions: Tensor  # (batch,), as are the rewards and the dones
    rewards: Tensor
    next_observations: Tensor
    dones: Tensor


class ReplayBuffer:
    """A ring with one frame per step and a column per environment. Frames are on the device, the rest on the host.

    A time counts an environment's steps from the start of the run, and lives in row `time % rows`.
    The transition at time t is rebuilt from a window of five frames:

        time                 t-3   t-2   t-1    t    t+1
        observation         [ x     x     x     x ]
        next observation          [ x     x     x     x ]

        life began at t-1    t-1   t-1   t-1    t    t+1     its first frame is repeated, as a reset does
        life ended at t      t-3   t-2   t-1    t     t      t+1 is of the next life, and the target ignores it
    """

    STEP = np.dtype([("action", "i8"), ("reward", "f4"), ("terminated", "?"), ("truncated", "?"), ("life_start", "i8")])
    WINDOW = np.arange(-3, 2)
    CHUNK = 10_000  # frames that are saved as one tensor

    def __init__(self, size: int, num_envs: int, device: torch.device, frames_device: torch.device | None = None) -> None:
        self.rows = size // num_envs
        self.num_envs = num_envs
        self.device = device
        self.count = 0  # the time of the next step
        frames_device = frames_device or device_with_room(device, size * FRAME_BYTES)
        try:
            self.frames = torch.empty((self.rows, num_envs, 84, 84), dtype=torch.uint8, device=frames_device)
        except RuntimeError:
            advice = ". If other runs share the GPU, pass --buffer-device cpu" if frames_device.type == "cuda" else ""
            sys.exit(f"error: --buffer-size {size} needs {size * FRAME_BYTES / 1e9:.1f} GB, which cannot be reserved{advice}")
        self.steps = np.zeros((self.rows, num_envs), self.STEP)

    def add(self, obs: Tensor, actions: np.ndarray, rewards: np.ndarray, terminated: Any, truncated: Any) -> None:
        """Store the step taken from `obs`. Its next observation arrives with the following step."""
        row = self.count % self.rows
        previous = self.steps[row - 1]
        starts_a_life = previous["terminated"] | previous["truncated"]
        for first in range(0, self.num_envs, 4):  # a larger copy wakes threads, which then spin on the emulators' cores
            self.frames[row, first : first + 4] = obs[first : first + 4, -1]
        step = self.steps[row]
        step["action"] = actions
        step["reward"] = rewards
        step["terminated"] = terminated
        step["truncated"] = truncated
        step["life_start"] = np.where(starts_a_life, self.count, previous["life_start"])
        self.count += 1

    def can_sample(self) -> bool:
        return self.count >= 2

    def draw(self, batch_size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw times and columns, uniformly among the steps whose whole window is here."""
        has_wrapped = self.count > self.rows
        oldest = self.count - self.rows + 3 if has_wrapped else 0  # three frames must come before it
        newest = self.count - 2  # and one after it
        times = rng.integers(oldest, newest + 1, batch_size)
        columns = rng.integers(self.num_envs, size=batch_size)
        steps = self.steps[times % self.rows, columns]
        redraw = steps["truncated"] & ~steps["terminated"]  # the frame after a time limit was never stored
        if redraws := int(np.count_nonzero(redraw)):
            times[redraw], columns[redraw] = self.draw(redraws, rng)
        return times, columns

    def gather(self, times: np.ndarray, columns: np.ndarray) -> Batch:
        steps = self.steps[times % self.rows, columns]
        window = times[:, None] + self.WINDOW  # (batch, 5)
        window = np.maximum(window, steps["life_start"][:, None])
        window[:, -1] = np.where(steps["terminated"], times, times + 1)
        window_rows = window % self.rows
        positions = window_rows * self.num_envs + columns[:, None]  # in the ring, read row by row

        index = to_device(positions.ravel(), self.frames.device)
        frames = self.frames.view(1, -1, 84, 84).index_select(1, index)  # along dimension 1, this too wakes no threads
        frames = to_device(frames, self.device).view(-1, 5, 84, 84)
        scalars = np.array([steps["action"], steps["reward"], steps["terminated"]], np.float32)  # one copy to a GPU
        actions, rewards, dones = to_device(scalars, self.device)
        return Batch(frames[:, :4], actions.long(), rewards, frames[:, 1:], dones)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        times, columns = self.draw(batch_size, rng)
        return self.gather(times, columns)

    def filled_chunks(self) -> tuple[Tensor, ...]:
        return self.frames[: self.count].flatten(0, 1).split(self.CHUNK)

    def state_dict(self) -> dict[str, Any]:
        # torch.save writes the whole storage behind a slice. DLPack gives each chunk a storage of its own, without a copy.
        frames = [torch.from_dlpack(chunk) for chunk in self.filled_chunks()]
        steps = torch.from_numpy(self.steps[: self.count].view("u1"))
        return {"count": self.count, "frames": frames, "steps": steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.steps[: self.count] = state["steps"].numpy().view(self.steps.dtype)
        for chunk in self.filled_chunks():
            chunk.copy_(state["frames"].pop(0))  # frees each loaded chunk, so that memory never holds the frames twice


# ---- CUDA graphs ------------------------------------------------------------------------------------------------------------


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Send data to the device. Going through pinned memory spares the host from waiting for the GPU."""
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.as_tensor(array)  # the first is faster
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Graphed:
    """Run a function of fixed-shape tensors as one CUDA graph, or directly on a CPU.

    The first calls are real ones and serve as the warm-up, so the function takes effect exactly once per call.
    Python values in it are frozen at capture, and each call overwrites the previous call's output.
    """

    WARM_UP_CALLS = 3

    def __init__(self, function: Callable[..., Tensor], enabled: bool = True) -> None:
        self.function = function
        self.enabled = enabled
        self.calls = 0
        self.graph: Any = None
        self.inputs: list[Tensor] = []  # the memory that the graph reads
        self.output = torch.empty(0)  # and writes

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        self.calls += 1
        if self.calls <= self.WARM_UP_CALLS:
            return self.warm_up(inputs)
        if not self.enabled:
            return self.function(*inputs)
        if self.graph is None:
            self.capture(inputs)
        for captured, tensor in zip(self.inputs, inputs, strict=True):
            captured.copy_(tensor)
        self.graph.replay()
        return self.output

    def warm_up(self, inputs: tuple[Tensor, ...]) -> Tensor:
        torch.cuda.synchronize()
        with warnings.catch_warnings(), torch.cuda.stream(torch.cuda.Stream()):
            # Outside a graph, the optimiser may advise capturable=False, with which the capture would fail.
            warnings.filterwarnings("ignore", message=".*capturable=True")
            output = self.function(*inputs)
        torch.cuda.synchronize()
        return output

    def capture(self, inputs: tuple[Tensor, ...]) -> None:
        self.inputs = [tensor.clone() for tensor in inputs]
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):  # records the kernels without running them
            self.output = self.function(*self.inputs)


def cuda_graph(enabled: bool) -> Callable[[Callable[..., Tensor]], Graphed]:
    """Graphed, as a decorator that --no-cuda-graphs turns off."""
    return partial(Graphed, enabled=enabled)


# ---- Atari ------------------------------------------------------------------------------------------------------------------

GAMES = [name.removeprefix("ALE/").removesuffix("-v5") for name in gym.registry if name.startswith("ALE/")]
ID_FORMS = ("{}NoFrameskip-v4", "{}-v5", "ALE/{}-v5")  # the second is EnvPool's; only the third has sticky actions
ENV_IDS = {form.format(game): game for game in GAMES for form in ID_FORMS}

# A game's counter rolls over to 0 at a multiple of this score. For the games that are not listed, it is a million.
SCORE_WRAPS = dict.fromkeys(["frogger", "keystone_kapers", "king_kong", "tutankham"], 10_000)
SCORE_WRAPS |= dict.fromkeys(["carnival", "mr_do", "turmoil", "wizard_of_wor"], 100_000)


class Outcome(NamedTuple):
    screen: np.ndarray  # the maximum of the last two, at 84 by 84
    reward: int
    life_lost: bool


class Snapshot(NamedTuple):
    emulator: bytes
    generator: Any  # the state of np_random
    stack: bytes
    held: int
    score: int
    length: int


class AtariProtocol(gym.Wrapper):
    """The usual DQN preprocessing, in one wrapper so that it reads few screens and can be saved.

    An episode is one life, unless `episodic_life` is off. info["episode"] reports a whole game, with its unclipped score.
    """

    def __init__(self, env: gym.Env, sticky: float, episodic_life: bool = True) -> None:
        super().__init__(env)
        self.refuse_inner_wrappers()
        self.observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
        self.ale = env.get_wrapper_attr("ale")
        self.buttons = env.get_wrapper_attr("_action_set")
        self.score_wrap = SCORE_WRAPS.get(env.get_wrapper_attr("_game"), 1_000_000)
        self.sticky = sticky  # chance that a frame repeats the previous frame's action
        self.episodic_life = episodic_life
        self.stack = np.zeros((4, 84, 84), np.uint8)
        self.screens = list(np.zeros((2, *self.ale.getScreenDims()), np.uint8))  # the last two frames of a step
        self.held = 0  # the previous frame's action
        self.score = 0
        self.length = 0
        self.playing = False

    def refuse_inner_wrappers(self) -> None:
        inner = self.env
        while isinstance(inner, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):  # gym.make adds these
            inner = inner.env
        if isinstance(inner, gym.Wrapper):
            sys.exit(
                f"error: {type(inner).__name__} would have no effect inside AtariProtocol, which calls the emulator "
                "directly. In make_env, put the wrapper after AtariProtocol."
            )

    def play(self, action: int, frames: int = 4) -> Outcome:
        """Hold an action for some frames."""
        lives = self.ale.lives()
        reward = 0
        for frame in range(frames):
            if not self.sticky or self.np_random.random() >= self.sticky:
                self.held = int(action)
            reward += self.ale.act(self.buttons[self.held])  # does nothing once the game is over
            if frame >= frames - 2:
                self.ale.getScreenGrayscale(self.screens[frame - frames])
        if reward < -self.score_wrap / 2:  # no game takes that much away: its counter rolled over
            reward %= self.score_wrap
        self.score += reward
        before, last = self.screens
        if frames > 1:
            np.maximum(before, last, out=last)
        screen = cv2.resize(last, (84, 84), interpolation=cv2.INTER_AREA)
        return Outcome(screen, reward, life_lost=self.episodic_life and 0 < self.ale.lives() < lives)

    def report_game_over(self, info: dict[str, Any]) -> dict[str, Any]:
        if self.playing and self.ale.game_over():
            info["episode"] = {"r": float(self.score), "l": self.length}
            self.playing = False
        return info

    def new_game(self, seed: int | None) -> np.ndarray:
        self.env.reset(seed=seed)
        self.held = 0
        self.score = 0
        self.length = 0
        self.playing = True
        no_ops = self.np_random.integers(1, 31)
        outcomes = [self.play(0, frames=1) for _ in range(no_ops)]
        return outcomes[-1].screen

    def next_life(self, info: dict[str, Any], seed: int | None = None) -> np.ndarray:
        """Step past a lost life, or start a new game."""
        if self.playing and seed is None and self.episodic_life:
            screen = self.play(0).screen
            self.report_game_over(info)  # even that one step can end a game
            if self.playing:
                return screen
        return self.new_game(seed)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        info: dict[str, Any] = {}
        screen = self.next_life(info, seed)
        if ale_py.Action.FIRE in self.buttons:  # such a game waits for a button: press FIRE, and then the next one
            for action in (1, 2):
                screen, _, life_lost = self.play(action)
                if life_lost or self.ale.game_over():
                    screen = self.next_life(info)
        self.stack = np.stack([screen] * 4)
        return self.stack, info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        screen, reward, life_lost = self.play(action)
        self.stack = np.concatenate([self.stack[1:], screen[None]])
        self.length += 1
        clipped_reward = float(max(-1, min(reward, 1)))
        terminated = life_lost or self.ale.game_over(with_truncation=False)
        truncated = self.ale.game_truncated()
        return self.stack, clipped_reward, terminated, truncated, self.report_game_over({})

    @property
    def snapshot(self) -> tuple:
        if self.ale.getFloat("repeat_action_probability"):
            raise ValueError("ALE's own sticky actions cannot be restored, so use AtariProtocol's")
        emulator = self.ale.cloneState(include_rng=True).serialize()
        generator = self.np_random.bit_generator.state
        snapshot = Snapshot(emulator, generator, self.stack.tobytes(), self.held, self.score, self.length)
        return tuple(snapshot)  # torch.load refuses a class of ours

    @snapshot.setter
    def snapshot(self, state: tuple) -> None:
        snapshot = Snapshot(*state)
        self.ale.restoreState(ale_py.ALEState(snapshot.emulator))
        self.np_random.bit_generator.state = snapshot.generator
        self.stack = np.frombuffer(snapshot.stack, np.uint8).reshape(4, 84, 84)
        self.held = snapshot.held
        self.score = snapshot.score
        self.length = snapshot.length


class Film(gym.Wrapper):
    """Film the first minute of every 100,000 steps."""

    def __init__(self, env: gym.Env, folder: Path) -> None:
        import imageio_ffmpeg  # only a run that films needs it

        super().__init__(env)
        self.open_video = partial(imageio_ffmpeg.write_frames, fps=15, macro_block_size=2)
        self.prefix = folder / time.strftime("%Y%m%d-%H%M%S")
        self.steps = 0
        self.screens: list[Any] = []

    def step(self, action: int) -> tuple:
        result = self.env.step(action)
        if self.steps % 100_000 < 900:
            self.screens.append(self.render())
        elif self.screens:
            self.write()
        self.steps += 1
        return result

    def write(self) -> None:
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        path = f"{self.prefix}-step-{self.steps - len(self.screens)}.mp4"
        height, width, _ = self.screens[0].shape
        with closing(self.open_video(path, (width, height))) as video:
            video.send(None)  # starts the encoder
            for screen in self.screens:
                video.send(screen)
        self.screens.clear()

    def close(self) -> None:
        if self.screens:
            self.write()
        super().close()


def make_env(
    env_id: str,
    seed: int,
    idx: int,
    capture_video: bool,
    run_name: str,
    episodic_life: bool = True,
    full_action_space: bool = False,
) -> Callable[[], gym.Env]:
    """Return a function that builds one environment. Videos go to videos/run_name, or to an absolute run_name."""

    def thunk() -> gym.Env:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        game = f"ALE/{ENV_IDS[env_id]}-v5"
        env = gym.make(game, repeat_action_probability=0.0, full_action_space=full_action_space, render_mode="rgb_array")
        env = AtariProtocol(env, sticky=0.25 if env_id.startswith("ALE/") else 0.0, episodic_life=episodic_life)
        # A counter in a closure or a bound method cannot be saved, so keep any state in a wrapper's attributes.
        # Your own wrappers go here. A checkpoint holds their state.
        if capture_video and idx == 0:
            env = Film(env, Path("videos", run_name))
        env.action_space.seed(seed)
        return env

    return thunk


class _VectorOfOne(gym.vector.SyncVectorEnv):
    """Steps as its parent does, without the cost of stacking the results of several environments."""

    def step(self, actions: Any) -> tuple:
        obs, reward, terminated, truncated, info = self.envs[0].step(actions[0])
        infos: dict[str, Any] = {}
        if terminated or truncated:
            infos = self._add_info(infos, {"final_obs": obs, "final_info": info}, 0)
            obs, info = self.envs[0].reset()
        infos = self._add_info(infos, info, 0)
        observations = np.array([obs], self.single_observation_space.dtype)
        return observations, np.array([reward], float), np.array([terminated], bool), np.array([truncated], bool), infos


class _VectorOfSeveral(gym.vector.AsyncVectorEnv):
    def step(self, actions: Any) -> tuple:
        return super().step(np.asarray(actions).tolist())  # NumPy's own integers are slow to send to a process


def make_envs(args: Args, run_dir: Path) -> tuple[Any, np.ndarray]:
    """Start the environments, in a process each if there are several. Return them and their first observations."""
    seeds = np.random.SeedSequence(args.seed).generate_state(args.num_envs).tolist()  # seed + idx would overlap
    videos = str(run_dir.resolve() / "videos")

    def build(idx: int) -> gym.Env:
        random.seed(seeds[idx])  # no script uses these two generators, but an edit may
        np.random.seed(seeds[idx])
        thunk = make_env(args.env_id, seeds[idx], idx, args.capture_video, videos, args.episodic_life, args.full_action_space)
        return Resumable(thunk())

    builders: list[Any] = [partial(build, idx) for idx in range(args.num_envs)]
    if args.num_envs == 1:
        envs: Any = _VectorOfOne(builders, autoreset_mode="SameStep")
    else:
        # The workers inherit blocked signals, so they outlive a Ctrl-C and can still be checkpointed.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            envs = _VectorOfSeveral(builders, context="fork", autoreset_mode="SameStep")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for worker in envs.processes:
            atexit.register(worker.kill)
    obs, _ = envs.reset(seed=seeds)
    return envs, obs


def close_envs(envs: Any) -> None:
    workers = getattr(envs, "processes", [])
    if all(worker.is_alive() for worker in workers):
        envs.close(timeout=5)
        return
    for worker in workers:  # closing would wait for the dead one
        worker.kill()
    envs.closed = True


@contextmanager
def explain_dead_emulator(envs: Any, advice: str) -> Iterator[None]:
    """A worker's death shows only as a broken pipe."""
    workers = {worker.sentinel: worker for worker in getattr(envs, "processes", [])}
    try:
        yield
    except (EOFError, ConnectionError):
        for sentinel in multiprocessing.connection.wait(list(workers), timeout=2):
            worker = workers[sentinel]
            worker.join()
            cause = signal.strsignal(-worker.exitcode) if worker.exitcode < 0 else f"exit status {worker.exitcode}"
            sys.exit(f"error: an emulator's process died ({cause}), most often for want of memory. {advice}")
        raise


# ---- Checks of the flags ----------------------------------------------------------------------------------------------------

# These may change when a run is continued. All other flags define the run.
FREE_FLAGS = {"exp_name", "cuda", "track", "wandb_project_name", "wandb_entity", "capture_video", "save_model", "run_dir"}
FREE_FLAGS |= {"checkpoint_minutes", "stop_at", "save_every", "cuda_graphs", "buffer_device"}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_json(flags: dict[str, Any]) -> dict[str, Any]:
    """Flags as config.json holds them: a tuple as a list, and a Path as text."""
    return json.loads(json.dumps(flags, default=str))


def require(args: Args, names: str, is_valid: Callable[[Any], bool], expected: str) -> None:
    for name in names.split():
        value = getattr(args, name)
        if not is_valid(value):
            sys.exit(f"error: {flag(name)} must be {expected}, not {value!r}")


def check_env_id(env_id: str) -> None:
    if env_id in ENV_IDS:
        return
    typed_game = re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$", "", env_id.lower())
    games = {game.lower(): game for game in GAMES}
    matches = difflib.get_close_matches(typed_game, games, n=1)
    is_another_task = env_id in gym.registry and typed_game not in games
    if is_another_task or not matches:
        hint = ""
    elif env_id.upper().startswith("ALE/"):
        hint = f" (nearest: ALE/{games[matches[0]]}-v5, with sticky actions)"
    else:
        hint = f" (nearest: {games[matches[0]]}NoFrameskip-v4)"
    forms = "<Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5"
    sys.exit(f"error: --env-id {env_id!r} is not accepted{hint}: only Atari games are supported, as {forms}")


def _check_shared_flags(args: Args) -> None:
    check_env_id(args.env_id)
    if ENV_IDS[args.env_id] in ("Atlantis2", "MiniatureGolf"):  # ale-py 0.12.1 omits some of their counters
        print("warning: ALE cannot save all of this game, so a resumed run can get a false reward or death", file=sys.stderr)
    require(args, "exp_name", lambda x: x and "/" not in x, "a name without a slash")
    require(args, "seed", lambda x: 0 <= x < 2**63, "between 0 and 2**63 - 1")
    require(args, "total_timesteps num_envs", lambda x: x >= 1, "at least 1")
    require(args, "stop_at save_every", lambda x: x is None or x >= 1, "at least 1")
    require(args, "learning_rate checkpoint_minutes", lambda x: 0 < x < math.inf, "positive and finite")
    require(args, "gamma start_e end_e exploration_fraction", lambda x: 0 <= x <= 1, "between 0 and 1")
    require(args, "end_e", lambda x: x <= args.start_e, "at most --start-e")


# ---- Checks of the machine --------------------------------------------------------------------------------------------------

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7.2e6
SAMPLE_BYTES = 0.6e6  # the activations and gradients of one sample in a batch
GPU_OVERHEAD = 1.5e9  # CUDA's libraries, workspaces and graphs


def has_gpu() -> bool:
    """Whether the driver offers a GPU, be it one that PyTorch cannot use."""
    if torch.cuda.device_count() > 0:
        return True
    if torch.version.cuda or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:  # a build of PyTorch for the CPU counts no GPUs
        return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")
    except OSError:
        return False


def choose_device(args: Args) -> torch.device:
    """A GPU if there is one. Exit if it does not work, rather than train on the CPU for days."""
    if not args.cuda or not has_gpu():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").sum().item()
    except Exception as error:  # the driver, the build and the card each fail in a way of their own
        cause = str(error).partition("\n")[0]
        sys.exit(
            f"error: PyTorch {torch.__version__} cannot use this machine's GPU: {cause}\n"
            "Install a build that can. A CUDA 12 driver, or a V100 or older card, needs PyTorch's CUDA 12.6 build (cu126). "
            "To train on the CPU, pass --no-cuda."
        )
    return torch.device("cuda")


class Memory(NamedTuple):
    """An estimate of the bytes that a run takes at its peak."""

    process: float  # on the host
    tensors: float  # on the training device: networks, stored copies and batches
    frames: float  # the whole replay buffer, which a GPU reserves at once
    filled: float  # the part of it that the run fills, which is all that a host pays for
    tensors_flag: str  # the flag that adds most to the tensors


def _estimate_memory(args: Args, tensors: dict[str, float], buffer_size: int) -> Memory:
    """`tensors` gives the bytes that each flag accounts for on the training device."""
    process = 0.6e9 + args.num_envs * 0.05e9
    filled = min(buffer_size, args.total_timesteps) * FRAME_BYTES
    return Memory(process, sum(tensors.values()), buffer_size * FRAME_BYTES, filled, max(tensors, key=tensors.__getitem__))


def cgroup_limits(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """The memory limits of this process's control groups and of their parents, in version 2 and version 1."""
    files = {"": (root, "memory.max"), "memory": (root / "memory", "memory.limit_in_bytes")}
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in files:
            mount, file = files[controller]
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((mount / folder / file).read_text())


def memory_limit() -> tuple[float, str]:
    """The bytes of host memory that this process may use, and what sets that limit."""
    limits: list[tuple[float, str]] = [(psutil.virtual_memory().total, "this machine's memory")]
    limits += [(limit, "the limit of this container or job") for limit in cgroup_limits()]
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))  # in MiB; 0 is no limit
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    granted = per_node or per_cpu * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    if granted:
        limits.append((granted * 2**20, "the limit of this Slurm job"))
    return min(limits)


def device_with_room(device: torch.device, needed: float) -> torch.device:
    if device.type == "cuda" and needed + GPU_OVERHEAD > torch.cuda.mem_get_info()[0]:
        print(f"The GPU has no room for {needed / 1e9:.1f} GB, so the replay buffer stays in host memory.")
        return torch.device("cpu")
    return device


def require_room(sizes: dict[str, float], available: float, source: str) -> None:
    """`sizes` gives the bytes that each flag accounts for."""
    needed = sum(sizes.values())
    if needed > available:
        largest = max(sizes, key=sizes.__getitem__)
        sys.exit(
            f"error: {largest} takes {sizes[largest] / 1e9:.1f} GB of the {needed / 1e9:.1f} GB that this run needs, "
            f"and {source} is {available / 1e9:.1f} GB"
        )


def check_memory(args: Args, device: torch.device) -> torch.device:
    """Exit now if the run would outgrow its memory later. Return the device for a replay buffer's frames."""
    need = memory_needed(args)
    choice = getattr(args, "buffer_device", "cpu")  # PQN has no buffer
    if choice == "cuda" and device.type != "cuda":
        sys.exit("error: --buffer-device cuda needs a GPU, and this run trains on the CPU")
    frames_device = device_with_room(device, need.frames + need.tensors) if choice == "auto" else torch.device(choice)

    sizes = {"cpu": {"the process, with its --num-envs emulators,": need.process}, "cuda": {}}
    sizes[device.type][need.tensors_flag] = need.tensors
    sizes[frames_device.type]["--buffer-size"] = need.frames if frames_device.type == "cuda" else need.filled
    require_room(sizes["cpu"], *memory_limit())
    if device.type == "cuda":
        require_room(sizes["cuda"], torch.cuda.mem_get_info()[0], "the GPU's free memory")
    return frames_device


# ---- Saved state ------------------------------------------------------------------------------------------------------------
# A checkpoint is loaded without running code from it, so it holds only tensors and Python's plainest types.

SCALARS = (type(None), bool, int, float, str, bytes)
CONTAINERS = (list, deque, set, dict)
DATA = (*SCALARS, *CONTAINERS, tuple, Tensor, np.ndarray, np.generic)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator, gym.Space)
GYMNASIUM_OWN = {"_saved_kwargs", "_cached_spec", "_metadata", "spec"}  # attributes that describe an environment


def pack(value: Any) -> Any:
    """Rewrite nested data in the types that a checkpoint can hold."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, Tensor):
        if value.is_leaf and value.requires_grad:  # a restored copy would be cut off from its optimiser
            raise TypeError("a parameter must be in a module, or a part of its own")
        return value.detach()
    if isinstance(value, np.ndarray | np.generic):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {"__packed__": "array" if isinstance(value, np.ndarray) else "scalar", "data": file.getvalue()}
    if isinstance(value, deque):
        return {"__packed__": "deque", "data": pack(list(value)), "maxlen": value.maxlen}
    if isinstance(value, dict):
        return {pack(key): pack(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(pack(item) for item in value)
    if isinstance(value, tuple) and globals().get(type(value).__name__) is type(value):  # a NamedTuple of this file
        return {"__packed__": "named", "data": pack(list(value)), "name": type(value).__name__}
    raise TypeError(f"a container may hold numbers, text, tensors, arrays and containers, but no {type(value).__name__}")


def unpack(value: Any, device: torch.device) -> Any:
    """Undo `pack`, and put all tensors on `device`."""
    match value:
        case Tensor():
            return value.to(device)
        case {"__packed__": "array", "data": data}:
            return np.load(io.BytesIO(data))
        case {"__packed__": "scalar", "data": data}:
            return np.load(io.BytesIO(data))[()]
        case {"__packed__": "deque", "data": data, "maxlen": maxlen}:
            return deque(unpack(data, device), maxlen)
        case {"__packed__": "named", "data": data, "name": name}:
            return globals()[name]._make(unpack(data, device))
        case dict():
            return {key: unpack(item, device) for key, item in value.items()}
        case list() | tuple() | set():
            return type(value)(unpack(item, device) for item in value)
    return value


def attributes(thing: Any) -> dict[str, Any]:
    """What can change in an object. In a function, such as a wrapper's lambda, that is the generators that it uses."""
    if inspect.isfunction(thing):
        scope = inspect.getclosurevars(thing)
        defaults = {name: parameter.default for name, parameter in inspect.signature(thing).parameters.items()}
        variables = {**scope.globals, **scope.nonlocals, **defaults}
        return {name: value for name, value in variables.items() if isinstance(value, GENERATORS)}
    if inspect.isroutine(thing) or isinstance(thing, np.ufunc | np.dtype | torch.device | type | Path | gym.Env | Args):
        return {}
    if isinstance(thing, partial) or not hasattr(thing, "__dict__"):
        raise TypeError(f"the state of a {type(thing).__name__} cannot be read")
    return vars(thing)


def get_state(thing: Any) -> Any:
    if hasattr(thing, "state_dict"):
        return thing.state_dict()
    match thing:
        case gym.Space():
            return get_state(thing.np_random)
        case np.random.Generator():
            return pack(thing.bit_generator.state)
        case np.random.RandomState() | torch.Generator():
            return pack(thing.get_state())
        case random.Random():
            return thing.getstate()
        case Tensor():
            return thing.detach()
    if isinstance(thing, DATA):
        return pack(thing)
    return _get_attributes(attributes(thing))


def _get_attributes(values: dict[str, Any]) -> dict[str, Any]:
    classes = {name: type(value).__name__ for name, value in values.items() if not isinstance(value, DATA)}
    return {name: get_state(value) for name, value in values.items()} | {"__classes__": classes}


def _set_attributes(thing: Any, values: dict[str, Any], state: dict[str, Any], device: torch.device) -> None:
    """`values` are the attributes to restore in place. One that has not been created yet is made anew."""
    classes = state.pop("__classes__", {})
    for name, saved in state.items():
        value = values.get(name)
        if value is None and name in classes:
            value = _blank(name, classes[name])
        setattr(thing, name, set_state(value, saved, device))


def _blank(name: str, class_name: str) -> Any:
    if class_name == "Generator":
        return np.random.default_rng()
    kind: Any = globals().get(class_name)
    if not inspect.isclass(kind) or hasattr(kind, "state_dict"):
        raise TypeError(f"{name!r} starts as None, and a {class_name} cannot be made anew; create it at the start")
    return kind.__new__(kind)


def set_state(thing: Any, state: Any, device: torch.device) -> Any:
    """Restore `thing` in place and return it. What cannot change in place, such as a number, is returned anew."""
    if isinstance(thing, torch.optim.Optimizer):  # keep its settings, which depend on the device, but for the rate
        groups = thing.param_groups
        thing.load_state_dict(thing.state_dict() | {"state": state["state"]})
        thing.param_groups = groups  # loading puts copies in their place, which a write to a rate's tensor would miss
        for group, saved_group in zip(thing.param_groups, state["param_groups"], strict=True):
            group["lr"] = set_state(group["lr"], saved_group["lr"], device)
    elif hasattr(thing, "state_dict"):
        thing.load_state_dict(state)
    elif isinstance(thing, GENERATORS):
        set_generator_state(thing, unpack(state, torch.device("cpu")))
    elif isinstance(thing, DATA):
        return overwrite(thing, unpack(state, device))
    else:
        _set_attributes(thing, attributes(thing), state, device)
    return thing


def set_generator_state(generator: Any, state: Any) -> None:
    match generator:
        case gym.Space():
            generator.np_random.bit_generator.state = state
        case np.random.Generator():
            generator.bit_generator.state = state
        case random.Random():
            generator.setstate(state)
        case _:
            generator.set_state(state)


def overwrite(old: Any, new: Any, _used: set[int] | None = None) -> Any:
    """Put `new` into `old` where that can be done, at any depth, so that whatever refers to `old` or its items sees it."""
    used = set() if _used is None else _used
    if id(old) in used:  # it stands in several places, as in [zeros] * 10, and these may have parted since
        return new
    used.add(id(old))
    if isinstance(old, Tensor) and isinstance(new, Tensor) and (old.shape, old.dtype) == (new.shape, new.dtype):
        old.detach().copy_(new)
    elif isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new
    elif isinstance(old, list | deque) and isinstance(new, list | deque):
        items = [overwrite(old[index], item, used) if index < len(old) else item for index, item in enumerate(new)]
        old.clear()
        old.extend(items)
    elif isinstance(old, dict | set) and isinstance(new, dict | set):
        if isinstance(old, dict) and isinstance(new, dict):
            new = {key: overwrite(old.get(key), item, used) for key, item in new.items()}
        old.clear()
        old.update(new)
    else:
        return new
    return old


def to_bytes(state: Any) -> bytes:
    file = io.BytesIO()
    torch.save(state, file)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), "cpu", weights_only=True)


class GlobalGenerators:
    """The generators that an edit draws from without naming one, as in dropout or np.random.rand()."""

    def state_dict(self) -> dict[str, Any]:
        state = {"python": random.getstate(), "numpy": pack(np.random.get_state()), "torch": torch.get_rng_state()}
        if torch.cuda.is_initialized():
            state["cuda"] = torch.cuda.get_rng_state()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(unpack(state["numpy"], torch.device("cpu")))
        torch.set_rng_state(state["torch"])
        if "cuda" in state and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(state["cuda"])


class Resumable(gym.ObservationWrapper):
    """The outermost wrapper. It saves what AtariProtocol does not: the wrappers between the two, and what they last showed."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.latest_obs: Any = None
        self.layers: list[gym.Env] = []
        self.protocol: Any = env
        while self.protocol is not None and not hasattr(type(self.protocol), "snapshot"):
            if not isinstance(self.protocol, Film | gym.wrappers.RecordVideo):  # filming may change between starts
                self.layers.append(self.protocol)
            self.protocol = getattr(self.protocol, "env", None)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.latest_obs = observation
        return observation

    @property
    def snapshot(self) -> tuple | None:
        return None if self.protocol is None else self.protocol.snapshot

    @snapshot.setter
    def snapshot(self, state: tuple | None) -> None:
        if self.protocol is not None:
            self.protocol.snapshot = state

    @property
    def wrapper_state(self) -> bytes:
        """As bytes, so that no tensor has to cross from a worker's process."""
        layers = []
        for layer in self.layers:
            own = {name: value for name, value in vars(layer).items() if name not in GYMNASIUM_OWN}
            layers.append(_get_attributes(own))
        state = {
            "names": [type(layer).__name__ for layer in self.layers],
            "layers": layers,
            "action_space": get_state(self.action_space),
            "generators": get_state(GlobalGenerators()),
            "obs": get_state(self.latest_obs),
        }
        data = to_bytes(state)
        from_bytes(data)  # fails now if it would fail later
        return data

    @wrapper_state.setter
    def wrapper_state(self, data: bytes) -> None:
        state = from_bytes(data)
        cpu = torch.device("cpu")
        names = [type(layer).__name__ for layer in self.layers]
        if names != state["names"]:
            raise ValueError(f"the run was started with the wrappers {state['names']}, and now has {names}")
        for layer, saved in zip(self.layers, state["layers"], strict=True):
            # An array, also one in a container, may be an observation that others hold too. So it is replaced.
            values = {name: value for name, value in vars(layer).items() if not isinstance(value, np.ndarray | Tensor)}
            for name in saved:
                if isinstance(values.get(name), CONTAINERS):
                    values[name].clear()
            _set_attributes(layer, values, saved, cpu)
        set_state(self.action_space, state["action_space"], cpu)
        set_state(GlobalGenerators(), state["generators"], cpu)
        self.latest_obs = unpack(state["obs"], cpu)


@dataclass
class EnvAttribute:
    """An attribute of every environment, as a part of a checkpoint."""

    envs: Any
    name: str

    def state_dict(self) -> tuple:
        return self.envs.get_attr(self.name)

    def load_state_dict(self, state: tuple) -> None:
        self.envs.set_attr(self.name, state)


# ---- Files ------------------------------------------------------------------------------------------------------------------

FORMAT_VERSION = 1  # of the run folder and the checkpoint


def write_atomically(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
    unfinished = path.with_suffix(".partial")
    try:
        with open(unfinished, "wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except (OSError, RuntimeError) as error:  # torch.save hides the OSError behind a RuntimeError
        unfinished.unlink(missing_ok=True)
        sys.exit(f"error: cannot write {path}: {error.__context__ or error}. Any earlier copy is intact.")


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file can fail in any way
        sys.exit(f"error: {path} is damaged or not from these scripts, and was left as it is ({error!r:.100})")


def read_tensors(path: Path, mmap: bool = False) -> Any:
    """torch.load, without running any code from the file, and with the checksums that it skips."""
    is_archive = zipfile.is_zipfile(path)
    if is_archive:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("wrong checksum")
    return torch.load(path, "cpu", weights_only=True, mmap=mmap and is_archive)


def read_saved(path: Path, mmap: bool = False) -> dict[str, Any]:
    """Read config.json, a checkpoint or a snapshot."""
    with refusing_damage(path):
        holds_tensors = path.suffix == ".pt" or zipfile.is_zipfile(path)
        saved = read_tensors(path, mmap) if holds_tensors else json.loads(path.read_text())
        if saved["format_version"] > FORMAT_VERSION:
            sys.exit(f"error: {path} has format {saved['format_version']}, newer than this script's {FORMAT_VERSION}")
    return saved


def read_agent(path: Path) -> dict[str, Any]:
    """Read a model, a snapshot or a checkpoint, under any name. The online network's weights are under "q_network"."""
    if not path.is_file():
        sys.exit(f"error: {path} is not a file; name a model, a snapshot or a checkpoint")
    with refusing_damage(path):
        saved = read_tensors(path, mmap=True)
        if "format_version" not in saved:  # a model is the weights alone
            saved = {"q_network": saved}
        elif saved["format_version"] > FORMAT_VERSION:
            sys.exit(f"error: {path} has format {saved['format_version']}, newer than this script's {FORMAT_VERSION}")
        for name, value in saved["q_network"].items():
            if not value.isfinite().all():
                sys.exit(f"error: {path} is damaged: {name} holds NaN or infinite weights")
    return saved


def load_weights(network: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    """Load the weights that came from `path`, or name those that do not fit."""
    needed = {name: list(value.shape) for name, value in network.state_dict().items()}
    found = {name: list(value.shape) for name, value in weights.items()}
    misfits = [
        f"{name} is {found.get(name, 'absent')} in the file and {needed.get(name, 'absent')} in the network"
        for name in needed | found
        if needed.get(name) != found.get(name)
    ]
    if misfits:
        sys.exit(f"error: the weights in {path} do not fit this network and game:\n  " + "\n  ".join(misfits))
    network.load_state_dict(weights)


# ---- The run: its folder, checkpoint and logs -------------------------------------------------------------------------------

SOURCE = Path(__file__).read_bytes()  # read now, as the file may be edited while it trains
SCRIPT_HASH = hashlib.sha256(SOURCE).hexdigest()[:12]
SETUP = ("device", "threads", "script_hash")  # besides the flags, these decide a run's arithmetic
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class RunFolder:
    """Says which run a folder holds, in config.json, and keeps other runs and other processes out."""

    def __init__(self, args: Args) -> None:
        self.args = args
        name = f"{args.env_id.replace('/', '_')}__{args.exp_name}__{args.seed}__{int(time.time())}"
        self.path = Path(args.run_dir or f"runs/{name}")
        self.model = self.path / f"{args.exp_name}.cleanrl_model"
        on_gpu = args.cuda and torch.cuda.is_available()
        self.config: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "script": SCRIPT,
            "args": _as_json(asdict(args)),
            "versions": {package: version(package) for package in ("torch", "gymnasium", "ale-py", "numpy")},
            "device": f"cuda ({torch.cuda.get_device_name()})" if on_gpu else "cpu",
            "threads": torch.get_num_threads(),
            "script_hash": SCRIPT_HASH,
            "earlier_setups": [],
            "id": uuid.uuid4().hex,
            "finished": False,
            "paused": False,
        }
        self.changes: list[str] = []  # how this start's setup differs from the previous one's

        self.identify()  # before the lock, whose file would be left in somebody else's folder
        self.lock = self.take_lock()
        if (self.path / "config.json").exists():  # and again, now that nobody can change it
            saved = read_saved(self.path / "config.json")
            self.adopt(saved)
            self.compare_setup(saved)

    def identify(self) -> None:
        """Exit unless the folder holds this run, or nothing that a run would write over."""
        for path in (self.path / "config.json", self.path / "checkpoint.pt"):
            if path.exists():
                with refusing_damage(path):
                    saved = read_saved(path, mmap=True)
                    self.adopt(saved)
                if saved.get("global_step") and not saved["finished"] and not (self.path / "checkpoint.pt").exists():
                    sys.exit(
                        f"error: the run in {self.path} reached step {saved['global_step']}, but its checkpoint.pt is gone. "
                        "Put that back or, to start over, delete the folder or use another --run-dir."
                    )
                return
        at_risk = [self.path / "episodes.csv", self.model, *self.path.glob("snapshots/*"), *self.path.glob("*tfevents*")]
        for path in at_risk:
            if path.exists():
                sys.exit(f"error: cannot use --run-dir {self.path}: it holds no run of these scripts, but it holds {path}")

    def take_lock(self) -> BinaryIO:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            file = open(self.path / ".lock", "wb")
        except OSError as error:
            sys.exit(f"error: cannot use --run-dir {self.path}: {error.strerror}")
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # ends with the process, however that dies
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                sys.exit(f"error: cannot use --run-dir {self.path}: another process is training in it")
            risk = "Take care that no other process trains in it."
            print(f"warning: the file system cannot lock {self.path} ({error.strerror}). {risk}", file=sys.stderr)
        return file

    def adopt(self, saved: dict[str, Any]) -> None:
        """Carry on the run that `saved` describes, unless it is a different experiment."""
        if saved["script"] != SCRIPT:
            sys.exit(f"error: {self.path} holds a run of {saved['script']}, not of {SCRIPT}")
        old = _as_json(asdict(Args()) | saved["args"])
        new = _as_json(asdict(self.args))
        changed = [name for name in new if name not in FREE_FLAGS and new[name] != old[name]]
        if changed:
            flags = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
            sys.exit(f"error: the run in {self.path} was started with {flags}. Restore that, or use another --run-dir.")
        self.config["id"] = saved["id"]
        self.config["finished"] = saved["finished"]

    def compare_setup(self, saved: dict[str, Any]) -> None:
        self.config["earlier_setups"] = saved.get("earlier_setups", [])
        before = {key: saved[key] for key in SETUP if key in saved}
        changed = [key for key in before if before[key] != self.config[key]]
        if changed and saved.get("global_step"):
            self.changes = [f"{key} {before[key]} (now {self.config[key]})" for key in changed]
            self.config["earlier_setups"].append(before | {"until_step": saved["global_step"]})

    def announce(self, global_step: int) -> None:
        setup = f"device {self.config['device']}, threads {self.config['threads']}, script {SCRIPT_HASH}"
        print(f"Training {SCRIPT} on {self.args.env_id} from step {global_step} in {self.path}: {setup}", flush=True)
        if self.changes:
            changes = ", ".join(self.changes)
            print(f"warning: this run last trained with {changes}, so it may differ from an unbroken one", file=sys.stderr)

    def write_config(self) -> None:
        text = json.dumps(self.config, indent=2)
        write_atomically(self.path / "config.json", lambda file: file.write(text.encode()))

    def keep_script(self) -> None:
        """The tools build the network from this copy, whatever becomes of the original."""
        write_atomically(self.path / f"{SCRIPT}.{SCRIPT_HASH}.py", lambda file: file.write(SOURCE))


class Checkpointer:
    """Saves and restores the environments and the named parts."""

    OPTIONAL = ("wrappers", "global_generators")  # a checkpoint of format 1 may lack these

    def __init__(self, path: Path, envs: Any, parts: dict[str, Any]) -> None:
        if envs is not envs.unwrapped:
            sys.exit(f"error: a checkpoint cannot hold {type(envs).__name__}; wrap the single environment, in make_env")
        self.path = path
        self.envs = envs
        self.device = next(parts["q_network"].parameters()).device
        self.parts: dict[str, Any] = {"envs": EnvAttribute(envs, "snapshot")}
        if all(envs.call("has_wrapper_attr", "latest_obs")):
            self.parts["wrappers"] = EnvAttribute(envs, "wrapper_state")
        self.parts |= parts | {"global_generators": GlobalGenerators()}

    @contextmanager
    def blaming(self, name: str, failure: str) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):  # a dead worker is no fault of the part
            raise
        except Exception as error:  # a part can be anything, and fail in any way
            cause = f"{type(error).__name__}: {error}"
            if "Weights only" in cause:  # PyTorch's advice is about loading untrusted files
                cause = "it holds more than tensors and plain Python values"
            if name == "envs":
                cause += f". Saving an emulator needs ale-py 0.12 or later; this is {version('ale-py')}"
            sys.exit(f"error: {failure} {name!r}: {cause}")

    def rehearse(self) -> None:
        """Save each part and read it back, while the buffer is still empty, so that a fault shows now and not in an hour."""
        for name, part in self.parts.items():
            with self.blaming(name, "a checkpoint cannot hold"):
                if isinstance(part, (*SCALARS, tuple, np.generic)):
                    raise TypeError(
                        f"a bare {type(part).__name__} cannot be restored in place, so keep it in a list or a dict"
                    )
                from_bytes(to_bytes(get_state(part)))

    def save(self, header: dict[str, Any]) -> None:
        state = dict(header)
        for name, part in self.parts.items():
            with self.blaming(name, "a checkpoint cannot hold"):
                state[name] = get_state(part)
        write_atomically(self.path, lambda file: torch.save(state, file))

    def read(self) -> dict[str, Any]:
        state = read_saved(self.path, mmap=self.device.type == "cuda")
        needed = state["versions"]["ale-py"]
        if needed != version("ale-py"):
            sys.exit(f"error: {self.path} needs ale-py=={needed}, as saved emulators differ between versions")
        return state

    def restore(self, state: dict[str, Any], obs: np.ndarray) -> None:
        for name, part in self.parts.items():
            if name in state or name not in self.OPTIONAL:
                with self.blaming(name, f"{self.path} cannot restore"):
                    if set_state(part, state[name], self.device) is not part:
                        raise ValueError("its type or shape has changed")
        has_wrappers = "wrappers" in state and "wrappers" in self.parts
        obs[:] = self.envs.get_attr("latest_obs" if has_wrappers else "stack")

    def save_snapshot(self, header: dict[str, Any]) -> None:
        """The networks and any lists of copies of their weights, without what only training needs."""
        names = self.parts["q_network"].state_dict().keys()
        state = dict(header)
        for name, part in self.parts.items():
            are_copies = isinstance(part, list | deque) and all(isinstance(x, dict) and x.keys() <= names for x in part)
            if isinstance(part, nn.Module) or are_copies:
                state.setdefault(name, get_state(part))
        path = self.path.parent / "snapshots" / f"step_{header['global_step']:09d}.pt"
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, lambda file: torch.save(state, file))


class Game(NamedTuple):
    """A row of episodes.csv."""

    global_step: int
    episodic_return: float
    episodic_length: int
    q_value: float | str  # empty before learning starts


class Logger:
    """Writes episodes.csv, TensorBoard's log and the progress bar."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.games: list[tuple] = []  # each Game as a plain tuple, which a checkpoint can hold
        self.writer: Any = None
        self.csv: Any = None
        self.bar: Any = None
        self.first_step = 0
        self.started = 0.0

    @contextmanager
    def open(self, global_step: int, total_steps: int) -> Iterator[SummaryWriter]:
        """Go on from `global_step`, and drop whatever a killed process logged after it."""
        purge_step = global_step + 1 if global_step else 0
        with ExitStack() as stack:
            self.writer = stack.enter_context(SummaryWriter(self.folder, purge_step=purge_step))
            self.csv = stack.enter_context(open(self.folder / "episodes.csv", "w", buffering=1))
            for row in [Game._fields, *self.games]:
                self.write_row(row)
            self.bar = stack.enter_context(tqdm(initial=global_step, total=total_steps, unit="step", disable=None))
            self.first_step = global_step
            self.started = time.monotonic()
            yield self.writer

    def write_row(self, row: tuple) -> None:
        self.csv.write(",".join(map(str, row)) + "\n")

    def recent_returns(self) -> list[float]:
        return [Game(*row).episodic_return for row in self.games[-20:]]

    def log_game(self, game: Game) -> None:
        self.games.append(tuple(game))
        self.write_row(game)
        self.writer.add_scalar("charts/episodic_return", game.episodic_return, game.global_step)
        self.writer.add_scalar("charts/episodic_length", game.episodic_length, game.global_step)
        self.bar.set_postfix_str(f"return {np.mean(self.recent_returns()):.1f}", refresh=False)

    def log_speed(self, global_step: int) -> None:
        speed = (global_step - self.first_step) / (time.monotonic() - self.started)
        self.writer.add_scalar("charts/SPS", speed, global_step)

    def flush(self) -> None:
        self.writer.flush()
        os.fsync(self.csv.fileno())

    def say(self, message: str) -> None:
        self.bar.close()
        with suppress(OSError):  # after a SIGHUP, the terminal is gone
            print(message, file=sys.stderr)


@contextmanager
def mirror_to_wandb(args: Args, folder: Path, config: dict[str, Any], envs: Any) -> Iterator[None]:
    """Send to Weights & Biases what any SummaryWriter opened in here logs, and the videos."""
    import wandb
    from wandb.integration import tensorboard

    old_videos = set(folder.glob("videos/*.mp4"))
    # With sync_tensorboard=True, W&B links the event file into the folder that it watches, and reads it over and over.
    tensorboard.patch(save=False, root_logdir=str(folder))
    try:
        wandb.init(
            project=args.wandb_project_name,
            entity=args.wandb_entity,
            name=folder.name,
            dir=folder,
            id=config["id"],
            resume="allow",
            config=_as_json(asdict(args)),
        )
        yield
    finally:
        close_envs(envs)  # completes the last video
        tensorboard.unpatch()
        try:
            for video in sorted(set(folder.glob("videos/*.mp4")) - old_videos):
                wandb.log({"videos": wandb.Video(str(video), format="mp4")})
            wandb.finish(exit_code=0 if config["finished"] or config["paused"] else 1)
        except Exception as error:  # its service is a process of its own, and dies of a signal that is sent to a whole job
            with suppress(Exception):
                wandb.teardown()  # or it would fail again at exit
            error.__traceback__ = error.__context__ = None  # W&B keeps the error, and ALE would report a leak
            print(f"warning: W&B may lack this start's last logs ({error!r}); {folder} has them all", file=sys.stderr)


@contextmanager
def catching_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in STOP_SIGNALS:
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                previous = signal.signal(number, lambda received, _: handler(received))
                stack.callback(signal.signal, number, previous)
        yield


class Run:
    """What `train` talks to. It counts the steps, and decides when the folder, the checkpointer and the logger act."""

    def __init__(self, args: Args, last_step: int | None = None) -> None:
        self.args = args
        self.folder = RunFolder(args)
        self.dir = self.folder.path
        self.config = self.folder.config
        self.lock = self.folder.lock
        self.checkpoint = self.dir / "checkpoint.pt"
        self.logger = Logger(self.dir)
        self.global_step = 0
        self.last_step = last_step or args.total_timesteps
        self.stop_step = min(args.stop_at or self.last_step, self.last_step)  # where this start ends
        self.stop_signal = 0
        self.losses: Tensor | None = None  # TD loss and mean Q of the latest batch, and then any values of your own
        self.saved = time.monotonic()  # when the latest checkpoint was written
        self.saved_step = 0  # and at which step
        self.snapshot_step = 0  # snapshots are up to date until this step
        self.envs: Any = None  # these three come with `resume`
        self.parts: dict[str, Any] = {}
        self.checkpointer: Any = None

    def __getattr__(self, name: str) -> Any:
        """The logger's writer, games, bar and so on are the run's too."""
        return getattr(self.logger, name)

    def adopt(self, saved: dict[str, Any]) -> None:
        self.folder.adopt(saved)

    def write_config(self) -> None:
        self.config["global_step"] = self.global_step
        self.config["games"] = len(self.logger.games)  # lets a reader tell that episodes.csv is whole
        self.folder.write_config()

    def track(self) -> AbstractContextManager[None]:
        return mirror_to_wandb(self.args, self.dir, self.config, self.envs)

    def load_model_if_asked(self, network: nn.Module) -> None:
        if self.args.load_model is not None and not self.checkpoint.exists():
            path = Path(self.args.load_model)
            load_weights(network, read_agent(path)["q_network"], path)

    def load(self, obs: np.ndarray) -> None:
        state = self.checkpointer.read()
        self.adopt(state)
        self.checkpointer.restore(state, obs)
        self.losses = copy.deepcopy(state["losses"])  # lets go of the mapped file
        self.global_step = self.saved_step = self.snapshot_step = state["global_step"]

    def save(self) -> None:
        self.check_finite()
        self.logger.flush()
        self.checkpointer.save(self.config | {"global_step": self.global_step, "losses": self.losses})
        self.write_config()
        self.saved = time.monotonic()
        self.saved_step = self.global_step

    @contextmanager
    def resume(self, envs: Any, obs: np.ndarray, **parts: Any) -> Iterator[SummaryWriter]:
        """Restore `envs`, `obs` and `parts` in place from any checkpoint, keep the logs open, and then finish or pause."""
        if taken := parts.keys() & {"games", "losses", "global_step", *Checkpointer.OPTIONAL, *self.config}:
            sys.exit(f"error: a checkpoint has its own {min(taken)!r}; give that part another name")
        self.envs = envs
        self.parts = parts | {"games": self.logger.games}
        advice = f"To continue from the last checkpoint, repeat the command with --run-dir {self.dir}"
        with ExitStack() as stack:
            stack.enter_context(self.lock)
            stack.callback(close_envs, envs)
            self.checkpointer = Checkpointer(self.checkpoint, envs, self.parts)
            self.checkpointer.rehearse()
            if self.checkpoint.exists():
                self.load(obs)
            self.write_config()
            self.folder.keep_script()
            self.folder.announce(self.global_step)
            stack.enter_context(catching_stop_signals(partial(setattr, self, "stop_signal")))
            if self.args.track:
                stack.enter_context(self.track())
            writer = stack.enter_context(self.logger.open(self.global_step, self.args.total_timesteps))
            stack.enter_context(explain_dead_emulator(envs, advice))
            self.saved = time.monotonic()
            yield writer
            if self.stop_step <= self.global_step < self.last_step:
                self.pause()
            else:
                self.finish()

    def log_step(self, infos: dict[str, Any]) -> None:
        """Count a step of every environment, and log the games that ended in it or in the reset after it."""
        for info in (infos.get("final_info", {}), infos):
            if "episode" not in info:
                continue
            q_value = ""
            if self.losses is not None:
                q_value = self.losses.tolist()[1]
            for idx in np.flatnonzero(info["_episode"]).tolist():
                score = float(info["episode"]["r"][idx])
                length = int(info["episode"]["l"][idx])
                self.logger.log_game(Game(self.global_step + idx + 1, score, length, q_value))
        self.global_step += self.args.num_envs
        self.logger.bar.update(self.args.num_envs)

    def log_losses(self) -> None:
        self.logger.log_speed(self.global_step)
        if self.losses is not None:
            td_loss, q_value, *_ = self.losses.tolist()
            if not math.isfinite(td_loss):
                self.check_finite()
            self.logger.writer.add_scalar("losses/td_loss", td_loss, self.global_step)
            self.logger.writer.add_scalar("losses/q_values", q_value, self.global_step)

    def check_finite(self) -> None:
        for tensor in (self.losses, *self.parts["q_network"].parameters()):
            if tensor is not None and not tensor.isfinite().all():
                sys.exit(f"error: the loss or the weights are non-finite at step {self.global_step}; any checkpoint is kept")

    def snapshot_if_due(self) -> None:
        every = self.args.save_every
        if every is not None:
            passed_a_multiple = self.global_step // every > self.snapshot_step // every
            if passed_a_multiple or self.global_step >= self.last_step:
                self.check_finite()
                self.checkpointer.save_snapshot(self.config | {"global_step": self.global_step})
        self.snapshot_step = self.global_step

    def checkpoint_if_due(self) -> None:
        self.snapshot_if_due()
        is_due = time.monotonic() - self.saved >= 60 * self.args.checkpoint_minutes
        if not is_due and not self.stop_signal:
            return
        self.save()
        if self.stop_signal:  # it may have come during the save
            advice = f"To continue, repeat the command with --run-dir {self.dir}"
            self.logger.say(f"Stopped and saved at step {self.global_step}. {advice}")
            sys.exit(128 + self.stop_signal)

    def pause(self) -> None:
        if self.saved_step < self.global_step:
            self.save()
        self.config["paused"] = True
        self.write_config()
        self.logger.bar.close()
        print(f"Paused at step {self.global_step}. To go on, repeat the command with --run-dir {self.dir} and no --stop-at")

    def finish(self) -> None:
        self.check_finite()
        if self.args.save_model:
            weights = {name: value.cpu().contiguous() for name, value in self.parts["q_network"].state_dict().items()}
            write_atomically(self.folder.model, lambda file: torch.save(weights, file))
        self.logger.flush()
        self.config["finished"] = True
        self.write_config()  # the mark of completion comes last, and only then may the checkpoint go
        for leftover in ("checkpoint.pt", "checkpoint.partial"):
            (self.dir / leftover).unlink(missing_ok=True)
        recent = self.logger.recent_returns()
        result = f"mean return {np.mean(recent):.2f} over the last {len(recent)} games" if recent else "no game ended"
        self.logger.bar.close()
        print(f"Finished {self.global_step} steps: {result}")


if __name__ == "__main__":
    try:
        train(tyro.cli(Args, description=__doc__))
    except OSError as error:  # a full disk, most often
        sys.exit(f"error: {error}")
