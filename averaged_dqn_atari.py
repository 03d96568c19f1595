"""Averaged DQN on Atari (Anschel et al. 2017): the target is the mean output of the last K target networks.

Usage: python averaged_dqn_atari.py --env-id BreakoutNoFrameskip-v4 --run-dir runs/breakout
"""

# /// script
# requires-python = ">=3.11,<3.15"
# dependencies = [
#   "ale-py>=0.12,<0.13", "gymnasium>=1.2,<2", "imageio>=2.37", "imageio-ffmpeg>=0.6", "numpy>=2.2", "tqdm>=4.67",
#   "opencv-python-headless>=4.11", "tensorboard>=2.19", "torch>=2.11", "tyro>=0.9.28", "wandb>=0.25", "zstandard>=0.23",
# ]
# ///

import ast
import atexit
import copy
import difflib
import errno
import fcntl
import hashlib
import io
import json
import math
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import time
import traceback
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from functools import partial
from importlib.metadata import distributions, version
from importlib.util import find_spec
from itertools import product, zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # PyTorch's idle threads would spin, and starve a second run
IMPORT_TIME = time.time()

import ale_py
import cv2
import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import torch
import tyro
import zstandard
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

if "__file__" not in globals():
    sys.exit("error: a run needs its script's file. In a notebook, save the cell with %%writefile NAME.py, and run that")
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
    capture_video: bool = False  # record a minute of video in every 100k steps of the first environment
    save_model: bool = True  # keep the final weights, as {exp_name}.cleanrl_model in the run folder
    run_dir: str | None = None  # run folder, else a new one in runs/; repeat a command with the same folder to resume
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

    stop_at: int | None = None  # pause at this step, with a checkpoint; the same command without it resumes
    save_every: int | None = None  # keep the networks in snapshots/ at each multiple of this many steps, and at the end
    load_model: str | None = None  # start a new run from the weights in this model, snapshot or checkpoint
    cuda_graphs: bool = True  # on a GPU, run the policy and the update as CUDA graphs
    buffer_device: Literal["auto", "cuda", "cpu"] = "auto"  # where the buffer's frames live; auto: on the GPU if they fit

    episodic_life: bool = True  # a lost life is terminal for learning; if not, only the end of the episode is
    full_action_space: bool = False  # every action that ALE allows (18 in most games), not just those that the game uses
    accept_code_change: bool = False  # resume a run although its code has been edited, and record that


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
        for tensor in [*self.copies.parameters(), *self.copies.buffers()]:
            tensor.data = torch.stack([tensor.data] * size)  # a ring of copies along a new first axis
        device = next(network.parameters()).device
        self.stored = nn.Buffer(torch.tensor(0, device=device))  # a tensor, so that a CUDA graph sees it grow

    def rings(self) -> dict[str, Tensor]:
        return dict(self.copies.named_parameters()) | dict(self.copies.named_buffers())

    def store(self, network: nn.Module) -> None:
        slot = int(self.stored) % self.size
        for name, tensor in [*network.named_parameters(), *network.named_buffers()]:
            self.rings()[name][slot] = tensor
        self.stored.add_(1)

    def forward(self, frames: Tensor) -> Tensor:
        evaluate = partial(torch.func.functional_call, self.copies, args=frames)
        chunk = 2 if frames.is_cpu else None  # a CPU is faster on activations that fit its cache
        q_values = torch.func.vmap(evaluate, chunk_size=chunk)(self.rings())  # (copies, batch, actions)
        filled = torch.arange(self.size, device=frames.device) < self.stored.clamp(min=1)
        return (q_values * filled[:, None, None]).sum(dim=0) / filled.sum()


def train(args: Args) -> None:
    check_args(args)
    device = choose_device(args)
    rb = ReplayBuffer(args.buffer_size, args.num_envs, device, args.buffer_device)
    check_memory(args, is_on_host=rb.frames.is_cpu)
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
    target_network = copy.deepcopy(q_network).requires_grad_(False).eval()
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
        for buffer, newest in zip(target_network.buffers(), q_network.buffers(), strict=True):
            buffer.copy_(newest)  # such as BatchNorm's statistics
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
                if step > args.learning_starts and rb.count >= 2:  # a transition needs its next frame
                    if step % args.train_frequency == 0:
                        data = rb.sample(args.batch_size, rng)
                        run.losses = update(*data)
                    if step % args.target_network_frequency == 0:
                        update_target()

            # Step and store. An environment that loses a life or ends is reset within the same step.
            obs, rewards, terminations, truncations, infos = envs.step(actions.tolist())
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
    check_shared_flags(args)
    require(args, "batch_size train_frequency target_network_frequency", lambda x: x >= 1, "at least 1")
    require(args, "learning_starts", lambda x: x >= 0, "at least 0")
    require(args, "tau", lambda x: 0 < x <= 1, "above 0 and at most 1")
    require(args, "memory_size", lambda x: x >= 1, "at least 1")
    smallest = max(args.batch_size, 8 * args.num_envs)
    require(args, "buffer_size", lambda x: x >= smallest, f"at least {smallest} (a batch, and 8 steps per environment)")
    if args.total_timesteps <= args.learning_starts:
        print("warning: this run ends before it passes --learning-starts, so it will learn nothing", file=sys.stderr)


def memory_needed(args: Args) -> float:
    """An estimate of the bytes that the run takes at its peak."""
    stored: float = min(args.buffer_size, args.total_timesteps) * FRAME_BYTES
    stored += args.memory_size * 2 * 7.2e6  # each copy of the network, and its activations
    return PROCESS_BYTES + args.num_envs * EMULATOR_BYTES + stored


# =============================================================================================================================
# Support code, the same in every script. The method is all above. To add a wrapper, see make_env.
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
    CHUNK = 10_000  # frames that are saved together

    def __init__(self, size: int, num_envs: int, device: torch.device, place: str = "auto") -> None:
        self.rows = size // num_envs
        self.num_envs = num_envs
        self.device = device
        self.count = 0  # the time of the next step
        if place == "cuda" and device.type != "cuda":
            sys.exit("error: --buffer-device cuda needs a GPU, and this run trains on the CPU")
        if place == "auto" and device.type == "cuda" and size * FRAME_BYTES + GPU_OVERHEAD > torch.cuda.mem_get_info()[0]:
            print("The GPU has no room for the replay buffer, which stays in host memory.")
            place = "cpu"
        with failing_as(f"--buffer-size {size} does not fit in memory. Lower it or, on a GPU, pass --buffer-device cpu"):
            home = "cpu" if place == "cpu" else device
            self.frames = torch.empty((self.rows, num_envs, 84, 84), dtype=torch.uint8, device=home)
        self.steps = np.zeros((self.rows, num_envs), self.STEP)

    def add(self, obs: Tensor, actions: np.ndarray, rewards: np.ndarray, terminated: Any, truncated: Any) -> None:
        """Store the step taken from `obs`. Its next observation arrives with the following step."""
        row = self.count % self.rows
        previous = self.steps[row - 1]
        starts_a_life = previous["terminated"] | previous["truncated"]
        life_start = np.where(starts_a_life, self.count, previous["life_start"])
        self.frames[row].copy_(obs.select(1, -1))
        self.steps[row] = list(zip(actions, rewards, terminated, truncated, life_start, strict=False))  # strict is slow
        self.count += 1

    def oldest(self) -> int:
        return self.count - self.rows + 3 if self.count > self.rows else 0  # in a full ring, three frames must precede it

    def can_draw(self, times: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether the whole window of each step is here."""
        steps = self.steps[times % self.rows, columns]
        is_cut = steps["truncated"] & ~steps["terminated"]  # the frame after a time limit was never stored
        return (self.oldest() <= times) & (times < self.count - 1) & ~is_cut

    def draw(self, batch_size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw times and columns, uniformly among the steps that can be drawn."""
        times = rng.integers(self.oldest(), self.count - 1, batch_size)
        columns = rng.integers(self.num_envs, size=batch_size)
        redraw = ~self.can_draw(times, columns)
        if redraws := int(np.count_nonzero(redraw)):
            times[redraw], columns[redraw] = self.draw(redraws, rng)
        return times, columns

    def gather(self, times: np.ndarray, columns: np.ndarray) -> Batch:
        steps = self.steps[times % self.rows, columns]
        window = times[:, None] + self.WINDOW  # (batch, 5)
        window = np.maximum(window, steps["life_start"][:, None])
        window[:, -1] = np.where(steps["terminated"], times, times + 1)
        positions = window % self.rows * self.num_envs + columns[:, None]  # in the ring, read row by row

        index = to_device(positions.ravel(), self.frames.device)
        frames = self.frames.view(-1, 84, 84).index_select(0, index)
        frames = to_device(frames, self.device).view(-1, 5, 84, 84)
        scalars = np.array([steps["action"], steps["reward"], steps["terminated"]], np.float32)  # one copy to a GPU
        actions, rewards, dones = to_device(scalars, self.device)
        return Batch(frames[:, :4], actions.long(), rewards, frames[:, 1:], dones)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        return self.gather(*self.draw(batch_size, rng))

    def filled_chunks(self) -> tuple[Tensor, ...]:
        return self.frames[: self.count].flatten(0, 1).split(self.CHUNK)

    def state_dict(self) -> dict[str, Any]:
        # torch.save writes the whole storage behind a slice. DLPack gives each chunk a storage of its own, without a copy.
        frames = [torch.from_dlpack(chunk) for chunk in self.filled_chunks()]
        return {"count": self.count, "frames": frames, "steps": torch.from_numpy(self.steps[: self.count].view("u1"))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.steps[: self.count] = state["steps"].numpy().view(self.steps.dtype)
        for chunk in self.filled_chunks():
            saved = state["frames"].pop(0)  # frees each loaded chunk, so that memory never holds the frames twice
            if isinstance(saved, bytes):  # as write_checkpoint compressed it
                stream, saved = zstandard.ZstdDecompressor().stream_reader(saved), torch.empty_like(chunk, device="cpu")
                if stream.readinto(saved.numpy()) != chunk.nbytes or stream.read(1):
                    raise ValueError("a chunk of its frames has the wrong size")
            chunk.copy_(saved)


# ---- CUDA graphs ------------------------------------------------------------------------------------------------------------
def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Send data to the device. The copy joins the GPU's queue, and the array may be changed as soon as this returns."""
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.as_tensor(array)  # the first is faster
    return tensor.to(device, non_blocking=device.type == "cuda")


class Trace(TorchDispatchMode):
    """Lists what a graph would freeze in a call: the operators, their Python values, and the tensors from outside."""

    def __init__(self, inputs: Sequence[Tensor], dry: bool) -> None:
        super().__init__()
        self.dry = dry  # leave every tensor from outside as it is
        self.own = {tensor.untyped_storage().data_ptr() for tensor in inputs}  # and all that the call makes
        self.outside: dict[int, Tensor] = {}  # kept alive, or a new tensor could take the address of an old one
        self.frozen: list[tuple[str, int]] = []  # each with its line in this script
        self.line = 0
        self.obstacle: str | None = None

    def is_own(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self.own

    def describe(self, value: Any) -> str:
        if not isinstance(value, Tensor):
            return repr(value)
        if not value.is_cuda and value.dim() == 0:  # a graph takes it for a Python number
            return repr(value.item())
        if self.is_own(value):
            return f"a tensor of shape {list(value.shape)}"
        self.outside[value.untyped_storage().data_ptr()] = value
        return f"the tensor of shape {list(value.shape)} at {value.data_ptr():#x}"

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        named = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | (kwargs or {})
        lines = (line for frame, line in traceback.walk_stack(sys._getframe(1)) if frame.f_globals is globals())
        self.line = next(lines, self.line)  # autograd's thread has none
        for name in named if operator.namespace != "profiler" else ():
            self.frozen += [(f"{name}={self.describe(x)} in {operator}", self.line) for x in tree_leaves(named[name])]
        if self.dry and (operator._schema.is_mutable or "batch_norm" in str(operator)):
            args, kwargs = tree_map_only(Tensor, lambda x: x if self.is_own(x) else x.clone(), (args, kwargs))
        output = operator(*args, **(kwargs or {}))

        tensors = [x for x in tree_leaves((named, output)) if isinstance(x, Tensor)]
        self.own |= {x.untyped_storage().data_ptr() for x in tensors if x.is_cuda} - self.outside.keys()
        varies = torch.Tag.dynamic_output_shape in operator.tags
        if operator.overloadpacket.__name__ in ("index", "index_put", "index_put_"):  # whose tags do not tell of a mask
            varies = any(index is not None and index.dtype == torch.bool for index in args[1])
        if varies or torch.Tag.data_dependent_output in operator.tags or any(x.dim() and not x.is_cuda for x in tensors):
            self.obstacle = f"{operator} in line {self.line} waits for the host, as .item() and masks do. Keep shapes fixed"
        return output

    def change_since(self, earlier: "Trace") -> str | None:
        for (before, old_line), (now, line) in zip_longest(earlier.frozen, self.frozen, fillvalue=("nothing", 0)):
            if now != before:
                advice = "Keep what changes in a tensor on the GPU, and write it in place"
                return f"line {line or old_line} of {SCRIPT}.py has {now}, where it had {before}. {advice}"
        return None


class Graphed:
    """Run a function of fixed-shape tensors as one CUDA graph, or directly on a CPU.

    The first calls are real ones and serve as the warm-up, so the function takes effect exactly once per call.
    A graph repeats one call, so it is only used while all calls are alike. Each overwrites the previous one's output.
    """

    WARM_UP_CALLS = 3
    VERIFY_EVERY = 9973  # calls. A prime, so that it comes to every phase of a schedule.
    graphs: dict["Graphed", Any] = {}  # which a run clears: the cyclic collector might free one inside a later capture

    def __init__(self, function: Callable[..., Tensor], enabled: bool = True) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.enabled = enabled
        self.calls = 0
        self.trace = Trace([], dry=False)  # of the latest warm-up call
        self.obstacle: str | None = None  # why the function runs directly
        self.stream: Any = None  # its own, so that it shares no library's workspace with another graph
        self.inputs: list[Tensor] = []  # the memory that the graph reads
        self.output = torch.empty(0)  # and writes
        warnings.filterwarnings("ignore", ".*capturable=True")  # an optimiser's advice, with which a capture would fail

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda or not self.enabled or self.obstacle:
            return self.function(*inputs)
        self.calls += 1
        if self.calls <= self.WARM_UP_CALLS:
            output, trace = self.traced_call(inputs, dry=False)
            if self.calls == self.WARM_UP_CALLS:  # the first call is no guide: it makes the optimiser's state
                self.obstacle = trace.obstacle or trace.change_since(self.trace)
            if self.obstacle:
                print(f"{self.name} runs without a CUDA graph, and so more slowly: {self.obstacle}.", file=sys.stderr)
            self.trace = trace
            return output
        if self in self.graphs and self.calls % self.VERIFY_EVERY == 0:
            self.verify()
        for captured, tensor in zip(self.inputs, inputs, strict=True):
            captured.copy_(tensor)
        if self not in self.graphs:
            self.graphs[self] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graphs[self], stream=self.stream):  # records the kernels without running them
                self.output = self.function(*self.inputs)
        self.graphs[self].replay()
        return self.output

    def traced_call(self, inputs: Sequence[Tensor], dry: bool) -> tuple[Tensor, Trace]:
        self.inputs = [tensor.clone() for tensor in inputs]  # laid out alike in every trace, and in the graph
        self.stream = self.stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), Trace(self.inputs, dry) as trace:
            output = self.function(*self.inputs)
        torch.cuda.synchronize()
        return output, trace

    def verify(self) -> None:
        """Exit if a direct call would no longer do what the graph does."""
        with torch.random.fork_rng([tensor.device for tensor in self.inputs[:1] if not tensor.is_cpu]):
            _, trace = self.traced_call(self.inputs, dry=True)
        if change := trace.change_since(self.trace):
            sys.exit(f"error: {self.name} has changed since its CUDA graph was captured: {change}; or pass --no-cuda-graphs")
        del self.graphs[self]  # to be captured again, as that call gave the parameters other .grad tensors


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

REPLAYED = ("atlantis2", "miniature_golf")  # ALE saves only a part of these, so a restore repeats the episode's actions


class AtariProtocol(gym.Wrapper):
    """The usual DQN preprocessing, in one wrapper so that it reads few screens and can be saved.

    A lost life terminates, unless `episodic_life` is off. info["episode"] reports all lives, with the unclipped score.
    """

    def __init__(self, env: gym.Env, sticky: float, episodic_life: bool = True) -> None:
        super().__init__(env)
        if not isinstance(env, ale_py.AtariEnv | gym.wrappers.OrderEnforcing):  # the second is what gym.make returns
            sys.exit(f"error: put {type(env).__name__} after AtariProtocol, which calls the emulator and would bypass it")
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
        self.origin = b""  # in a game that is replayed, the emulator at the episode's start
        self.pressed = bytearray()  # and each frame's action since then

    def play(self, action: int, frames: int = 4) -> tuple[np.ndarray, int, bool]:
        """Hold an action for some frames. Return the maximum of the last two, the reward, and whether a life was lost."""
        lives = self.ale.lives()
        reward = 0
        for frame in range(frames):
            if not self.sticky or self.np_random.random() >= self.sticky:
                self.held = int(action)
            reward += self.ale.act(self.buttons[self.held])  # does nothing once the game is over
            if self.origin:
                self.pressed.append(self.held)
            if frame >= frames - 2:
                self.ale.getScreenGrayscale(self.screens[frame - frames])
        if reward < -self.score_wrap / 2:  # no game takes that much away: its counter rolled over
            reward %= self.score_wrap
        self.score += reward
        before, last = self.screens
        if frames > 1:
            np.maximum(before, last, out=last)
        screen = cv2.resize(last, (84, 84), interpolation=cv2.INTER_AREA)
        return screen, reward, self.episodic_life and 0 < self.ale.lives() < lives

    def report_game_over(self, info: dict[str, Any]) -> dict[str, Any]:
        if self.playing and self.ale.game_over():
            info["episode"] = {"r": float(self.score), "l": self.length}
            self.playing = False
        return info

    def next_life(self, info: dict[str, Any], seed: int | None = None) -> np.ndarray:
        """Step past a lost life, or else start a new episode with 1 to 30 no-ops."""
        if self.playing and seed is None and self.episodic_life:
            screen, _, _ = self.play(0)
            self.report_game_over(info)  # even that one step can end an episode
            if self.playing:
                return screen
        self.env.reset(seed=seed)
        if self.get_wrapper_attr("_game") in REPLAYED:
            self.origin = self.ale.cloneState(include_rng=True).serialize()
            self.pressed.clear()
        self.held = self.score = self.length = 0
        self.playing = True
        for _ in range(self.np_random.integers(1, 31)):
            screen, _, _ = self.play(0, frames=1)
        return screen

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
        emulator = self.origin or self.ale.cloneState(include_rng=True).serialize()
        generator = self.np_random.bit_generator.state
        return emulator, generator, self.stack.tobytes(), self.held, self.score, self.length, *self.pressed

    @snapshot.setter
    def snapshot(self, state: tuple) -> None:
        emulator, self.np_random.bit_generator.state, stack, self.held, self.score, self.length, *pressed = state
        self.stack = np.frombuffer(stack, np.uint8).reshape(4, 84, 84)
        if self.origin:
            self.origin, self.pressed = emulator, bytearray(pressed)
            self.ale.reset_game()
        self.ale.restoreState(ale_py.ALEState(emulator))
        for action in pressed:
            self.ale.act(self.buttons[action])


class VideoRecorder(gym.Wrapper):
    """Record the first minute of every 100,000 steps."""

    def __init__(self, env: gym.Env, folder: Path) -> None:
        super().__init__(env)
        self.prefix = folder / time.strftime("%Y%m%d-%H%M%S")
        self.steps = 0
        self.screens: list[Any] = []

    def step(self, action: int) -> tuple:
        result = self.env.step(action)
        if self.steps % 100_000 < 900:
            self.screens.append(self.render())
        else:
            self.write()
        self.steps += 1
        return result

    def write(self) -> None:
        if self.screens:
            path = f"{self.prefix}-step-{self.steps - len(self.screens)}.mp4"
            with Ignoring(OSError):
                self.prefix.parent.mkdir(parents=True, exist_ok=True)
                imageio.mimwrite(path, self.screens, fps=15, macro_block_size=2)
            self.screens.clear()

    def close(self) -> None:
        self.write()
        super().close()


def make_env(
    env_id: str, seed: int, idx: int, capture_video: bool, run_name: str,  # CleanRL's arguments
    episodic_life: bool = True, full_action_space: bool = False,
) -> Callable[[], gym.Env]:  # fmt: skip
    """Return a function that builds one environment. Videos go to videos/run_name, or to an absolute run_name."""

    def thunk() -> gym.Env:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        game = f"ALE/{ENV_IDS[env_id]}-v5"
        env = gym.make(game, repeat_action_probability=0.0, full_action_space=full_action_space, render_mode="rgb_array")
        env = AtariProtocol(env, sticky=0.25 if env_id.startswith("ALE/") else 0.0, episodic_life=episodic_life)
        # Your own wrappers go here. A checkpoint holds their attributes, and env.np_random.
        if capture_video and idx == 0:
            env = VideoRecorder(env, Path("videos", run_name))
        env.action_space.seed(seed)
        return env

    return thunk


class VectorOfOne(gym.vector.SyncVectorEnv):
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
        envs: Any = VectorOfOne(builders, autoreset_mode="SameStep")
    else:
        # The workers inherit blocked signals, so they outlive a Ctrl-C and can still be checkpointed.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            envs = gym.vector.AsyncVectorEnv(builders, context="fork", autoreset_mode="SameStep")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for worker in envs.processes:
            atexit.register(worker.kill)
    obs, _ = envs.reset(seed=seeds)
    return envs, obs


def close_envs(envs: Any) -> None:
    workers = getattr(envs, "processes", [])
    if not all(worker.is_alive() for worker in workers):  # closing would wait for the dead one
        for worker in workers:
            worker.kill()
        envs.closed = True
    envs.close(timeout=5)


# ---- Checks of the flags and of the machine ---------------------------------------------------------------------------------
FRAME_BYTES = 84 * 84
PROCESS_BYTES = 0.7e9  # Python, PyTorch, the networks and a batch
EMULATOR_BYTES = 0.05e9
GPU_OVERHEAD = 2.5e9  # all but the buffer: CUDA's libraries and workspaces, the graphs, the networks and a merge


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require(args: Args, names: str, is_valid: Callable[[Any], bool], expected: str) -> None:
    for name in names.split():
        value = getattr(args, name)
        if not is_valid(value):
            sys.exit(f"error: {flag(name)} must be {expected}, not {value!r}")


def check_shared_flags(args: Args) -> None:
    if args.env_id not in ENV_IDS:
        typed_game = re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$", "", args.env_id.lower())
        form = "ALE/{}-v5" if args.env_id.upper().startswith("ALE/") else "{}NoFrameskip-v4"
        ids = {game.lower(): form.format(game) for game in GAMES}
        hint = "".join(f" (nearest: {ids[game]})" for game in difflib.get_close_matches(typed_game, ids, n=1, cutoff=0.7))
        forms = "<Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5"
        sys.exit(f"error: --env-id {args.env_id!r} is not accepted{hint}: only Atari games are supported, as {forms}")
    counts = " ".join(field.name for field in fields(args) if field.type in (int, int | None))
    require(args, counts, lambda x: not isinstance(x, float), "an int, written as in 400_000")
    require(args, "exp_name", lambda x: x and "/" not in x, "a name without a slash")
    require(args, "seed", lambda x: 0 <= x < 2**63, "between 0 and 2**63 - 1")
    require(args, "total_timesteps num_envs", lambda x: x >= 1, "at least 1")
    require(args, "stop_at save_every", lambda x: x is None or x >= 1, "at least 1")
    require(args, "learning_rate checkpoint_minutes", lambda x: 0 < x < math.inf, "positive and finite")
    require(args, "gamma start_e end_e exploration_fraction", lambda x: 0 <= x <= 1, "between 0 and 1")
    require(args, "end_e", lambda x: x <= args.start_e, "at most --start-e")


def choose_device(args: Args) -> torch.device:
    """A GPU if there is one. Exit if it does not work, rather than train on the CPU for days."""
    is_wanted = args.cuda and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    is_blind = not torch.version.cuda  # a build for the CPU counts no GPUs
    if not is_wanted or not (torch.cuda.device_count() or is_blind and subprocess.getoutput("nvidia-smi -L")[:3] == "GPU"):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").sum().item()
    except Exception as error:  # the driver, the build and the card each fail in a way of their own
        cause = str(error).partition("\n")[0]
        advice = "A CUDA 12 driver, or a V100 or older card, needs its cu126 build. To train on the CPU, pass --no-cuda."
        sys.exit(f"error: PyTorch {torch.__version__} cannot use this machine's GPU: {cause}\n{advice}")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)  # further threads would only take the emulators' cores
    return torch.device("cuda")


def memory_limit(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The bytes that the machine, the Slurm job, and this process's control groups or their parents allow it."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))  # in MiB; 0 is no limit
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), (per_node or per_cpu) * 2**20]
    for name in re.findall(r"(?m)^\d+:(?:memory)?:/(.*)", groups.read_text() if groups.exists() else ""):
        for group in (Path(name), *Path(name).parents):
            for file in (root / group / "memory.max", root / "memory" / group / "memory.limit_in_bytes"):  # versions 2 and 1
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit)


def check_memory(args: Args, is_on_host: bool = True) -> None:
    """Exit now if the run would outgrow its memory later. A GPU reserves a buffer's frames at once."""
    needed, limit = memory_needed(args) / 1e9, memory_limit() / 1e9
    if is_on_host and needed > limit:
        halves: Any = {name: {name: x // 2 or 1} for name, x in vars(args).items() if type(x) is int and "total" not in name}
        costliest = min(halves, key=lambda name: memory_needed(Args(**vars(args) | halves[name])))
        allowed = f"the machine, container or job allows {limit:.1f} GB"
        sys.exit(f"error: this run needs {needed:.1f} GB of memory, and {allowed}. Lower {flag(costliest)}")


# ---- Saved state and its files ----------------------------------------------------------------------------------------------
# A part is a NumPy generator, anything with a state_dict, or plain data other than a bare number or tuple.
# Plain data is numbers, text, tensors and arrays, and lists, deques, tuples and dicts of plain data.
def pack(value: Any) -> Any:
    """Rewrite plain data in the types that torch.load reads without running code."""
    if isinstance(value, np.ndarray | np.generic):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {"__packed__": "array" if isinstance(value, np.ndarray) else "scalar", "data": file.getvalue()}
    if isinstance(value, deque):
        return {"__packed__": "deque", "data": pack(list(value)), "maxlen": value.maxlen}
    if isinstance(value, dict):
        return {pack(key): pack(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(pack(item) for item in value)
    if value is None or type(value) in (bool, int, float, str, bytes, Tensor):
        return value.detach() if isinstance(value, Tensor) else value
    raise TypeError(f"a {type(value).__name__} is not plain data. Keep its state in numbers or arrays, or behind a state_dict")


def unpack(value: Any, device: torch.device | str = "cpu") -> Any:
    match value:
        case {"__packed__": "array" | "scalar" as kind, "data": data}:
            return np.load(io.BytesIO(data))[... if kind == "array" else ()]
        case {"__packed__": "deque", "data": data, "maxlen": maxlen}:
            return deque(unpack(data, device), maxlen)
        case dict():
            return {key: unpack(item, device) for key, item in value.items()}
        case list() | tuple():
            return type(value)(unpack(item, device) for item in value)
    return value.to(device) if isinstance(value, Tensor) else value


def overwrite(old: Any, new: Any, used: set[int]) -> Any:
    """Put `new` into `old` where that can be done, at any depth, so that whatever refers to `old` or its items sees it."""
    if id(old) in used:  # it stands in several places, as in [zeros] * 10, and these may have parted since
        return new
    used.add(id(old))
    if isinstance(old, Tensor | np.ndarray) and (old.shape, old.dtype) == (np.shape(new), getattr(new, "dtype", None)):
        old[...] = new
    elif isinstance(old, list | deque) and isinstance(new, list | deque):
        items = [overwrite(old[index], item, used) if index < len(old) else item for index, item in enumerate(new)]
        old.clear()
        old.extend(items)
    elif isinstance(old, dict) and isinstance(new, dict):
        entries = {key: overwrite(old.get(key), item, used) for key, item in new.items()}
        old.clear()
        old.update(entries)
    else:
        return new
    return old


def get_state(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return pack(part.bit_generator.state)
    return part.state_dict() if hasattr(part, "state_dict") else pack(part.data if isinstance(part, Tensor) else part)


@torch.no_grad()
def set_state(part: Any, state: Any, device: torch.device | str = "cpu") -> Any:
    """Restore `part` in place and return it. What cannot change in place, such as a number, is returned anew."""
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = unpack(state)
    elif isinstance(part, torch.optim.Optimizer):  # keep its settings, which depend on the device, but for the rate
        groups = part.param_groups
        part.load_state_dict(part.state_dict() | {"state": state["state"]})
        part.param_groups = groups  # loading puts copies in their place, which a write to a rate's tensor would miss
        for group, saved_group in zip(groups, state["param_groups"], strict=True):
            group["lr"] = set_state(group["lr"], saved_group["lr"], device)
        for parameter, moments in part.state.items():  # fused Adam takes them to be laid out as the parameter is
            for name, moment in moments.items():
                if parameter.dim() > 1 and np.shape(moment) == parameter.shape:
                    moments[name] = torch.empty_like(parameter).copy_(moment)
    elif hasattr(part, "state_dict"):
        part.load_state_dict(state)
    else:
        return overwrite(part, unpack(state, device), used=set())
    return part


class GlobalGenerators:
    """The generators that an edit draws from without naming one, as in dropout or np.random.rand()."""

    def state_dict(self) -> dict[str, Any]:
        state = {"python": random.getstate(), "numpy": pack(np.random.get_state()), "torch": torch.get_rng_state()}
        return state | ({"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(unpack(state["numpy"]))
        torch.set_rng_state(state["torch"])
        if "cuda" in state and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(state["cuda"])


class Resumable(gym.ObservationWrapper):
    """The outermost wrapper. It saves the attributes of those between it and AtariProtocol, and what they last showed."""

    UNSAVED = {"env", "_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs"}

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.latest_obs: Any = None
        self.layers: list[gym.Wrapper] = []
        while isinstance(env, gym.Wrapper) and not isinstance(env, AtariProtocol):
            if not isinstance(env, VideoRecorder):  # which may come or go when a run resumes
                self.layers.append(env)
            env = env.env
        self.names = [type(layer).__name__ for layer in self.layers]
        _ = self.saved_wrappers  # a refusal comes from the main process, which builds the first environment

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.latest_obs = observation
        return observation

    @property
    def saved_wrappers(self) -> bytes:
        """As bytes, so that no tensor has to cross from a worker's process."""
        layers: list[dict[str, Any]] = [{} for _ in self.layers]
        for layer, saved in zip(self.layers, layers, strict=True):
            for name in vars(layer).keys() - self.UNSAVED:
                with failing_as(f"a checkpoint cannot hold the attribute {name!r} of the wrapper {type(layer).__name__}"):
                    saved[name] = get_state(getattr(layer, name))
        generators = {"action_space": get_state(self.action_space.np_random), "generators": get_state(GlobalGenerators())}
        return to_bytes({"names": self.names, "layers": layers, "obs": pack(self.latest_obs), **generators})

    @saved_wrappers.setter
    def saved_wrappers(self, data: bytes) -> None:
        state = torch.load(io.BytesIO(data), "cpu", weights_only=True)
        if self.names != state["names"]:
            raise ValueError(f"the run was started with the wrappers {state['names']}, and now has {self.names}")
        for layer, saved in zip(self.layers, state["layers"], strict=True):
            for name in saved.keys() - self.UNSAVED:
                old = getattr(layer, name, None)
                is_data = isinstance(old, np.ndarray | list | deque | dict)  # replaced, as others may hold an observation too
                setattr(layer, name, set_state(None if is_data else old, saved[name]))
        set_state(self.action_space.np_random, state["action_space"])
        set_state(GlobalGenerators(), state["generators"])
        self.latest_obs = unpack(state["obs"])


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Exit with one line, as a damaged file or a user's part can fail in any way."""
    try:
        yield
    except (EOFError, ConnectionError):  # a dead emulator, which Run names
        raise
    except Exception as error:
        cause = "it holds more than tensors and plain Python values" if "Weights only" in str(error) else error
        sys.exit(f"error: {message}: {cause}")


def to_bytes(state: Any) -> bytes:
    file = io.BytesIO()
    torch.save(state, file)
    torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=True)  # fails now if it would fail later
    return file.getvalue()


class Ignoring(suppress, ContextDecorator):
    """Around output that only informs, such as a log, whose loss must not end a run."""


def write_checkpoint(state: dict[str, Any], chunks: list[Tensor], file: io.BufferedRandom) -> None:
    """The frames follow the rest in the same archive, a chunk at a time, so that memory never holds a second copy."""
    torch.save(state, file)
    with zipfile.ZipFile(file, "a") as archive:
        for index, chunk in enumerate(chunks):
            archive.writestr(f"archive/frames/{index}", zstandard.compress(chunk.cpu().numpy().data, level=1))


def read_saved(path: Path, mmap: bool = True) -> dict[str, Any]:
    """Read config.json, a checkpoint, a snapshot or a model, without running any code from it."""
    with failing_as(f"{path} is damaged or not from these scripts, and was left as it is"):
        if path.suffix == ".json":
            saved = json.loads(path.read_text())
        else:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch.load skips the checksums
                    raise ValueError("wrong checksum")
                saved = torch.load(path, "cpu", weights_only=True, mmap=mmap)
                if chunks := [archive.read(name) for name in archive.namelist() if name.startswith("archive/frames/")]:
                    saved["rb"]["frames"] = chunks
        if saved.get("format_version", 1) > FORMAT_VERSION:
            sys.exit(f"error: {path} has format {saved['format_version']}, newer than this script's {FORMAT_VERSION}")
    return saved


# ---- The code and its version -----------------------------------------------------------------------------------------------
def own_folders(name: str) -> Iterator[Path]:
    """Where Python finds a top-level module, unless that is part of Python or of an installed package."""
    spec = None if name in ("__main__", "mmdqn_tools") else find_spec(name)
    places = spec and (spec.submodule_search_locations or spec.has_location and [str(spec.origin)])
    for folder in (Path(place).parent for place in places or []):
        is_editable = folder.resolve() != Path(__file__).resolve().parent and any(distributions(name=name))
        if not (is_editable or folder == Path(os.__file__).parent or any(folder.glob("*.dist-info"))):
            yield folder


def find_code(file: str, found: dict[str, Path]) -> dict[str, Path]:
    """Add to `found` the user's modules that its `file` imports, and theirs, each under its path as a module."""
    for node in ast.walk(ast.parse(found[file].read_bytes(), file)):
        package = [*file.split("/")[: -node.level], node.module or ""] if isinstance(node, ast.ImportFrom) else []
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            name = Path(*".".join([*package, alias.name]).split("."))
            candidates = [f"{stem}{end}" for stem in (name, *name.parents[:-1]) for end in (".py", "/__init__.py")]
            for folder, module in product(own_folders(name.parts[0]), candidates):
                if module not in found and (folder / module).is_file():
                    found[module] = folder / module
                    find_code(module, found)
    return found


def outline(node: Any) -> Any:
    """A syntax tree without its docstrings and its seals. Unlike ast.dump, it is the same in every version of Python."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.Pass() | ast.Assign([ast.Name("SEALS")]):
            return []
        case ast.JoinedStr(values):  # Python 3.12 leaves empty strings in some f-strings
            return "f", [part for part in outline(values) if part != ("Constant", {"value": ""})]
        case ast.AST():
            parts = {name: outline(value) for name, value in ast.iter_fields(node)}
            return type(node).__name__, {name: part for name, part in parts.items() if part not in (None, [])}
        case list():
            return [item for item in map(outline, node) if item != []]
    return node


# The code is read now, as its files may be edited while it trains.
CODE_PATHS = find_code(f"{SCRIPT}.py", {f"{SCRIPT}.py": Path(__file__)})
CODE = {name: path.read_bytes() for name, path in CODE_PATHS.items()}
MODULES = sorted(list(CODE)[1:])
IS_STALE = compile(CODE[f"{SCRIPT}.py"], __file__, "exec", dont_inherit=True) != sys._getframe().f_code
if IS_STALE or any(IMPORT_TIME < CODE_PATHS[name].stat().st_ctime < time.time() for name in MODULES):
    sys.exit(f"error: {SCRIPT}.py or a module of yours was edited while Python loaded it. Repeat the command")

SOURCE = CODE[f"{SCRIPT}.py"] + b"".join(f"\0{name}\0".encode() + CODE[name] for name in MODULES)
SCRIPT_HASH = hashlib.sha256(SOURCE).hexdigest()[:12]  # which files these are
OUTLINES = ascii([(name, outline(ast.parse(CODE[name]))) for name in sorted(CODE)])
CODE_VERSION = hashlib.sha256(OUTLINES.encode()).hexdigest()[:12]  # what they mean

# A script with its version among the seals is unedited, and resumes the runs of every release with its training version.
TRAINING_VERSION = 1  # rises when results change
SEALS = "26e87dc71804 f2c81e5491d7 bc918cda4f04 288b4d8a32e9 868c9829f758"  # written by `make seal`
RELEASED = """3e419fc6d1ac 3218fb8cfd69 25560ad1e754 b48bd5426d0b 568d5c41b105 c0c64ac4b8d3 f57321b425f2 84dcb8afae6e
    cc9906b332b0 622d35c6536c f9afb8958bc1 c1f1c539fcb8 37b57483f3af fa0b610f3e2b b7caf8f75fd4 4e21ea48208a cba3a8cdde46
    502aac5a31c6 7c9037b917f3 4da38376a0e7""".split()  # frozen: these had training version 1, but did not record it


# ---- The run: its folder, checkpoint and logs -------------------------------------------------------------------------------
FORMAT_VERSION = 3  # of the run folder and the checkpoint
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
SETUP = ("device", "threads", "versions", "script_hash", "code_version", "training_version")  # what trains, besides flags

# These may change when a run resumes. All other flags define the run.
FREE_FLAGS = {"exp_name", "cuda", "track", "wandb_project_name", "wandb_entity", "capture_video", "save_model", "run_dir"}
FREE_FLAGS |= {"checkpoint_minutes", "stop_at", "save_every", "cuda_graphs", "buffer_device", "accept_code_change"}


class Run:
    """What `train` talks to. It keeps the run's folder, counts the steps, and writes the logs and the checkpoints."""

    def __init__(self, args: Args, last_step: int | None = None) -> None:
        name = f"{args.env_id.replace('/', '_')}__{args.exp_name}__{args.seed}__{time.time_ns() // 1000}"
        self.args = args
        self.dir = Path(args.run_dir or f"runs/{name}")
        self.checkpoint = self.dir / "checkpoint.pt"
        self.model = self.dir / f"{args.exp_name}.cleanrl_model"
        self.owner = f"{os.uname().nodename} {os.getpid()} {os.urandom(16).hex()}"
        self.config: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "script": SCRIPT,
            "args": json.loads(json.dumps(asdict(args), default=str)),  # a tuple becomes a list, and a Path text
            "versions": {package: version(package) for package in ("torch", "gymnasium", "ale-py", "numpy")},
            "device": f"cuda ({torch.cuda.get_device_name()})" if args.cuda and torch.cuda.is_available() else "cpu",
            "threads": torch.get_num_threads(),
            "script_hash": SCRIPT_HASH,
            "code_version": CODE_VERSION,
            "training_version": TRAINING_VERSION if CODE_VERSION in SEALS else None,
            "earlier_setups": [],
            "seconds": 0.0,  # of training before this process; `record` adds its own
            "id": os.urandom(16).hex(),
            "finished": False,
            "paused": False,
        }
        self.global_step = 0
        self.last_step = last_step or args.total_timesteps
        self.stop_step = min(args.stop_at or self.last_step, self.last_step)  # where this process ends
        self.stop_signal = 0
        self.losses: Tensor | None = None  # TD loss and mean Q of the latest batch, and then any values of your own
        self.games: list[tuple] = []  # the rows of episodes.csv
        self.start_time = self.checkpoint_time = self.progress_time = time.monotonic()
        self.start_step = self.checkpoint_step = self.progress_step = self.snapshot_step = 0
        self.stale_logs: list[Path] = []  # of an attempt that died before its first checkpoint
        self.parts: dict[str, Any] = {}  # this and the next three come with `resume`
        self.envs: Any = None
        self.writer: Any = None
        self.bar: Any = None

        self.check_folder()  # before the lock, whose file would be left in somebody else's folder
        with failing_as(f"cannot use --run-dir {self.dir}"):
            self.dir.mkdir(parents=True, exist_ok=True)
            self.lock = open(self.dir / ".lock", "ab")
        try:
            fcntl.lockf(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # ends with the process, however that dies
        except OSError as error:  # on a file system without locks, `write` keeps two processes apart
            if isinstance(error, BlockingIOError | PermissionError):
                sys.exit(f"error: cannot use --run-dir {self.dir}: another process is training in it")
        self.check_folder()  # and again, now that nobody can change it

    def check_folder(self) -> None:
        """Exit unless the folder holds this run, or nothing that a new run would write over or inherit."""
        at_risk = [self.model, *self.dir.glob("snapshots/*")]
        if path := next(filter(Path.exists, (self.dir / "config.json", self.checkpoint)), None):
            saved = read_saved(path)
            self.check_flags(saved, path)
            if saved["finished"]:
                self.check_code(saved)
            if saved["finished"] or self.checkpoint.exists():
                return
            if saved.get("global_step"):
                advice = "Put that back or, to start over, delete the folder or use another --run-dir."
                sys.exit(f"error: {self.dir} reached step {saved['global_step']}, but its checkpoint.pt is gone. {advice}")
            self.stale_logs = list(self.dir.glob(f"*tfevents*.{saved['id']}"))
        else:
            at_risk += [self.dir / "episodes.csv", self.dir / "progress.json", *self.dir.glob("*tfevents*")]
        for path in filter(Path.exists, at_risk):
            sys.exit(f"error: cannot use --run-dir {self.dir}: it holds no run to resume, but it holds {path}")

    def check_flags(self, saved: dict[str, Any], path: Path) -> None:
        with failing_as(f"{path} is damaged or not from these scripts, as it lacks a key"):
            script, flags, _, self.config["finished"] = (saved[key] for key in ("script", "args", "id", "finished"))
        if script != SCRIPT:
            sys.exit(f"error: {self.dir} holds a run of {script}, not of {SCRIPT}")
        old, new = json.loads(json.dumps(asdict(Args()) | flags, default=str)), self.config["args"]
        if changed := [name for name in new if name not in FREE_FLAGS and new[name] != old[name]]:
            changes = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
            sys.exit(f"error: the run in {self.dir} was started with {changes}. Restore that, or use another --run-dir.")

    def check_code(self, saved: dict[str, Any]) -> None:
        trained_by = 1 if saved.get("script_hash") in (None, *RELEASED) else saved.get("training_version")
        trains_alike = CODE_VERSION in SEALS and trained_by == TRAINING_VERSION
        if trains_alike or saved.get("code_version") == CODE_VERSION or self.args.accept_code_change:
            return
        lines = [f"error: the code has changed since it trained the run in {self.dir}."]
        if (own := self.dir / "code" / str(saved.get("script_hash"))).exists():
            words = sys.argv[1:] if __name__ == "__main__" else ["FLAGS"]
            lines[0] += " These resume it with its own code, and show the change:"
            lines += ["  " + shlex.join(["python", str(own / f"{SCRIPT}.py"), *words])]
            lines += ["  " + shlex.join(["diff", str(own / name), str(path)]) for name, path in CODE_PATHS.items()]
        sys.exit("\n".join([*lines, "To train the new code, use another --run-dir, or add --accept-code-change."]))

    def load_model_if_asked(self, network: nn.Module) -> None:
        if self.args.load_model is not None and not self.checkpoint.exists():
            saved = read_saved(Path(self.args.load_model))
            with failing_as(f"the weights in {self.args.load_model} do not fit this network and game"):
                network.load_state_dict(saved.get("q_network", saved))  # a model is the weights alone

    def write_once(self, path: Path, content: bytes | Callable, mode: int = 0o666) -> None:
        """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
        unfinished = self.dir / f"{os.urandom(16).hex()}.partial"
        try:
            with open(unfinished, "w+b", opener=partial(os.open, mode=mode)) as file:
                file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                try:
                    os.fsync(file.fileno())
                except OSError as error:
                    if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some file systems have no fsync
                        raise
            if path.name != ".owner" and (self.dir / ".owner").read_text() != self.owner:
                sys.exit(f"error: another process has taken over {self.dir}, so this one stops")
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def write(self, path: Path, content: bytes | Callable, mode: int = 0o666) -> None:
        for seconds in (0, 1, 2, 4, 8):  # an error of a network disk often passes
            time.sleep(seconds)
            try:
                return self.write_once(path, content, mode)
            except (OSError, RuntimeError) as error:  # torch.save hides the OSError behind a RuntimeError
                cause = error if isinstance(error, OSError) else error.__context__ or error
        sys.exit(f"error: cannot write {path}: {cause}. Any earlier copy is intact.")

    def record(self) -> dict[str, Any]:
        """The config as of this step. Its count of episodes tells a reader whether episodes.csv is whole."""
        earlier = self.config["seconds"]  # unknown for a run from before format 3
        seconds = None if earlier is None else round(earlier + time.monotonic() - self.start_time, 1)
        return self.config | {"global_step": self.global_step, "games": len(self.games), "seconds": seconds}

    def write_config(self) -> None:
        self.write(self.dir / "config.json", json.dumps(self.record(), indent=2).encode())

    def write_episodes(self) -> None:
        rows = [("global_step", "episodic_return", "episodic_length", "q_value"), *self.games]
        self.write(self.dir / "episodes.csv", "".join(",".join(map(str, row)) + "\n" for row in rows).encode())

    def write_progress(self, running: bool, error: str | None = None) -> float:
        """Return the steps per second since the previous call."""
        speed = (self.global_step - self.progress_step) / (time.monotonic() - self.progress_time)
        self.progress_time, self.progress_step = time.monotonic(), self.global_step
        progress = dict(running=running, time=time.time(), global_step=self.global_step, last_step=self.last_step, error=error)
        with Ignoring(OSError):
            self.write_once(self.dir / "progress.json", json.dumps(progress | {"steps_per_second": speed or None}).encode())
        return speed

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds. The first call comes before training, so that a fault shows then and not in an hour."""
        if self.envs is not self.envs.unwrapped:
            sys.exit(f"error: a checkpoint cannot hold {type(self.envs).__name__}; wrap the single environment, in make_env")
        state = self.record() | {"losses": self.losses, "games": self.games}
        with failing_as("a checkpoint cannot hold the environment"):
            state |= {"envs": self.envs.get_attr("snapshot"), "wrappers": self.envs.get_attr("saved_wrappers")}
        for name, part in self.parts.items():
            with failing_as(f"a checkpoint cannot hold the part {name!r}"):
                if name in state:
                    raise ValueError("it has one of its own by that name. Give yours another")
                if part is None or isinstance(part, int | float | str | bytes | tuple | np.generic):
                    raise TypeError(f"a bare {type(part).__name__} cannot be restored in place. Keep it in a list or a dict")
                state[name] = get_state(part)
                if not self.writer:  # the buffer is still empty
                    to_bytes(state[name])
        return state

    def load_checkpoint(self, obs: np.ndarray) -> None:
        device = next(self.parts["q_network"].parameters()).device
        state = read_saved(self.checkpoint, mmap=device.type == "cuda")
        self.check_flags(state, self.checkpoint)
        self.check_code(state)
        if (needed := state["versions"]["ale-py"]) != version("ale-py"):
            sys.exit(f"error: {self.checkpoint} needs ale-py=={needed}, as saved emulators differ between versions")
        self.config |= {"id": state["id"], "seconds": state.get("seconds"), "earlier_setups": state.get("earlier_setups", [])}
        if any(state.get(key) != self.config[key] for key in SETUP):
            self.config["earlier_setups"].append({key: state.get(key) for key in SETUP} | {"until_step": state["global_step"]})

        with failing_as(f"{self.checkpoint} cannot restore the environment"):
            self.envs.set_attr("snapshot", state["envs"])
            if "wrappers" in state:  # format 1 may lack these, and the global generators
                self.envs.set_attr("saved_wrappers", state["wrappers"])
            obs[:] = self.envs.get_attr("latest_obs" if "wrappers" in state else "stack")
        state.setdefault("global_generators", get_state(GlobalGenerators()))
        for name, part in self.parts.items():
            with failing_as(f"{self.checkpoint} cannot restore the part {name!r}"):
                if name not in state or set_state(part, state[name], device) is not part:
                    raise ValueError("it is new, or its type or shape has changed")
        self.losses = copy.deepcopy(state["losses"])  # lets go of the mapped file
        self.games, self.global_step = state["games"], state["global_step"]
        self.start_step = self.checkpoint_step = self.progress_step = self.snapshot_step = self.global_step

    @contextmanager
    def resume(self, envs: Any, obs: np.ndarray, **parts: Any) -> Iterator[SummaryWriter]:
        """Restore `envs`, `obs` and `parts` in place from any checkpoint, keep the logs open, and then finish or pause."""
        self.envs = envs
        self.parts = parts | {"global_generators": GlobalGenerators()}
        with self.lock, ExitStack() as stack:
            stack.callback(close_envs, envs)
            stack.callback(Graphed.graphs.clear)
            self.state()
            if self.checkpoint.exists():
                self.load_checkpoint(obs)
            self.check_training()
            for number in STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    previous = signal.signal(number, lambda received, _: setattr(self, "stop_signal", received))
                    stack.callback(signal.signal, number, previous)
            self.take_folder()
            stack.push(self.record_the_end)
            self.open_logs(stack)
            yield self.writer
            is_paused = self.stop_step <= self.global_step < self.last_step
            self.bar.write(self.pause() if is_paused else self.finish())

    def take_folder(self) -> None:
        self.write(self.dir / ".owner", self.owner.encode())
        for leftover in (*self.stale_logs, *self.dir.glob("[0-9a-f]" * 32 + ".partial")):
            leftover.unlink(missing_ok=True)
        for name, source in CODE.items():  # the tools load this copy, and it can resume the run
            self.write(self.dir / "code" / SCRIPT_HASH / name, source, CODE_PATHS[name].stat().st_mode & 0o666)
        self.write_config()
        self.write_progress(running=True)
        setup = f"device {self.config['device']}, threads {self.config['threads']}, script {SCRIPT_HASH}"
        print(f"Training {SCRIPT} on {self.args.env_id} from step {self.global_step} in {self.dir}: {setup}", flush=True)

    def record_the_end(self, _kind: Any, error: BaseException | None, _traceback: Any) -> None:
        cause = str(error).removeprefix("error: ") if isinstance(error, SystemExit) else repr(error)
        if isinstance(error, EOFError | ConnectionError) and self.args.num_envs > 1:  # by its broken pipe
            cause = f"an emulator's process died, most often for want of memory. Repeat with --run-dir {self.dir}"
        has_failed = error and not isinstance(getattr(error, "code", None), int)  # a signal's exit has a number
        with suppress(SystemExit):  # the folder may be another process's
            self.write_progress(running=False, error=cause.split("\n")[0] if has_failed else None)
        if isinstance(error, EOFError | OSError):  # of the machine, such as a full disk
            sys.exit(f"error: {cause}")

    def open_logs(self, stack: ExitStack) -> None:
        """Go on from this step, and drop whatever a killed process logged after it."""
        suffix = stack.enter_context(mirror_to_wandb(self)) if self.args.track else ""
        purge_step = self.global_step + 1 if self.global_step else 0
        writer: Any = SummaryWriter(self.dir, purge_step=purge_step, filename_suffix=f"{suffix}.{self.config['id']}")
        self.writer = stack.enter_context(writer)
        events = writer.file_writer.event_writer._general_file_writer
        events.write = Ignoring(OSError)(events.write)  # one error would end TensorBoard's thread, and then the run
        cells = {name: re.sub(r"[|<&*`(\\\n]", lambda c: f"&#{ord(c[0])};", str(x)) for name, x in vars(self.args).items()}
        table = ["|param|value|", "|-|-|", *(f"|{name}|{cell}|" for name, cell in cells.items())]
        writer.add_text("hyperparameters", "\n".join(table), self.global_step)
        self.write_episodes()
        self.bar = stack.enter_context(tqdm(initial=self.global_step, total=self.last_step, disable=None, leave=False))
        self.start_time = self.checkpoint_time = self.progress_time = time.monotonic()

    def recent_return(self) -> str:
        scores = [score for _, score, _, _ in self.games[-20:]]
        return f"mean return {np.mean(scores):.2f} over the last {len(scores)} episodes" if scores else "no episode has ended"

    def log_step(self, infos: dict[str, Any]) -> None:
        """Count a step of every environment, and log the episodes that ended in it or in the reset after it."""
        for info in (infos.get("final_info", {}), infos):
            for idx in np.flatnonzero(info["_episode"]).tolist() if "episode" in info else []:
                step = self.global_step + idx + 1
                score, length = float(info["episode"]["r"][idx]), int(info["episode"]["l"][idx])
                self.games.append((step, score, length, "" if self.losses is None else self.losses[1].item()))
                with Ignoring(OSError), open(self.dir / "episodes.csv", "a") as file:  # the checkpoint has the row too
                    if (self.dir / ".owner").read_text() == self.owner:
                        print(*self.games[-1], sep=",", file=file)
                self.writer.add_scalar("charts/episodic_return", score, step)
                self.writer.add_scalar("charts/episodic_length", length, step)
                self.bar.set_postfix_str(self.recent_return(), refresh=False)
        self.global_step += self.args.num_envs
        self.bar.update(self.args.num_envs)

    def log_losses(self) -> None:
        speed = (self.global_step - self.start_step) / (time.monotonic() - self.start_time)
        self.writer.add_scalar("charts/SPS", speed, self.global_step)
        if self.losses is not None:
            td_loss, q_value, *_ = self.losses.tolist()
            if not math.isfinite(td_loss):
                self.check_training()
            self.writer.add_scalar("losses/td_loss", td_loss, self.global_step)
            self.writer.add_scalar("losses/q_values", q_value, self.global_step)
        if time.monotonic() - self.progress_time >= 60:
            speed = self.write_progress(running=True)
            left = tqdm.format_interval((self.last_step - self.global_step) / speed)
            if self.bar.disable:  # the output goes to a file or a pipe
                with Ignoring(OSError):
                    print(f"step {self.global_step:,}: {speed:.0f} steps/s, {self.recent_return()}, {left} left", flush=True)

    def check_training(self) -> None:
        """Exit rather than save what has diverged, or has come from a graph that is out of date."""
        for tensor in (self.losses, *self.parts["q_network"].parameters()):
            if tensor is not None and not tensor.isfinite().all():
                sys.exit(f"error: the loss or the weights are non-finite at step {self.global_step}; any checkpoint is kept")
        for graphed in list(Graphed.graphs):
            graphed.verify()

    def save_snapshot(self) -> None:
        """The networks and any lists of copies of their weights, without what only training needs."""
        self.check_training()
        names = self.parts["q_network"].state_dict().keys()
        state = self.record()
        for name, part in self.parts.items():
            are_copies = isinstance(part, list | deque) and all(isinstance(x, dict) and x.keys() <= names for x in part)
            if isinstance(part, nn.Module) or are_copies:
                state.setdefault(name, get_state(part))
        self.write(self.dir / "snapshots" / f"step_{self.global_step:09d}.pt", partial(torch.save, state))

    def save_checkpoint(self) -> None:
        self.check_training()
        self.writer.flush()
        state = self.state()
        chunks = state["rb"].pop("frames", []) if hasattr(self.parts.get("rb"), "filled_chunks") else []
        self.write(self.checkpoint, partial(write_checkpoint, state, chunks))
        self.write_config()
        self.checkpoint_time, self.checkpoint_step = time.monotonic(), self.global_step

    def checkpoint_if_due(self) -> None:
        is_due = time.monotonic() - self.checkpoint_time >= 60 * self.args.checkpoint_minutes
        every = self.args.save_every
        if every and (self.global_step // every > self.snapshot_step // every or self.global_step >= self.last_step):
            self.save_snapshot()
            is_due |= not self.checkpoint_step  # a run cannot start over beside its snapshots
        self.snapshot_step = self.global_step
        if is_due or self.stop_signal:
            self.save_checkpoint()
            if self.stop_signal:  # it may have come during the save
                advice = f"To resume, repeat the command with --run-dir {self.dir}"
                with Ignoring(OSError):  # after a SIGHUP, the terminal is gone
                    self.bar.write(f"Stopped and saved at step {self.global_step}. {advice}", file=sys.stderr)
                sys.exit(128 + self.stop_signal)

    def pause(self) -> str:
        if self.checkpoint_step < self.global_step:
            self.save_checkpoint()
        self.config["paused"] = True
        self.write_config()
        return f"Paused at step {self.global_step}. To resume, repeat the command with --run-dir {self.dir} and no --stop-at"

    def save_model(self) -> None:
        """A plain state_dict. Its metadata, which load_state_dict ignores, has no paths, as people share models."""
        weights = self.parts["q_network"].state_dict()
        weights.update({name: value.cpu().contiguous() for name, value in weights.items()})
        record = {key: self.config[key] for key in ("format_version", "id", "script", *SETUP)}
        flags = {name: x for name, x in self.config["args"].items() if name not in ("run_dir", "load_model", "wandb_entity")}
        record["args"] = {name: x for name, x in flags.items() if not re.search(r"(^|[\s'=:,])[/~]", str(x))}
        with suppress(Exception), torch.no_grad():  # lets the tools test their network, if it is of a kind that they play
            network = copy.deepcopy(self.parts["q_network"]).eval()
            noise = self.envs.single_observation_space.sample()
            observations = torch.tensor(np.stack([self.envs.get_attr("latest_obs")[0], noise]))
            q_values = [network(observations.to(next(network.parameters()).device)) for _ in range(8)]  # it may draw noise
            total = sum(value.double().sum().item() for value in weights.values())  # tells if a user has edited them
            record["probe"] = {"observations": observations, "q_values": torch.stack(q_values).cpu(), "total": total}
        weights._metadata["__run__"] = record
        self.write(self.model, partial(torch.save, weights))

    def finish(self) -> str:
        self.check_training()
        if self.args.save_model:
            self.save_model()
        self.writer.flush()
        self.write_episodes()
        self.config["finished"] = True
        self.write_config()  # the mark of completion comes last, and only then may the checkpoint go
        self.checkpoint.unlink(missing_ok=True)
        return f"Finished {self.global_step} steps: {self.recent_return()}"


@contextmanager
def mirror_to_wandb(run: Run) -> Iterator[str]:
    """Send Weights & Biases the videos, and what a SummaryWriter logs if its file's name ends in what this yields."""
    import wandb

    old_videos = set(run.dir.glob("videos/*.mp4"))
    # With sync_tensorboard=True, W&B links the event file into the folder that it watches, and reads it over and over.
    wandb.tensorboard.patch(save=False, root_logdir=str(run.dir))  # type: ignore[attr-defined]
    try:
        place: dict = dict(project=run.args.wandb_project_name, entity=run.args.wandb_entity, name=run.dir.name, dir=run.dir)
        host = wandb.init(**place, id=run.config["id"], resume="allow", config=run.config["args"]).settings.host
        yield f".tfevents.{int(time.time())}.{host}"  # W&B looks for this in the name, and WANDB_HOST changes its host
    finally:
        close_envs(run.envs)  # completes the last video
        wandb.tensorboard.unpatch()  # type: ignore[attr-defined]
        try:
            for video in sorted(set(run.dir.glob("videos/*.mp4")) - old_videos):
                wandb.log({"videos": wandb.Video(str(video), format="mp4")})
            wandb.finish(exit_code=0 if run.config["finished"] or run.config["paused"] else 1)
        except Exception as error:  # its service is a process of its own, and dies of a signal that is sent to a whole job
            with suppress(Exception):
                wandb.teardown()  # or it would fail again at exit
            error.__traceback__ = error.__context__ = None  # W&B keeps the error, and ALE would report a leak
            print(f"warning: W&B may lack the last logs ({error!r}); {run.dir} has them all", file=sys.stderr)


if __name__ == "__main__":
    train(tyro.cli(Args, description=__doc__))
