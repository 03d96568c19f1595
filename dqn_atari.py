"""DQN on Atari (Mnih et al. 2015): the target network is a periodic copy of the online network.

Usage: python dqn_atari.py --env-id BreakoutNoFrameskip-v4 --run-dir runs/breakout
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
import inspect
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, fields
from functools import partial
from importlib.metadata import distributions, version
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_type_hints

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
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor, nn
from torch.utils import _python_dispatch, _pytree
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

if "__file__" not in globals():
    sys.exit("error: a run needs its script's file. In a notebook, save the cell with %%writefile NAME.py, and run that")
SCRIPT = Path(__file__).stem


@dataclass
class Args:
    # The run.
    exp_name: str = SCRIPT  # label of this algorithm or variant in folder names and reports
    seed: int = 1  # seed of the network, the exploration, the batches and the emulators
    run_dir: str | None = None  # run folder, else a new one in runs/; repeat a command with the same folder to resume
    load_model: str | None = None  # start a new run from the weights in this model, snapshot or checkpoint

    # The game.
    env_id: str = "BreakoutNoFrameskip-v4"  # <Game>NoFrameskip-v4, or ALE/<Game>-v5 for sticky actions; 4 frames a step
    episodic_life: bool = True  # a lost life is terminal for learning; if not, only the end of the episode is
    full_action_space: bool = False  # every action that ALE allows (18 in most games), not just those that the game uses

    # The method.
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

    # Stopping and resuming.
    checkpoint_minutes: float = 30.0  # time between checkpoints
    stop_at: int | None = None  # pause at this step, with a checkpoint; the same command without it resumes
    accept_code_change: bool = False  # resume a run although its code has been edited, and record that

    # What is kept and logged.
    save_model: bool = True  # keep the final weights, as {exp_name}.cleanrl_model in the run folder
    save_every: int | None = None  # keep the networks in snapshots/ at each multiple of this many steps, and at the end
    capture_video: bool = False  # record a minute of video in every 100k steps of the first environment
    track: bool = False  # mirror the logs to Weights & Biases
    wandb_project_name: str = "cleanRL"  # W&B project that receives the run
    wandb_entity: str | None = None  # W&B user or team that owns the project

    # The hardware.
    cuda: bool = True  # train on a GPU if there is one
    torch_deterministic: bool = True  # allow only deterministic cuDNN kernels
    cuda_graphs: bool = True  # on a GPU, run the policy and the update as CUDA graphs
    buffer_device: Literal["auto", "cuda", "cpu"] = "auto"  # where the buffer's frames live; auto: on the GPU if they fit


class QNetwork(nn.Module):
    def __init__(self, envs: Any) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(4, 32, kernel_size=8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, kernel_size=4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, kernel_size=3, stride=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 512),
            nn.ReLU(),
            nn.Linear(512, int(envs.single_action_space.n)),
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames / 255.0)  # (batch, 4, 84, 84) bytes to (batch, actions) Q-values


def linear_schedule(start_e: float, end_e: float, duration: float, t: int) -> float:
    return end_e if t >= duration else start_e + (end_e - start_e) * t / duration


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
    optimizer = torch.optim.Adam(q_network.parameters(), args.learning_rate, fused=True, capturable=device.type == "cuda")

    # A checkpoint holds these. Add anything else that changes as the run goes on.
    parts: dict[str, Any] = dict(q_network=q_network, target_network=target_network, optimizer=optimizer, rb=rb, rng=rng)

    @cuda_graph(args.cuda_graphs)
    @torch.no_grad()
    def policy(observations: Tensor) -> Tensor:
        return q_network(observations).argmax(dim=1)

    @cuda_graph(args.cuda_graphs)
    def update(observations: Tensor, actions: Tensor, rewards: Tensor, next_observations: Tensor, dones: Tensor) -> Tensor:
        with torch.no_grad():
            next_values = target_network(next_observations).amax(dim=1)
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
    smallest = max(args.batch_size, 8 * args.num_envs)
    require(args, "buffer_size", lambda x: x >= smallest, f"at least {smallest} (a batch, and 8 steps per environment)")

    floor_step = args.exploration_fraction * args.total_timesteps  # the step at which epsilon reaches its floor
    epsilon_falls = args.start_e > args.end_e and floor_step > 0
    if args.total_timesteps <= args.learning_starts:
        print("warning: this run ends before it passes --learning-starts, so it will learn nothing", file=sys.stderr)
    elif epsilon_falls and floor_step <= args.learning_starts:
        cause = f"epsilon reaches --end-e at step {floor_step:,.0f}, before learning starts"
        advice = f"Raise --exploration-fraction, or lower --learning-starts from {args.learning_starts:,}"
        print(f"warning: {cause}, so the agent hardly explores while it learns. {advice}", file=sys.stderr)


def memory_needed(args: Args) -> float:
    """An estimate of the bytes that the run takes at its peak."""
    stored: float = min(args.buffer_size, args.total_timesteps) * FRAME_BYTES
    return PROCESS_BYTES + args.num_envs * EMULATOR_BYTES + stored


# =============================================================================================================================
# Support code, the same in every script. The method is all above. To add a wrapper, see make_env.
#
#   Replay buffer                    stores each frame once (PQN has no buffer)
#   CUDA graphs                      run the policy and the update without Python, and notice when that would be wrong
#   Atari                            the preprocessing, and the vector of environments
#   The flags and the machine        refuse at the start what would fail hours later
#   Saved state                      what a checkpoint, a snapshot and a model hold
#   The code and its version         tells whether a run resumes with the code that began it
#   The run folder                   its lock, and writes that leave no half a file
#   Whether a folder holds this run  decides between starting, resuming and refusing
#   Logs                             episodes.csv, TensorBoard, the progress bar, and Weights & Biases
#   The run                          what `train` calls. It decides when each of the above acts.
# =============================================================================================================================


# ---- Replay buffer ----------------------------------------------------------------------------------------------------------
# A million stacks of four frames would take 28 GB. This buffer stores each frame once, in 7 GB, and rebuilds the stacks
# when it samples. A fork may keep a buffer of its own: no method depends on this one.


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
        home = self.choose_home(size, place)
        with failing_as(f"--buffer-size {size} does not fit in memory. Lower it or, on a GPU, pass --buffer-device cpu"):
            self.frames = torch.empty((self.rows, num_envs, 84, 84), dtype=torch.uint8, device=home)
        self.steps = np.zeros((self.rows, num_envs), self.STEP)

    def choose_home(self, size: int, place: str) -> torch.device:
        """Where the frames live, given the value of --buffer-device."""
        has_gpu = self.device.type == "cuda"
        if place == "cuda" and not has_gpu:
            sys.exit("error: --buffer-device cuda needs a GPU, and this run trains on the CPU")
        if place == "cpu":
            return torch.device("cpu")
        if place == "auto" and has_gpu:
            free_bytes, _ = torch.cuda.mem_get_info()
            if size * FRAME_BYTES + GPU_OVERHEAD > free_bytes:
                print("The GPU has no room for the replay buffer, which stays in host memory.")
                return torch.device("cpu")
        return self.device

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
        if self.count <= self.rows:
            return 0
        return self.count - self.rows + 3  # in a full ring, three frames must precede it

    def can_draw(self, times: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether the whole window of each step is here."""
        steps = self.steps[times % self.rows, columns]
        is_stored = (self.oldest() <= times) & (times < self.count - 1)
        is_cut = steps["truncated"] & ~steps["terminated"]  # the frame after a time limit was never stored
        return is_stored & ~is_cut

    def draw(self, batch_size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw times and columns, uniformly among the steps that can be drawn."""
        times = rng.integers(self.oldest(), self.count - 1, batch_size)
        columns = rng.integers(self.num_envs, size=batch_size)
        redraw = ~self.can_draw(times, columns)
        redraws = int(np.count_nonzero(redraw))
        if redraws > 0:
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
        step_bytes = self.steps[: self.count].view("u1")
        return {"count": self.count, "frames": frames, "steps": torch.from_numpy(step_bytes)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.steps[: self.count] = state["steps"].numpy().view(self.steps.dtype)
        for chunk in self.filled_chunks():
            saved = state["frames"].pop(0)  # frees each loaded chunk, so that memory never holds the frames twice
            if isinstance(saved, bytes):  # as write_checkpoint compressed it
                saved = self.decompress(saved, like=chunk)
            chunk.copy_(saved)

    @staticmethod
    def decompress(data: bytes, like: Tensor) -> Tensor:
        frames = torch.empty_like(like, device="cpu")
        stream = zstandard.ZstdDecompressor().stream_reader(data)
        bytes_read = stream.readinto(frames.numpy())
        surplus = stream.read(1)
        if bytes_read != frames.nbytes or surplus:
            raise ValueError("a chunk of its frames has the wrong size")
        return frames


# ---- CUDA graphs ------------------------------------------------------------------------------------------------------------
# At batch 32, a GPU mostly waits for Python. A CUDA graph replays the kernels of one recorded call without it, and so would
# silently ignore a Python value that changes, such as an annealed rate. Graphed therefore traces its function, and uses a
# graph only while the traces agree. A fork needs this section only for speed.


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Send data to the device. If that is a GPU, the array may be changed as soon as this returns; a CPU shares its memory."""
    if isinstance(array, np.ndarray):
        tensor = torch.from_numpy(array)  # faster than as_tensor
    else:
        tensor = torch.as_tensor(array)
    # CUDA takes ordinary memory at once, and queues the rest of the copy. It would read pinned memory only later.
    can_queue = device.type == "cuda" and not tensor.is_pinned()
    return tensor.to(device, non_blocking=can_queue)


def leaves_of(nested: Any) -> list[Any]:
    """The values in nested lists, tuples and dicts. PyTorch's way to walk an operator's arguments is private."""
    return _pytree.tree_leaves(nested)


def map_tensors(function: Callable[[Tensor], Tensor], nested: Any) -> Any:
    """The same nesting, with the function applied to each tensor. This too is private in PyTorch."""
    return _pytree.tree_map_only(Tensor, function, nested)


def schema_of(operator: Any) -> Any:
    """The names of an operator's arguments, and whether it writes to them. PyTorch tells these only by a private name."""
    return operator._schema


def address_of(tensor: Tensor) -> int:
    """Of its memory, which a tensor shares with its views."""
    return tensor.untyped_storage().data_ptr()


def changes_its_arguments(operator: Any) -> bool:
    is_batch_norm = "batch_norm" in str(operator)  # whose schema does not tell of the running statistics
    return schema_of(operator).is_mutable or is_batch_norm


def waits_for_host(operator: Any, args: tuple, tensors: list[Tensor]) -> bool:
    """Whether the operator needs the host while it runs, which a graph does not allow."""
    if torch.Tag.data_dependent_output in operator.tags:  # as .item()
        return True
    if any(tensor.dim() > 0 and not tensor.is_cuda for tensor in tensors):  # a copy to or from the host
        return True
    if operator.overloadpacket.__name__ in ("index", "index_put", "index_put_"):  # their tags do not tell of a mask
        indices = args[1]
        return any(index is not None and index.dtype == torch.bool for index in indices)
    return torch.Tag.dynamic_output_shape in operator.tags


def writes_on_host(operator: Any, args: tuple) -> bool:
    """Whether the operator changes a tensor on the host, which a graph would not repeat."""
    if not changes_its_arguments(operator):
        return False
    written = leaves_of(args[:1])
    return any(isinstance(value, Tensor) and not value.is_cuda for value in written)


class Frozen(NamedTuple):
    """One argument of one operator, as a graph would fix it."""

    text: str
    line: int  # of this script


class Trace(_python_dispatch.TorchDispatchMode):  # PyTorch documents this way to see every operator, under a private name
    """Lists what a graph would freeze in a call: the operators, their Python values, and the tensors from outside."""

    def __init__(self, inputs: Sequence[Tensor], dry: bool) -> None:
        super().__init__()
        self.dry = dry  # leave every tensor from outside as it is
        self.own = {address_of(tensor) for tensor in inputs}  # and all that the call makes
        self.outside: dict[int, Tensor] = {}  # kept alive, or a new tensor could take the address of an old one
        self.frozen: list[Frozen] = []
        self.line = 0  # of this script, that called the latest operator
        self.is_in_optimizer = False  # whether it did so through one of PyTorch's optimisers
        self.obstacle: str | None = None  # why no graph can hold this call

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        """PyTorch calls this in place of each operator."""
        kwargs = kwargs or {}
        self.note_caller()
        if operator.namespace != "profiler":  # whose handles differ in every call
            self.note_arguments(operator, args, kwargs)

        if self.dry and changes_its_arguments(operator):
            safe_args = map_tensors(self.own_or_copy, args)
            safe_kwargs = map_tensors(self.own_or_copy, kwargs)
            output = operator(*safe_args, **safe_kwargs)
        else:
            output = operator(*args, **kwargs)

        values = leaves_of((args, kwargs, output))
        tensors = [value for value in values if isinstance(value, Tensor)]
        self.note_new_tensors(tensors)
        self.note_obstacle(operator, args, tensors)
        return output

    def note_caller(self) -> None:
        """Walk out to this script's line. Autograd's thread has none, so a backward pass keeps the line before it."""
        self.is_in_optimizer = False
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            if frame.f_globals.get("__name__") == "torch.optim.optimizer":  # which wraps every optimiser's step
                self.is_in_optimizer = True
            is_in_script = frame.f_globals is globals()
            is_in_trace = frame.f_code.co_qualname.startswith("Trace.")
            if is_in_script and not is_in_trace:
                self.line = line
                return

    def note_arguments(self, operator: Any, args: tuple, kwargs: dict[str, Any]) -> None:
        names = [argument.name for argument in schema_of(operator).arguments]
        positional = dict(zip(names, args, strict=False))
        for name, argument in (positional | kwargs).items():
            for value in leaves_of(argument):
                text = f"{name}={self.note_value(value)} in {operator}"
                self.frozen.append(Frozen(text, self.line))

    def note_value(self, value: Any) -> str:
        """Return all that a graph would keep of an argument, and hold on to it if it is a tensor from outside."""
        if not isinstance(value, Tensor):
            return repr(value)
        if not value.is_cuda and value.dim() == 0:  # a graph takes it for a Python number
            return repr(value.item())
        if address_of(value) in self.own:
            return f"a tensor of shape {list(value.shape)}"
        self.outside[address_of(value)] = value
        return f"the tensor of shape {list(value.shape)} at {value.data_ptr():#x}"

    def own_or_copy(self, tensor: Tensor) -> Tensor:
        return tensor if address_of(tensor) in self.own else tensor.clone()

    def note_new_tensors(self, tensors: list[Tensor]) -> None:
        addresses = {address_of(tensor) for tensor in tensors if tensor.is_cuda}
        self.own |= addresses - self.outside.keys()

    def note_obstacle(self, operator: Any, args: tuple, tensors: list[Tensor]) -> None:
        waits = waits_for_host(operator, args, tensors)
        if self.is_in_optimizer and (waits or writes_on_host(operator, args)):
            cause = f"the optimiser in line {self.line} keeps its step count on the host"
            cure = 'Give it capturable=device.type == "cuda" and, if it is Adam or AdamW, fused=True'
            self.obstacle = f"{cause}. {cure}"
        elif waits:
            self.obstacle = f"{operator} in line {self.line} waits for the host, as .item() and masks do. Keep shapes fixed"

    def change_since(self, earlier: "Trace") -> str | None:
        """The first difference between two calls, in words."""
        for before, now in zip_longest(earlier.frozen, self.frozen, fillvalue=Frozen("nothing", line=0)):
            if now.text != before.text:
                line = now.line or before.line
                cure = "Keep what changes in a tensor on the GPU, and write it in place"
                return f"line {line} of {SCRIPT}.py has {now.text}, where it had {before.text}. {cure}"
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
        wants_graph = self.enabled and inputs[0].is_cuda
        if not wants_graph or self.obstacle:
            return self.function(*inputs)
        self.calls += 1
        if self.calls <= self.WARM_UP_CALLS:
            return self.warm_up(inputs)

        if self in self.graphs and self.calls % self.VERIFY_EVERY == 0:
            self.verify()
        for captured, tensor in zip(self.inputs, inputs, strict=True):
            captured.copy_(tensor)
        if self not in self.graphs:
            self.capture()
        self.graphs[self].replay()
        return self.output

    def warm_up(self, inputs: Sequence[Tensor]) -> Tensor:
        """Make a real call. The last of these decides whether there will be a graph."""
        output, trace = self.traced_call(inputs, dry=False)
        if self.calls == self.WARM_UP_CALLS:  # the first call is no guide: it makes the optimiser's state
            self.obstacle = trace.obstacle or trace.change_since(self.trace)
        if self.obstacle:
            print(f"{self.name} runs without a CUDA graph, and so more slowly: {self.obstacle}.", file=sys.stderr)
        self.trace = trace
        return output

    def capture(self) -> None:
        """Record the function's kernels without running them."""
        self.graphs[self] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graphs[self], stream=self.stream):
            self.output = self.function(*self.inputs)

    def traced_call(self, inputs: Sequence[Tensor], dry: bool) -> tuple[Tensor, Trace]:
        self.inputs = [tensor.clone() for tensor in inputs]  # laid out alike in every trace, and in the graph
        if self.stream is None:
            self.stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), Trace(self.inputs, dry) as trace:
            output = self.function(*self.inputs)
        torch.cuda.synchronize()
        return output, trace

    def verify(self) -> None:
        """Exit if a direct call would no longer do what the graph does."""
        device = self.inputs[0].device
        gpus = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(gpus):  # so that the dry call uses up no random numbers
            _, trace = self.traced_call(self.inputs, dry=True)
        change = trace.change_since(self.trace)
        if change:
            sys.exit(f"error: {self.name} has changed since its CUDA graph was captured: {change}; or pass --no-cuda-graphs")
        del self.graphs[self]  # to be captured again, as that call gave the parameters other .grad tensors


def cuda_graph(enabled: bool) -> Callable[[Callable[..., Tensor]], Graphed]:
    """Graphed, as a decorator that --no-cuda-graphs turns off."""
    return partial(Graphed, enabled=enabled)


# ---- Atari ------------------------------------------------------------------------------------------------------------------
# The usual stack of wrappers cannot be saved, so a resumed run would not play on from where it stopped. AtariProtocol does
# the same preprocessing in one wrapper, whose whole state is a few values. A fork may keep its own wrappers.

GAMES = [name.removeprefix("ALE/").removesuffix("-v5") for name in gym.registry if name.startswith("ALE/")]
ENV_IDS = {f"{game}NoFrameskip-v4": game for game in GAMES}
ENV_IDS |= {f"{game}-v5": game for game in GAMES}  # EnvPool's name for the same
ENV_IDS |= {f"ALE/{game}-v5": game for game in GAMES}  # with sticky actions

# A game's counter rolls over to 0 at a multiple of this score. For the games that are not listed, it is a million.
SCORE_WRAPS = dict.fromkeys(["frogger", "keystone_kapers", "king_kong", "tutankham"], 10_000)
SCORE_WRAPS |= dict.fromkeys(["carnival", "mr_do", "turmoil", "wizard_of_wor"], 100_000)

REPLAYED = ("atlantis2", "miniature_golf")  # ALE saves only a part of these, so a restore repeats the episode's actions


def rom_of(env: gym.Env) -> str:
    """ALE's name of the game, such as "king_kong". Its environment keeps that private."""
    return env.get_wrapper_attr("_game")


def buttons_of(env: gym.Env) -> list[ale_py.Action]:
    """What each action presses, which we need in order to call the emulator directly. ALE keeps that private too."""
    return env.get_wrapper_attr("_action_set")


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
        self.buttons = buttons_of(env)
        self.score_wrap = SCORE_WRAPS.get(rom_of(env), 1_000_000)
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
            sticks = self.sticky > 0 and self.np_random.random() < self.sticky
            if not sticks:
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
        life_lost = self.episodic_life and 0 < self.ale.lives() < lives
        return screen, reward, life_lost

    def report_game_over(self, info: dict[str, Any]) -> None:
        if self.playing and self.ale.game_over():
            info["episode"] = {"r": float(self.score), "l": self.length}
            self.playing = False

    def next_life(self, info: dict[str, Any], seed: int | None = None) -> np.ndarray:
        """Step past a lost life, or else start a new episode."""
        is_between_lives = self.playing and self.episodic_life
        if is_between_lives and seed is None:
            screen, _, _ = self.play(0)
            self.report_game_over(info)  # even that one step can end an episode
            if self.playing:
                return screen
        return self.new_episode(seed)

    def new_episode(self, seed: int | None) -> np.ndarray:
        """Start the game again, with 1 to 30 no-ops."""
        self.env.reset(seed=seed)
        if rom_of(self.env) in REPLAYED:
            self.origin = self.saved_emulator()
            self.pressed.clear()
        self.held = 0
        self.score = 0
        self.length = 0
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
        info: dict[str, Any] = {}
        self.report_game_over(info)
        return self.stack, clipped_reward, terminated, truncated, info

    def saved_emulator(self) -> bytes:
        return self.ale.cloneState(include_rng=True).serialize()

    @property
    def snapshot(self) -> tuple:
        """The whole state. It is a property, as a vector of environments can get and set those in its workers."""
        if self.ale.getFloat("repeat_action_probability"):
            raise ValueError("ALE's own sticky actions cannot be restored, so use AtariProtocol's")
        emulator = self.origin or self.saved_emulator()
        generator = self.np_random.bit_generator.state
        return emulator, generator, self.stack.tobytes(), self.held, self.score, self.length, *self.pressed

    @snapshot.setter
    def snapshot(self, state: tuple) -> None:
        emulator, generator, stack, held, score, length, *pressed = state
        self.np_random.bit_generator.state = generator
        self.stack = np.frombuffer(stack, np.uint8).reshape(4, 84, 84)
        self.held = held
        self.score = score
        self.length = length
        if self.origin:
            self.origin = emulator
            self.pressed = bytearray(pressed)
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
            with suppress(OSError):  # a lost video must not end a run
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

    def with_info(self, infos: dict[str, Any], info: dict[str, Any]) -> dict[str, Any]:
        """Add `info` in a vector's layout of arrays and masks, for which Gymnasium has only a private method."""
        return self._add_info(infos, info, 0)

    def step(self, actions: Any) -> tuple:
        obs, reward, terminated, truncated, info = self.envs[0].step(actions[0])
        infos: dict[str, Any] = {}
        if terminated or truncated:
            infos = self.with_info(infos, {"final_obs": obs, "final_info": info})
            obs, info = self.envs[0].reset()
        infos = self.with_info(infos, info)
        observations = np.array([obs], self.single_observation_space.dtype)
        rewards = np.array([reward], float)
        terminations = np.array([terminated], bool)
        truncations = np.array([truncated], bool)
        return observations, rewards, terminations, truncations, infos


def start_workers(builders: list[Any]) -> Any:
    """A process for each environment. They inherit blocked signals, so they outlive a Ctrl-C and can still be saved."""
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        envs: Any = gym.vector.AsyncVectorEnv(builders, context="fork", autoreset_mode="SameStep")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
    for worker in envs.processes:
        atexit.register(worker.kill)
    return envs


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
        envs = start_workers(builders)
    obs, _ = envs.reset(seed=seeds)
    return envs, obs


def close_envs(envs: Any) -> None:
    workers = getattr(envs, "processes", [])
    if not all(worker.is_alive() for worker in workers):  # closing would wait for the dead one
        for worker in workers:
            worker.kill()
        envs.closed = True
    envs.close(timeout=5)


# ---- The flags and the machine ----------------------------------------------------------------------------------------------
# A bad flag, a GPU that PyTorch cannot use or too little memory would otherwise show only after hours, or never. These checks
# end such a run at its start, with the cause. A fork can do without them.

FRAME_BYTES = 84 * 84
PROCESS_BYTES = 0.7e9  # Python, PyTorch, the networks and a batch
EMULATOR_BYTES = 0.05e9
GPU_OVERHEAD = 2.5e9  # all but the buffer: CUDA's libraries and workspaces, the graphs, the networks and a merge


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_plain_switches(words: Sequence[str]) -> list[str]:
    """Rewrite `--track True` and `--track=False`, as W&B's sweeps write it, as the `--track` and `--no-track` of tyro."""
    switches = [flag(name) for name, kind in get_type_hints(Args).items() if kind is bool]
    remaining = deque(words)
    rewritten = []
    while remaining:
        word = remaining.popleft()
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        if name not in switches:
            rewritten.append(word)
            continue
        if not equals:
            has_value = bool(remaining) and not remaining[0].startswith("-")
            value = remaining.popleft() if has_value else "true"
        if value.lower() == "true":
            rewritten.append(name)
        elif value.lower() == "false":
            rewritten.append("--no-" + name.removeprefix("--"))
        else:
            sys.exit(f"error: {name} must be True or False, not {value!r}")
    return rewritten


def require(args: Args, names: str, is_valid: Callable[[Any], bool], expected: str) -> None:
    for name in names.split():
        value = getattr(args, name)
        if not is_valid(value):
            sys.exit(f"error: {flag(name)} must be {expected}, not {value!r}")


def nearest_env_id(env_id: str) -> str | None:
    """The accepted id that a mistyped one may have meant. It has sticky actions only if the typed one asks for them."""
    typed_game = env_id.lower().removeprefix("ale/")
    typed_game = re.sub(r"(noframeskip|deterministic)?-v\d+$", "", typed_game)
    games = {game.lower(): game for game in GAMES}
    matches = difflib.get_close_matches(typed_game, games, n=1, cutoff=0.7)
    if not matches:
        return None
    game = games[matches[0]]
    is_sticky = env_id.lower().startswith("ale/")
    return f"ALE/{game}-v5" if is_sticky else f"{game}NoFrameskip-v4"


def check_shared_flags(args: Args) -> None:
    if args.env_id not in ENV_IDS:
        nearest = nearest_env_id(args.env_id)
        hint = f" (nearest: {nearest})" if nearest else ""
        forms = "<Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5"
        sys.exit(f"error: --env-id {args.env_id!r} is not accepted{hint}: only Atari games are supported, as {forms}")
    counts = [field.name for field in fields(args) if field.type in (int, int | None)]
    require(args, " ".join(counts), lambda x: not isinstance(x, float), "an int, written as in 400_000")
    require(args, "exp_name", lambda x: x and "/" not in x, "a name without a slash")
    require(args, "seed", lambda x: 0 <= x < 2**63, "between 0 and 2**63 - 1")
    require(args, "total_timesteps num_envs", lambda x: x >= 1, "at least 1")
    require(args, "stop_at save_every", lambda x: x is None or x >= 1, "at least 1")
    require(args, "learning_rate checkpoint_minutes", lambda x: 0 < x < math.inf, "positive and finite")
    require(args, "gamma start_e end_e exploration_fraction", lambda x: 0 <= x <= 1, "between 0 and 1")
    require(args, "end_e", lambda x: x <= args.start_e, "at most --start-e")


def machine_has_gpu() -> bool:
    """Whether one is there and visible, even if PyTorch cannot use it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if torch.cuda.device_count() > 0:
        return True
    if torch.version.cuda:
        return False
    return subprocess.getoutput("nvidia-smi -L").startswith("GPU")  # a build for the CPU counts no GPUs


def choose_device(args: Args) -> torch.device:
    """A GPU if there is one. Exit if it does not work, rather than train on the CPU for days."""
    if not args.cuda or not machine_has_gpu():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").sum().item()
    except Exception as error:  # the driver, the build and the card each fail in a way of their own
        cause, _, _ = str(error).partition("\n")
        advice = "A CUDA 12 driver, or a V100 or older card, needs its cu126 build. To train on the CPU, pass --no-cuda."
        sys.exit(f"error: PyTorch {torch.__version__} cannot use this machine's GPU: {cause}\n{advice}")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)  # further threads would only take the emulators' cores
    return torch.device("cuda")


def slurm_limit() -> int:
    """The bytes of this Slurm job, or 0 if it has no limit or there is no job."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    mebibytes = per_node or per_cpu * cpus
    return mebibytes * 2**20


def control_group_limits(groups: Path, root: Path) -> list[int]:
    """The bytes that Linux allows each control group of this process, and each parent of those."""
    if not groups.exists():
        return []
    files = []
    for name in re.findall(r"(?m)^\d+:(?:memory)?:/(.*)", groups.read_text()):  # "0::/job" or "4:memory:/job"
        for group in (Path(name), *Path(name).parents):
            files.append(root / group / "memory.max")  # in version 2 of control groups
            files.append(root / "memory" / group / "memory.limit_in_bytes")  # in version 1
    limits = []
    for file in files:
        with suppress(OSError, ValueError):  # not mounted here, or "max"
            limits.append(int(file.read_text()))
    return limits


def memory_limit(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The bytes that the machine, the Slurm job and the container allow this process."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [machine, slurm_limit(), *control_group_limits(groups, root)]
    return min(limit for limit in limits if limit > 0)


def check_memory(args: Args, is_on_host: bool = True) -> None:
    """Exit now if the run would outgrow its memory later. A GPU reserves a buffer's frames at once."""
    needed = memory_needed(args)
    limit = memory_limit()
    if is_on_host and needed > limit:
        sizes = ("buffer_size", "memory_size", "num_steps", "num_envs")
        own_sizes = " or ".join(flag(name) for name in sizes if hasattr(args, name))
        allowed = f"the machine, container or job allows {limit / 1e9:.1f} GB"
        sys.exit(f"error: this run needs {needed / 1e9:.1f} GB of memory, and {allowed}. Lower {own_sizes}")


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Exit with one line, as a damaged file or a user's part can fail in any way."""
    try:
        yield
    except (EOFError, ConnectionError):  # a dead emulator, which Run names
        raise
    except Exception as error:
        cause = str(error)
        if "Weights only" in cause:  # torch.load goes on to advise loading it unsafely
            cause = "it holds more than tensors and plain Python values"
        sys.exit(f"error: {message}: {cause}")


# ---- Saved state ------------------------------------------------------------------------------------------------------------
# A run that resumes without its buffer, its generators or its emulators is another run. So a checkpoint holds the environments
# and every part that `train` names, in types that load without running code, and a restore writes them back in place. A fork
# that never resumes needs none of this.
#
# A part is a NumPy generator, anything with a state_dict, or plain data other than a bare number or tuple.
# Plain data is numbers, text, tensors and arrays, and lists, deques, tuples and dicts of plain data.

FORMAT_VERSION = 3  # of the run folder and the checkpoint


def array_bytes(array: np.ndarray | np.generic) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def pack(value: Any) -> Any:
    """Rewrite plain data in the types that torch.load reads without running code."""
    if isinstance(value, np.ndarray):
        return {"__packed__": "array", "data": array_bytes(value)}
    if isinstance(value, np.generic):
        return {"__packed__": "scalar", "data": array_bytes(value)}
    if isinstance(value, deque):
        return {"__packed__": "deque", "data": pack(list(value)), "maxlen": value.maxlen}
    if isinstance(value, dict):
        return {pack(key): pack(item) for key, item in value.items()}
    if type(value) is list:  # and no subclass, here or below: it would come back as its parent
        return [pack(item) for item in value]
    if type(value) is tuple:
        return tuple(pack(item) for item in value)
    if type(value) is Tensor:
        return value.detach()
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    raise TypeError(f"a {type(value).__name__} is not plain data. Keep its state in numbers or arrays, or behind a state_dict")


def unpack(value: Any, device: torch.device | str = "cpu") -> Any:
    """The reverse of `pack`, with every tensor on the device."""
    match value:
        case {"__packed__": "array", "data": data}:
            return np.load(io.BytesIO(data))
        case {"__packed__": "scalar", "data": data}:
            return np.load(io.BytesIO(data))[()]  # the one element of an array with no axes
        case {"__packed__": "deque", "data": data, "maxlen": maxlen}:
            return deque(unpack(data, device), maxlen)
        case dict():
            return {key: unpack(item, device) for key, item in value.items()}
        case list():
            return [unpack(item, device) for item in value]
        case tuple():
            return tuple(unpack(item, device) for item in value)
        case Tensor():
            return value.to(device)
    return value


def fits_into(old: Any, new: Any) -> bool:
    """Whether `old` is a tensor or an array that can take the values of `new` as they are."""
    are_tensors = isinstance(old, Tensor) and isinstance(new, Tensor)
    are_arrays = isinstance(old, np.ndarray) and isinstance(new, np.ndarray | np.generic)
    if not (are_tensors or are_arrays):
        return False
    return old.shape == new.shape and old.dtype == new.dtype


def overwrite(old: Any, new: Any, used: set[int]) -> Any:
    """Put `new` into `old` where that can be done, at any depth, so that whatever refers to `old` or its items sees it."""
    if id(old) in used:  # it stands in several places, as in [zeros] * 10, and these may have parted since
        return new
    used.add(id(old))

    if fits_into(old, new):
        old[...] = new
        return old
    if isinstance(old, list | deque) and isinstance(new, list | deque):
        items = list(new)
        for index in range(min(len(old), len(new))):
            items[index] = overwrite(old[index], new[index], used)
        old.clear()
        old.extend(items)
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        entries = {key: overwrite(old.get(key), item, used) for key, item in new.items()}
        old.clear()
        old.update(entries)
        return old
    return new


def get_state(part: Any) -> Any:
    if isinstance(part, np.random.Generator):
        return pack(part.bit_generator.state)
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if isinstance(part, Tensor):
        return pack(part.data)  # of a Parameter, this is a plain tensor
    return pack(part)


@torch.no_grad()
def set_state(part: Any, state: Any, device: torch.device | str = "cpu") -> Any:
    """Restore `part` in place and return it. What cannot change in place, such as a number, is returned anew."""
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = unpack(state)
    elif isinstance(part, torch.optim.Optimizer):
        restore_optimizer(part, state, device)
    elif hasattr(part, "state_dict"):
        part.load_state_dict(state)
    else:
        return overwrite(part, unpack(state, device), used=set())
    return part


def restore_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any], device: torch.device | str) -> None:
    """Restore its moments and its rate. It keeps its other settings, such as `capturable`, which depend on the device."""
    groups = optimizer.param_groups
    state = optimizer.state_dict()
    state["state"] = saved["state"]
    optimizer.load_state_dict(state)
    optimizer.param_groups = groups  # loading puts copies in their place, which a write to a rate's tensor would miss
    for group, saved_group in zip(groups, saved["param_groups"], strict=True):
        group["lr"] = set_state(group["lr"], saved_group["lr"], device)

    # Fused Adam walks a parameter and its moments in the order of their memory, so they need the same layout.
    for parameter, moments in optimizer.state.items():
        for name, moment in moments.items():
            if parameter.dim() > 1 and np.shape(moment) == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)


def to_bytes(state: Any) -> bytes:
    file = io.BytesIO()
    torch.save(state, file)
    from_bytes(file.getvalue())  # fails now if it would fail later
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), "cpu", weights_only=True)


class GlobalGenerators:
    """The generators that an edit draws from without naming one, as in dropout or np.random.rand()."""

    def state_dict(self) -> dict[str, Any]:
        state = {
            "python": random.getstate(),
            "numpy": pack(np.random.get_state()),
            "torch": torch.get_rng_state(),
        }
        if torch.cuda.is_initialized():
            state["cuda"] = torch.cuda.get_rng_state()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(unpack(state["numpy"]))
        torch.set_rng_state(state["torch"])
        if "cuda" in state and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(state["cuda"])


def own_attributes(names: Iterable[str]) -> set[str]:
    """Those of a wrapper's attributes that are its own. Gymnasium gives each wrapper some private ones, with no state."""
    gymnasiums = {"env", "_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs"}
    return set(names) - gymnasiums


class Resumable(gym.ObservationWrapper):
    """The outermost wrapper. It saves the attributes of those between it and AtariProtocol, and what they last showed."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.latest_obs: Any = None
        self.layers: list[gym.Wrapper] = []
        while isinstance(env, gym.Wrapper) and not isinstance(env, AtariProtocol):
            if not isinstance(env, VideoRecorder):  # which may come or go when a run resumes
                self.layers.append(env)
            env = env.env
        self.names = [type(layer).__name__ for layer in self.layers]
        self.save()  # as a trial, so that a refusal comes from the main process, which builds the first environment

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.latest_obs = observation
        return observation

    def save(self) -> bytes:
        """As bytes, so that no tensor has to cross from a worker's process."""
        state = {
            "names": self.names,
            "layers": [self.save_layer(layer) for layer in self.layers],
            "obs": pack(self.latest_obs),
            "action_space": get_state(self.action_space.np_random),
            "generators": get_state(GlobalGenerators()),
        }
        return to_bytes(state)

    def restore(self, data: bytes) -> None:
        state = from_bytes(data)
        if self.names != state["names"]:
            raise ValueError(f"the run was started with the wrappers {state['names']}, and now has {self.names}")
        for layer, saved in zip(self.layers, state["layers"], strict=True):
            self.restore_layer(layer, saved)
        set_state(self.action_space.np_random, state["action_space"])
        set_state(GlobalGenerators(), state["generators"])
        self.latest_obs = unpack(state["obs"])

    saved_wrappers = property(save, restore)  # a vector of environments can get and set a property in its workers

    @staticmethod
    def save_layer(layer: gym.Wrapper) -> dict[str, Any]:
        saved = {}
        for name in own_attributes(vars(layer)):
            with failing_as(f"a checkpoint cannot hold the attribute {name!r} of the wrapper {type(layer).__name__}"):
                saved[name] = get_state(getattr(layer, name))
        return saved

    @staticmethod
    def restore_layer(layer: gym.Wrapper, saved: dict[str, Any]) -> None:
        for name in own_attributes(saved):
            old = getattr(layer, name, None)
            if isinstance(old, np.ndarray | list | deque | dict):
                restored = unpack(saved[name])  # not in place, as others may hold an observation too
            else:
                restored = set_state(old, saved[name])
            setattr(layer, name, restored)


def save_envs(checkpoint: dict[str, Any], envs: Any) -> None:
    if envs is not envs.unwrapped:
        sys.exit(f"error: a checkpoint cannot hold {type(envs).__name__}; wrap the single environment, in make_env")
    with failing_as("a checkpoint cannot hold the environment"):
        checkpoint["envs"] = envs.get_attr("snapshot")
        checkpoint["wrappers"] = envs.get_attr("saved_wrappers")


def restore_envs(checkpoint: dict[str, Any], envs: Any, obs: np.ndarray) -> None:
    envs.set_attr("snapshot", checkpoint["envs"])
    if "wrappers" in checkpoint:
        envs.set_attr("saved_wrappers", checkpoint["wrappers"])
        obs[:] = envs.get_attr("latest_obs")
    else:  # format 1 may lack them
        obs[:] = envs.get_attr("stack")


def save_part(checkpoint: dict[str, Any], name: str, part: Any) -> None:
    if name in checkpoint:
        raise ValueError("it has one of its own by that name. Give yours another")
    if part is None or isinstance(part, int | float | str | bytes | tuple | np.generic):
        raise TypeError(f"a bare {type(part).__name__} cannot be restored in place. Keep it in a list or a dict")
    checkpoint[name] = get_state(part)


def restore_part(checkpoint: dict[str, Any], name: str, part: Any, device: torch.device) -> None:
    if name == "global_generators" and name not in checkpoint:  # format 1 may lack them
        return
    if name not in checkpoint:
        raise ValueError("it is new")
    restored = set_state(part, checkpoint[name], device)
    if restored is not part:
        raise ValueError("its type or shape has changed")


def holds_weights(part: Any, q_network: nn.Module) -> bool:
    """Whether a part is a network, or a list of copies of the Q-network's weights. A snapshot keeps only those."""
    if isinstance(part, nn.Module):
        return True
    if not isinstance(part, list | deque):
        return False
    names = q_network.state_dict().keys()
    return all(isinstance(item, dict) and item.keys() <= names for item in part)


def shareable_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags without those that may tell of their user, as people share models."""
    absolute_path = re.compile(r"(^|[\s'=:,])[/~]")  # a / or a ~ at the start of the value, or of an item in it
    shareable = {}
    for name, value in flags.items():
        is_personal = name in ("run_dir", "load_model", "wandb_entity")
        if not is_personal and not absolute_path.search(str(value)):
            shareable[name] = value
    return shareable


@torch.no_grad()
def probe_network(q_network: nn.Module, envs: Any, weights: dict[str, Tensor]) -> dict[str, Any]:
    """The Q-values of a screen and of noise. The tools compare theirs, to be sure that they have rebuilt this network."""
    network = copy.deepcopy(q_network).eval()
    screen = envs.get_attr("latest_obs")[0]
    noise = envs.single_observation_space.sample()
    observations = torch.tensor(np.stack([screen, noise]))
    inputs = observations.to(device_of(network))
    q_values = [network(inputs) for _ in range(8)]  # several times, as a network may draw noise of its own
    total = sum(value.double().sum().item() for value in weights.values())  # tells if a user has edited the weights
    return {"observations": observations, "q_values": torch.stack(q_values).cpu(), "total": total}


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def attach_record(weights: Any, record: dict[str, Any]) -> None:
    """A state_dict's private metadata survives torch.save, and load_state_dict ignores it. So a model stays CleanRL's."""
    weights._metadata["__run__"] = record


def final_model(q_network: nn.Module, envs: Any, config: dict[str, Any]) -> dict[str, Tensor]:
    """A plain state_dict, with a record of its run."""
    weights = q_network.state_dict()
    for name, value in weights.items():
        weights[name] = value.cpu().contiguous()

    record = {key: config[key] for key in ("format_version", "id", "script", *SETUP)}
    record["args"] = shareable_flags(config["args"])
    try:
        record["probe"] = probe_network(q_network, envs, weights)
    except Exception as error:  # a variant's network may take other inputs, and its weights must still be saved
        print(f"warning: the model has no Q-values by which the tools could verify it: {error!r}", file=sys.stderr)
    attach_record(weights, record)
    return weights


def write_checkpoint(state: dict[str, Any], chunks: list[Tensor], file: io.BufferedRandom) -> None:
    """The frames follow the rest in the same archive, a chunk at a time, so that memory never holds a second copy."""
    torch.save(state, file)
    with zipfile.ZipFile(file, "a") as archive:
        for index, chunk in enumerate(chunks):
            frames = chunk.cpu().numpy()
            archive.writestr(f"archive/frames/{index}", zstandard.compress(frames.data, level=1))


def read_archive(path: Path, mmap: bool) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        damaged_entry = archive.testzip()  # torch.load skips the checksums
        if damaged_entry:
            raise ValueError("wrong checksum")
        saved = torch.load(path, "cpu", weights_only=True, mmap=mmap)
        chunk_names = [name for name in archive.namelist() if name.startswith("archive/frames/")]
        if chunk_names:
            saved["rb"]["frames"] = [archive.read(name) for name in chunk_names]
    return saved


def read_saved(path: Path, mmap: bool = True) -> dict[str, Any]:
    """Read config.json, a checkpoint, a snapshot or a model, without running any code from it."""
    with failing_as(f"{path} is damaged or not from these scripts, and was left as it is"):
        if path.suffix == ".json":
            saved = json.loads(path.read_text())
        else:
            saved = read_archive(path, mmap)
        if saved.get("format_version", 1) > FORMAT_VERSION:
            sys.exit(f"error: {path} has format {saved['format_version']}, newer than this script's {FORMAT_VERSION}")
    return saved


# ---- The code and its version -----------------------------------------------------------------------------------------------
# A run that resumed under edited code would mix two experiments without a trace. So a run keeps a copy of this script and of
# the user's modules that it imports, and records a hash of what they mean, which ignores comments and layout. Nothing here
# affects training, and a fork needs it only with the checkpoints.


def folders_of_module(name: str) -> list[Path]:
    """The folders in which Python finds a top-level module or package."""
    spec = find_spec(name)
    if spec is None:
        return []
    if spec.submodule_search_locations:  # a package
        return [Path(place).parent for place in spec.submodule_search_locations]
    if spec.has_location:  # a single file
        return [Path(str(spec.origin)).parent]
    return []  # built into Python


def is_installed(name: str, folder: Path) -> bool:
    """Whether the module that lies in this folder is part of Python or of an installed package."""
    if folder == Path(os.__file__).parent:  # the standard library
        return True
    if any(folder.glob("*.dist-info")):  # site-packages
        return True
    is_beside_script = folder.resolve() == Path(__file__).resolve().parent
    return not is_beside_script and any(distributions(name=name))  # as by `pip install --editable`


def own_files(module: str) -> dict[str, Path]:
    """The user's files that an import of "a.b" may run: a.py or a/__init__.py, and a/b.py or a/b/__init__.py."""
    names = [name for name in module.split(".") if name]
    top = names[0]
    if top in ("__main__", "mmdqn_tools"):
        return {}
    candidates = []
    for depth in range(len(names), 0, -1):
        stem = "/".join(names[:depth])
        candidates += [f"{stem}.py", f"{stem}/__init__.py"]

    files: dict[str, Path] = {}
    for folder in folders_of_module(top):
        if is_installed(top, folder):
            continue
        for candidate in candidates:
            if (folder / candidate).is_file():
                files.setdefault(candidate, folder / candidate)
    return files


def imports_in(file: str, source: bytes) -> list[str]:
    """The full name of all that a file imports, at its top or in a function. `from a import b` gives "a.b"."""
    modules = []
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = []
            if node.level > 0:  # as in `from ..a import b`, where each dot goes up from the file by one
                package += file.split("/")[: -node.level]
            if node.module:
                package.append(node.module)
            modules += [".".join([*package, alias.name]) for alias in node.names]
    return modules


def find_code(file: str, found: dict[str, Path]) -> dict[str, Path]:
    """Add to `found` the user's modules that its `file` imports, and theirs, each under its path as a module."""
    for module in imports_in(file, found[file].read_bytes()):
        for name, path in own_files(module).items():
            if name not in found:
                found[name] = path
                find_code(name, found)
    return found


def check_code_is_running(code: dict[str, bytes], paths: dict[str, Path], script_frame: Any) -> None:
    """Exit if a file was saved after Python read it, as the run would keep a copy of code that did not train it."""
    compiled = compile(code[SCRIPT_FILE], __file__, "exec", dont_inherit=True)
    is_edited = compiled != script_frame.f_code
    for name, path in paths.items():
        if name != SCRIPT_FILE and IMPORT_TIME < path.stat().st_ctime < time.time():
            is_edited = True
    if is_edited:
        sys.exit(f"error: {SCRIPT_FILE} or a module of yours was edited while Python loaded it. Repeat the command")


def outline(node: Any) -> Any:
    """A syntax tree as lists and dicts. Unlike ast.dump, it is the same in every version of Python."""
    match node:
        case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():  # a docstring, or what stands in for one
            return []
        case ast.Assign(targets=[ast.Name(id="SEALS")]):  # a hash cannot cover the line that states it
            return []
        case ast.JoinedStr(values=values):  # Python 3.12 leaves empty strings in some f-strings
            empty_string = ("Constant", {"value": ""})
            return "f", [part for part in outline(values) if part != empty_string]
        case ast.AST():  # later versions of Python add fields, which are empty in code that does not use them
            children = {name: outline(value) for name, value in ast.iter_fields(node)}
            filled = {name: child for name, child in children.items() if child not in (None, [])}
            return type(node).__name__, filled
        case list():
            items = [outline(item) for item in node]
            return [item for item in items if item != []]
    return node


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def hash_of_bytes(code: dict[str, bytes]) -> str:
    data = code[SCRIPT_FILE]
    for name in sorted(code.keys() - {SCRIPT_FILE}):
        data += f"\0{name}\0".encode() + code[name]
    return short_hash(data)


def hash_of_meaning(code: dict[str, bytes]) -> str:
    outlines = [(name, outline(ast.parse(code[name]))) for name in sorted(code)]
    return short_hash(ascii(outlines).encode())


# The code is read now, as its files may be edited while it trains.
SCRIPT_FILE = f"{SCRIPT}.py"
CODE_PATHS = find_code(SCRIPT_FILE, {SCRIPT_FILE: Path(__file__)})
CODE = {name: path.read_bytes() for name, path in CODE_PATHS.items()}
check_code_is_running(CODE, CODE_PATHS, inspect.currentframe())

SCRIPT_HASH = hash_of_bytes(CODE)  # which files these are
CODE_VERSION = hash_of_meaning(CODE)  # what they mean

# Each release changes CODE_VERSION, but most train bit for bit as the one before. Those share a training version, so that an
# upgrade stops no run. Only an unedited script may claim it, and SEALS is how a script knows: it lists the CODE_VERSION of
# each of the five as released. In your own copy, leave these lines alone. Its runs go by its CODE_VERSION.
TRAINING_VERSION = 1  # rises when results change
SEALS = "a69dc69b8231 10697a108ab6 25131c2bba1b f047757f67b5 7544f505d72c"  # written by `make seal`
IS_UNEDITED = CODE_VERSION in SEALS.split()

# The SCRIPT_HASH of each script from before runs recorded a training version. All had version 1, and the list never grows.
RELEASED = """3e419fc6d1ac 3218fb8cfd69 25560ad1e754 b48bd5426d0b 568d5c41b105 c0c64ac4b8d3 f57321b425f2 84dcb8afae6e
    cc9906b332b0 622d35c6536c f9afb8958bc1 c1f1c539fcb8 37b57483f3af fa0b610f3e2b b7caf8f75fd4 4e21ea48208a cba3a8cdde46
    502aac5a31c6 7c9037b917f3 4da38376a0e7""".split()


# ---- The run folder ---------------------------------------------------------------------------------------------------------
# A kill or a full disk in the middle of a write would cost the only checkpoint, and two processes in one folder would mix
# their runs. So a file is written under another name and then renamed, and only by the process that owns the folder. A fork
# that writes checkpoints on a cluster needs both.

Content = bytes | Callable[[Any], None]  # a file's bytes, or a function that writes them to an open file


def sync_to_disk(file: io.BufferedRandom) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        is_unsupported = error.errno in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)  # as on some network file systems
        if not is_unsupported:
            raise


class Folder:
    """A folder that this process has locked, and in which it replaces files in one step."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.owner_file = path / ".owner"  # names the latest process, for a file system without locks
        self.owner = f"{os.uname().nodename} {os.getpid()} {os.urandom(16).hex()}"
        with failing_as(f"cannot use --run-dir {path}"):
            path.mkdir(parents=True, exist_ok=True)
            self.lock = open(path / ".lock", "ab")
        try:
            fcntl.lockf(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # ends with the process, however that dies
        except (BlockingIOError, PermissionError):
            sys.exit(f"error: cannot use --run-dir {path}: another process is training in it")
        except OSError:
            pass  # this file system has no locks

    def take(self) -> None:
        """Become the owner, and delete what a killed one was writing."""
        self.write(self.owner_file, self.owner.encode())
        for unfinished in self.path.glob("[0-9a-f]" * 32 + ".partial"):
            unfinished.unlink(missing_ok=True)

    def is_ours(self) -> bool:
        return self.owner_file.read_text() == self.owner

    def write_once(self, path: Path, content: Content, mode: int = 0o666) -> None:
        """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
        unfinished = self.path / f"{os.urandom(16).hex()}.partial"
        try:
            with open(unfinished, "w+b", opener=partial(os.open, mode=mode)) as file:
                if isinstance(content, bytes):
                    file.write(content)
                else:
                    content(file)
                sync_to_disk(file)
            if path != self.owner_file and not self.is_ours():
                sys.exit(f"error: another process has taken over {self.path}, so this one stops")
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def write(self, path: Path, content: Content, mode: int = 0o666) -> None:
        """Try five times, as an error of a network disk often passes, and then exit."""
        cause: BaseException
        for seconds in (0, 1, 2, 4, 8):
            time.sleep(seconds)
            try:
                self.write_once(path, content, mode)
                return
            except OSError as error:
                cause = error
            except RuntimeError as error:  # torch.save hides the OSError behind one of these
                cause = error.__context__ or error
        sys.exit(f"error: cannot write {path}: {cause}. Any earlier copy is intact.")


# ---- Whether a folder holds this run ----------------------------------------------------------------------------------------
# Repeating a command resumes its run, so a slip in --run-dir could continue another experiment or write over its results.
# These functions only read, and exit unless the folder is free or holds a run with the same script, flags and code. A fork
# that always starts in a new folder can do without them.

# These may change when a run resumes. All other flags define the run.
FREE_FLAGS = {"exp_name", "cuda", "track", "wandb_project_name", "wandb_entity", "capture_video", "save_model", "run_dir"}
FREE_FLAGS |= {"checkpoint_minutes", "stop_at", "save_every", "cuda_graphs", "buffer_device", "accept_code_change"}


def as_recorded(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags as config.json holds them: a tuple becomes a list, and a Path text."""
    return json.loads(json.dumps(flags, default=str))


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """What matches, without the hidden files of other programs, such as the ._NAME that macOS puts beside each file."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def check_flags(saved: dict[str, Any], path: Path, flags: dict[str, Any]) -> None:
    """Exit unless the config or checkpoint at `path` is of this script, and agrees in every flag that defines a run."""
    for key in ("script", "args", "id", "finished"):
        if key not in saved:
            sys.exit(f"error: {path} is damaged or not from these scripts, as it lacks a key: {key!r}")
    if saved["script"] != SCRIPT:
        sys.exit(f"error: {path.parent} holds a run of {saved['script']}, not of {SCRIPT}")

    defaults = asdict(Args())  # for the flags that are newer than the run
    old_flags = as_recorded(defaults | saved["args"])
    changes = []
    for name, value in flags.items():
        if name not in FREE_FLAGS and value != old_flags[name]:
            changes.append(f"{flag(name)} {old_flags[name]} (now {value})")
    if changes:
        advice = "Restore that, or use another --run-dir."
        sys.exit(f"error: the run in {path.parent} was started with {', '.join(changes)}. {advice}")


def training_version_of(saved: dict[str, Any]) -> int | None:
    """None if an edited script trained the run."""
    script_hash = saved.get("script_hash")
    if script_hash is None or script_hash in RELEASED:  # the first release recorded no hash
        return 1
    return saved.get("training_version")


def check_code(saved: dict[str, Any], folder: Path, flags: dict[str, Any]) -> None:
    """Exit unless this code trains as the run's own did, or the user accepts the change."""
    if saved.get("code_version") == CODE_VERSION:
        return
    if IS_UNEDITED and training_version_of(saved) == TRAINING_VERSION:
        return
    if flags["accept_code_change"]:
        return

    message = f"error: the code has changed since it trained the run in {folder}."
    own_code = folder / "code" / str(saved.get("script_hash"))
    if own_code.exists():
        words = with_plain_switches(sys.argv[1:]) if __name__ == "__main__" else ["FLAGS"]
        message += " These resume it with its own code, and show the change:"
        message += "\n  " + shlex.join(["python", str(own_code / SCRIPT_FILE), *words])
        for name, path in CODE_PATHS.items():
            message += "\n  " + shlex.join(["diff", str(own_code / name), str(path)])
    sys.exit(f"{message}\nTo train the new code, use another --run-dir, or add --accept-code-change.")


def check_absent(paths: list[Path], folder: Path) -> None:
    present = [path for path in paths if path.exists()]
    if present:
        sys.exit(f"error: cannot use --run-dir {folder}: it holds no run to resume, but it holds {present[0]}")


def files_of_attempt(folder: Path, run_id: str) -> list[Path]:
    """The logs and the snapshot of a process that died before its first checkpoint."""
    files = visible_files(folder, f"*tfevents*.{run_id}")
    for snapshot in visible_files(folder, "snapshots/step_*.pt"):
        if read_saved(snapshot).get("id") == run_id:
            files.append(snapshot)
    return files


class Found(NamedTuple):
    is_finished: bool  # the folder holds this run, and nothing is left to do
    leftovers: list[Path]  # what must go, as the run starts over


def check_folder(folder: Path, flags: dict[str, Any]) -> Found:
    """Exit unless the folder holds this run, or nothing that a new run would write over or inherit."""
    config = folder / "config.json"
    checkpoint = folder / "checkpoint.pt"
    results = [folder / f"{flags['exp_name']}.cleanrl_model", *visible_files(folder, "snapshots/*")]
    if not config.exists() and not checkpoint.exists():
        logs = [folder / "episodes.csv", folder / "progress.json", *visible_files(folder, "*tfevents*")]
        check_absent(results + logs, folder)
        return Found(is_finished=False, leftovers=[])

    path = config if config.exists() else checkpoint
    saved = read_saved(path)
    check_flags(saved, path, flags)
    if saved["finished"]:
        check_code(saved, folder, flags)
        return Found(is_finished=True, leftovers=[])
    if checkpoint.exists():  # whose own flags and code are checked when it is loaded
        return Found(is_finished=False, leftovers=[])
    if saved.get("global_step"):
        advice = "Put that back or, to start over, delete the folder or use another --run-dir."
        sys.exit(f"error: {folder} reached step {saved['global_step']}, but its checkpoint.pt is gone. {advice}")

    leftovers = files_of_attempt(folder, saved["id"])
    check_absent([path for path in results if path not in leftovers], folder)
    return Found(is_finished=False, leftovers=leftovers)


# ---- Logs -------------------------------------------------------------------------------------------------------------------
# A resumed run must show each step once, and a disk that is full for a minute must cost neither the run nor its curves. So the
# logs go on from the checkpoint's step, and what cannot be written waits in memory. In a fork, a plain SummaryWriter will do.


class GrowingFile:
    """Adds to the end of a file. A write that fails is repeated at the same place, so it leaves no torn record behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size  # the bytes that are known to be whole
        self.waiting = bytearray()

    def write(self, data: bytes) -> None:
        self.waiting += data

    def flush(self) -> None:
        try:
            with open(self.path, "r+b") as file:
                file.seek(self.size)
                file.write(self.waiting)
        except OSError:
            return  # the next flush tries again
        self.size += len(self.waiting)
        self.waiting.clear()


class EventFile:
    """Takes the place of TensorBoard's writer of events, whose thread dies at its first error, and with it the run."""

    def __init__(self, path: Path) -> None:
        self.file = GrowingFile(path)
        self.records = RecordWriter(self.file)
        self.flush_time = time.monotonic()

    def add_event(self, event: Any) -> None:
        self.records.write(event.SerializeToString())
        if time.monotonic() - self.flush_time >= 1:
            self.flush()

    def flush(self) -> None:
        self.file.flush()
        self.flush_time = time.monotonic()

    def close(self) -> None:
        self.flush()

    def get_logdir(self) -> str:
        return str(self.file.path.parent)


def open_writer(folder: Path, step: int, suffix: str) -> SummaryWriter:
    """A SummaryWriter that goes on from `step`, and has TensorBoard drop whatever a killed process logged after it."""
    pattern = f"*tfevents*{suffix}"
    older_files = set(visible_files(folder, pattern))
    purge_step = step + 1 if step > 0 else 0
    writer: Any = SummaryWriter(folder, purge_step=purge_step, filename_suffix=suffix)
    [new_file] = set(visible_files(folder, pattern)) - older_files
    writer.file_writer.event_writer.close()
    writer.file_writer.event_writer = EventFile(new_file)
    return writer


def markdown_table(flags: dict[str, Any]) -> str:
    """For TensorBoard's text tab. A character that Markdown or HTML would act on is written as its number."""
    escapes = {ord(character): f"&#{ord(character)};" for character in "|<&*`(\\\n"}
    rows = ["|param|value|", "|-|-|"]
    for name, value in flags.items():
        cell = str(value).translate(escapes)
        rows.append(f"|{name}|{cell}|")
    return "\n".join(rows)


def ended_episodes(infos: dict[str, Any]) -> list[tuple[int, float, int]]:
    """The environment, the score and the length of each episode that ended in a step, or in the reset after it."""
    episodes = []
    for info in (infos.get("final_info", {}), infos):
        if "episode" in info:
            has_ended = info["_episode"]  # Gymnasium's mask for the key "episode"
            for idx in np.flatnonzero(has_ended).tolist():
                score = float(info["episode"]["r"][idx])
                length = int(info["episode"]["l"][idx])
                episodes.append((idx, score, length))
    return episodes


def csv_line(row: tuple) -> bytes:
    cells = [str(value) for value in row]
    return (",".join(cells) + "\n").encode()


class Episodes:
    """The rows of episodes.csv. A checkpoint holds them too, so that a resumed run can write the file anew."""

    COLUMNS = ("global_step", "episodic_return", "episodic_length", "q_value")

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.rows: list[tuple] = []
        self.file: Any = None  # from the first `write_all` on

    def write_all(self) -> None:
        path = self.folder.path / "episodes.csv"
        lines = [csv_line(row) for row in (self.COLUMNS, *self.rows)]
        self.folder.write(path, b"".join(lines))
        self.file = GrowingFile(path)

    def add(self, step: int, score: float, length: int, q_value: float | None) -> None:
        row = (step, score, length, "" if q_value is None else q_value)
        self.rows.append(row)
        self.file.write(csv_line(row))
        with suppress(OSError):
            if self.folder.is_ours():
                self.file.flush()

    def recent_return(self) -> str:
        scores = [score for _, score, _, _ in self.rows[-20:]]
        if not scores:
            return "no episode has ended"
        return f"mean return {np.mean(scores):.2f} over the last {len(scores)} episodes"


class Stopwatch:
    """The time and the speed since some step."""

    def __init__(self, step: int) -> None:
        self.step = step
        self.time = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self.time

    def steps_per_second(self, step: int) -> float:
        return (step - self.step) / self.seconds()


class Progress:
    """How the run is going: progress.json for `mmdqn status`, and a bar on a terminal or else a line every minute."""

    def __init__(self, folder: Folder, step: int, last_step: int) -> None:
        self.folder = folder
        self.last_step = last_step
        self.since_report = Stopwatch(step)
        self.bar: Any = None

    def show_bar(self, step: int) -> None:
        self.bar = tqdm(initial=step, total=self.last_step, disable=None, leave=False)
        self.since_report = Stopwatch(step)

    def write_file(self, step: int, running: bool, error: str | None = None) -> None:
        speed = self.since_report.steps_per_second(step)
        self.since_report = Stopwatch(step)
        progress = {
            "running": running,
            "time": time.time(),
            "global_step": step,
            "last_step": self.last_step,
            "error": error,
            "steps_per_second": speed or None,
        }
        with suppress(OSError):  # it only informs, so its loss must not end a run
            self.folder.write_once(self.folder.path / "progress.json", json.dumps(progress).encode())

    def report_if_due(self, step: int, episodes: Episodes) -> None:
        if self.since_report.seconds() < 60:
            return
        speed = self.since_report.steps_per_second(step)
        self.write_file(step, running=True)
        if self.bar.disable:  # the output goes to a file or a pipe
            time_left = tqdm.format_interval((self.last_step - step) / speed)
            with suppress(OSError):
                print(f"step {step:,}: {speed:.0f} steps/s, {episodes.recent_return()}, {time_left} left", flush=True)


@contextmanager
def mirror_to_wandb(folder: Path, config: dict[str, Any], envs: Any) -> Iterator[str]:
    """Send Weights & Biases the videos, and what a SummaryWriter logs if its file's name ends in what this yields."""
    import wandb

    old_videos = visible_files(folder, "videos/*.mp4")
    # With sync_tensorboard=True, W&B links the event file into the folder that it watches, and reads it over and over.
    wandb.tensorboard.patch(save=False, root_logdir=str(folder))  # type: ignore[attr-defined]
    try:
        wandb_run = wandb.init(
            project=config["args"]["wandb_project_name"],
            entity=config["args"]["wandb_entity"],
            name=folder.name,
            dir=folder,
            id=config["id"],
            resume="allow",
            config=config["args"],
        )
        host = wandb_run.settings.host  # which WANDB_HOST changes
        yield f".tfevents.{int(time.time())}.{host}"  # W&B reads only a file with this in its name
    finally:
        close_envs(envs)  # completes the last video
        wandb.tensorboard.unpatch()  # type: ignore[attr-defined]
        new_videos = [video for video in visible_files(folder, "videos/*.mp4") if video not in old_videos]
        has_ended_well = config["finished"] or config["paused"]
        try:
            for video in new_videos:
                wandb.log({"videos": wandb.Video(str(video), format="mp4")})
            wandb.finish(exit_code=0 if has_ended_well else 1)
        except Exception as error:  # its service is a process of its own, and dies of a signal that is sent to a whole job
            with suppress(Exception):
                wandb.teardown()  # or it would fail again at exit
            error.__traceback__ = None  # W&B keeps the error. Its frames hold the emulator, and ALE would report a leak.
            error.__context__ = None
            print(f"warning: W&B may lack the last logs ({error!r}); {folder} has them all", file=sys.stderr)


# ---- The run ----------------------------------------------------------------------------------------------------------------
# A cluster ends a job with a signal, and a machine may fail at any time. Run saves a checkpoint at intervals and on a signal,
# always between two steps, and marks a run as finished only once its results are on the disk. A fork that logs for itself
# and never resumes does not need it.

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
SETUP = ("device", "threads", "versions", "script_hash", "code_version", "training_version")  # what trains, besides flags


def default_run_dir(args: Args) -> str:
    env_id = args.env_id.replace("/", "_")
    microseconds = time.time_ns() // 1000
    return f"runs/{env_id}__{args.exp_name}__{args.seed}__{microseconds}"


def new_config(args: Args) -> dict[str, Any]:
    """The config.json of a run that starts in this process."""
    has_gpu = args.cuda and torch.cuda.is_available()
    return {
        "format_version": FORMAT_VERSION,
        "script": SCRIPT,
        "args": as_recorded(asdict(args)),
        "versions": {package: version(package) for package in ("torch", "gymnasium", "ale-py", "numpy")},
        "device": f"cuda ({torch.cuda.get_device_name()})" if has_gpu else "cpu",
        "threads": torch.get_num_threads(),
        "script_hash": SCRIPT_HASH,
        "code_version": CODE_VERSION,
        "training_version": TRAINING_VERSION if IS_UNEDITED else None,
        "earlier_setups": [],
        "seconds": 0.0,  # of training before this process
        "id": os.urandom(16).hex(),
        "finished": False,
        "paused": False,
    }


def inherit_history(config: dict[str, Any], checkpoint: dict[str, Any]) -> None:
    """Make a new config that of the checkpoint's run, and note the run's last setup if this process has another."""
    config["id"] = checkpoint["id"]
    config["seconds"] = checkpoint.get("seconds")  # unknown before format 3
    config["earlier_setups"] = checkpoint.get("earlier_setups", [])
    last_setup = {key: checkpoint.get(key) for key in SETUP}
    this_setup = {key: config[key] for key in SETUP}
    if last_setup != this_setup:
        last_setup["until_step"] = checkpoint["global_step"]
        config["earlier_setups"].append(last_setup)


class Run:
    """What `train` talks to. It counts the steps, and decides when to log, to save and to stop."""

    def __init__(self, args: Args, last_step: int | None = None) -> None:
        self.args = args
        self.config = new_config(args)
        self.dir = Path(args.run_dir or default_run_dir(args))
        self.checkpoint = self.dir / "checkpoint.pt"

        check_folder(self.dir, self.config["args"])  # before the lock, whose file would be left in somebody else's folder
        self.folder = Folder(self.dir)
        found = check_folder(self.dir, self.config["args"])  # and again, now that nobody can change it
        self.config["finished"] = found.is_finished
        self.leftovers = found.leftovers

        self.global_step = 0
        self.last_step = last_step or args.total_timesteps
        self.stop_step = min(args.stop_at or self.last_step, self.last_step)  # where this process ends
        self.stop_signal = 0
        self.losses: Tensor | None = None  # TD loss and mean Q of the latest batch, and then any values of your own
        self.episodes = Episodes(self.folder)
        self.since_start = Stopwatch(0)  # of this process's training
        self.since_checkpoint = Stopwatch(0)
        self.previous_step = 0  # at the previous call of checkpoint_if_due

        # These come with `resume`.
        self.parts: dict[str, Any] = {}
        self.envs: Any = None
        self.writer: Any = None
        self.progress: Any = None

    # What `train` calls.

    def load_model_if_asked(self, network: nn.Module) -> None:
        if self.args.load_model is None or self.checkpoint.exists():
            return
        saved = read_saved(Path(self.args.load_model))
        weights = saved.get("q_network", saved)  # a model is the weights alone
        with failing_as(f"the weights in {self.args.load_model} do not fit this network and game"):
            network.load_state_dict(weights)

    @contextmanager
    def resume(self, envs: Any, obs: np.ndarray, **parts: Any) -> Iterator[SummaryWriter]:
        """Restore `envs`, `obs` and `parts` in place from any checkpoint, keep the logs open, and then finish or pause."""
        self.envs = envs
        self.parts = parts | {"global_generators": GlobalGenerators()}
        with self.folder.lock, ExitStack() as at_the_end:
            at_the_end.callback(close_envs, envs)
            at_the_end.callback(Graphed.graphs.clear)
            self.state(is_trial=True)  # so that what cannot be saved shows now, and not in an hour
            if self.checkpoint.exists():
                self.load_checkpoint(obs)
            self.check_training()

            self.catch_signals(at_the_end)
            self.take_folder()
            self.open_logs(at_the_end)
            self.since_start = Stopwatch(self.global_step)
            self.since_checkpoint = Stopwatch(self.global_step)
            self.previous_step = self.global_step
            yield self.writer

            if self.stop_step <= self.global_step < self.last_step:
                self.pause()
            else:
                self.finish()

    def log_step(self, infos: dict[str, Any]) -> None:
        """Count a step of every environment, and log the episodes that ended in it."""
        for idx, score, length in ended_episodes(infos):
            step = self.global_step + idx + 1
            q_value = None if self.losses is None else self.losses[1].item()
            self.episodes.add(step, score, length, q_value)
            self.writer.add_scalar("charts/episodic_return", score, step)
            self.writer.add_scalar("charts/episodic_length", length, step)
            self.progress.bar.set_postfix_str(self.episodes.recent_return(), refresh=False)
        self.global_step += self.args.num_envs
        self.progress.bar.update(self.args.num_envs)

    def log_losses(self) -> None:
        speed = self.since_start.steps_per_second(self.global_step)
        self.writer.add_scalar("charts/SPS", speed, self.global_step)
        if self.losses is not None:
            td_loss, q_value, *_ = self.losses.tolist()
            if not math.isfinite(td_loss):
                self.check_training()  # which exits
            self.writer.add_scalar("losses/td_loss", td_loss, self.global_step)
            self.writer.add_scalar("losses/q_values", q_value, self.global_step)
        self.progress.report_if_due(self.global_step, self.episodes)

    def checkpoint_if_due(self) -> None:
        """Also save any snapshot that is due, and exit after a signal."""
        is_due = self.since_checkpoint.seconds() >= 60 * self.args.checkpoint_minutes
        if self.is_snapshot_due():
            self.save_snapshot()
            if self.since_checkpoint.step == 0:  # a run with no checkpoint would start over, and delete its snapshots
                is_due = True
        self.previous_step = self.global_step

        if is_due or self.stop_signal:
            self.save_checkpoint()
            if self.stop_signal:  # it may have come during the save
                advice = f"To resume, repeat the command with --run-dir {self.dir}"
                with suppress(OSError):  # after a SIGHUP, the terminal is gone
                    tqdm.write(f"Stopped and saved at step {self.global_step}. {advice}", file=sys.stderr)
                sys.exit(128 + self.stop_signal)

    # Starting.

    def load_checkpoint(self, obs: np.ndarray) -> None:
        device = device_of(self.parts["q_network"])
        checkpoint = read_saved(self.checkpoint, mmap=device.type == "cuda")
        check_flags(checkpoint, self.checkpoint, self.config["args"])
        check_code(checkpoint, self.dir, self.config["args"])
        ale_version = checkpoint["versions"]["ale-py"]
        if ale_version != version("ale-py"):
            sys.exit(f"error: {self.checkpoint} needs ale-py=={ale_version}, as saved emulators differ between versions")

        inherit_history(self.config, checkpoint)
        with failing_as(f"{self.checkpoint} cannot restore the environment"):
            restore_envs(checkpoint, self.envs, obs)
        for name, part in self.parts.items():
            with failing_as(f"{self.checkpoint} cannot restore the part {name!r}"):
                restore_part(checkpoint, name, part, device)
        self.losses = copy.deepcopy(checkpoint["losses"])  # lets go of the mapped file
        self.episodes.rows = checkpoint["games"]
        self.global_step = checkpoint["global_step"]

    def catch_signals(self, at_the_end: ExitStack) -> None:
        """A signal only leaves a note, so that the run can be saved between two steps."""

        def note_signal(number: int, _frame: Any) -> None:
            self.stop_signal = number

        for number in STOP_SIGNALS:
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                usual_handler = signal.signal(number, note_signal)
                at_the_end.callback(signal.signal, number, usual_handler)

    def take_folder(self) -> None:
        self.folder.take()
        for leftover in self.leftovers:
            leftover.unlink(missing_ok=True)
        for name, source in CODE.items():  # the tools load this copy, and it can resume the run
            permissions = CODE_PATHS[name].stat().st_mode & 0o666  # a private file stays private
            self.folder.write(self.dir / "code" / SCRIPT_HASH / name, source, permissions)
        self.write_config()
        setup = f"device {self.config['device']}, threads {self.config['threads']}, script {SCRIPT_HASH}"
        print(f"Training {SCRIPT} on {self.args.env_id} from step {self.global_step} in {self.dir}: {setup}", flush=True)

    def open_logs(self, at_the_end: ExitStack) -> None:
        self.progress = Progress(self.folder, self.global_step, self.last_step)
        self.progress.write_file(self.global_step, running=True)
        at_the_end.push(self.record_the_end)

        mirror = mirror_to_wandb(self.dir, self.config, self.envs) if self.args.track else nullcontext("")
        wandb_suffix = at_the_end.enter_context(mirror)
        self.writer = open_writer(self.dir, self.global_step, f"{wandb_suffix}.{self.config['id']}")
        at_the_end.callback(self.writer.close)
        self.writer.add_text("hyperparameters", markdown_table(vars(self.args)), self.global_step)
        self.episodes.write_all()
        self.progress.show_bar(self.global_step)
        at_the_end.callback(self.progress.bar.close)

    # Saving.

    def record(self) -> dict[str, Any]:
        """The config as of this step. Its count of episodes tells a reader whether episodes.csv is whole."""
        record = dict(self.config)
        record["global_step"] = self.global_step
        record["games"] = len(self.episodes.rows)
        if record["seconds"] is not None:
            record["seconds"] = round(record["seconds"] + self.since_start.seconds(), 1)
        return record

    def write_config(self) -> None:
        text = json.dumps(self.record(), indent=2)
        self.folder.write(self.dir / "config.json", text.encode())

    def state(self, is_trial: bool = False) -> dict[str, Any]:
        """What a checkpoint holds. A trial also saves and loads each part, which is quick while the buffer is empty."""
        checkpoint = self.record()
        checkpoint["losses"] = self.losses
        checkpoint["games"] = self.episodes.rows
        save_envs(checkpoint, self.envs)
        for name, part in self.parts.items():
            with failing_as(f"a checkpoint cannot hold the part {name!r}"):
                save_part(checkpoint, name, part)
                if is_trial:
                    to_bytes(checkpoint[name])
        return checkpoint

    def check_training(self) -> None:
        """Exit rather than save what has diverged, or has come from a graph that is out of date."""
        for tensor in (self.losses, *self.parts["q_network"].parameters()):
            if tensor is not None and not tensor.isfinite().all():
                sys.exit(f"error: the loss or the weights are non-finite at step {self.global_step}; any checkpoint is kept")
        for graphed in list(Graphed.graphs):
            graphed.verify()

    def is_snapshot_due(self) -> bool:
        every = self.args.save_every
        if every is None:
            return False
        has_passed_a_multiple = self.global_step // every > self.previous_step // every
        return has_passed_a_multiple or self.global_step >= self.last_step

    def save_snapshot(self) -> None:
        self.check_training()
        snapshot = self.record()
        for name, part in self.parts.items():
            if holds_weights(part, self.parts["q_network"]):
                snapshot[name] = get_state(part)
        path = self.dir / "snapshots" / f"step_{self.global_step:09d}.pt"
        self.folder.write(path, partial(torch.save, snapshot))

    def save_checkpoint(self) -> None:
        self.check_training()
        self.writer.flush()
        checkpoint = self.state()
        chunks = []
        if hasattr(self.parts.get("rb"), "filled_chunks"):  # our own buffer, whose frames are compressed apart
            chunks = checkpoint["rb"].pop("frames", [])
        self.folder.write(self.checkpoint, partial(write_checkpoint, checkpoint, chunks))
        self.write_config()
        self.since_checkpoint = Stopwatch(self.global_step)

    # Ending.

    def pause(self) -> None:
        if self.since_checkpoint.step < self.global_step:
            self.save_checkpoint()
        self.config["paused"] = True
        self.write_config()
        advice = f"To resume, repeat the command with --run-dir {self.dir} and no --stop-at"
        tqdm.write(f"Paused at step {self.global_step}. {advice}")

    def finish(self) -> None:
        self.check_training()
        if self.args.save_model:
            model = final_model(self.parts["q_network"], self.envs, self.config)
            self.folder.write(self.dir / f"{self.args.exp_name}.cleanrl_model", partial(torch.save, model))
        self.writer.flush()
        self.episodes.write_all()
        self.config["finished"] = True
        self.write_config()  # the mark of completion comes last, and only then may the checkpoint go
        self.checkpoint.unlink(missing_ok=True)
        tqdm.write(f"Finished {self.global_step} steps: {self.episodes.recent_return()}")

    def cause_of_failure(self, error: BaseException | None) -> str | None:
        """None if the run finished, paused or was stopped by a signal."""
        if error is None:
            return None
        if isinstance(error, SystemExit):
            if isinstance(error.code, int):  # as after a signal
                return None
            return str(error).removeprefix("error: ")
        is_broken_pipe = isinstance(error, EOFError | ConnectionError)
        if is_broken_pipe and self.args.num_envs > 1:
            return f"an emulator's process died, most often for want of memory. Repeat with --run-dir {self.dir}"
        return repr(error)

    def record_the_end(self, _kind: Any, error: BaseException | None, _traceback: Any) -> None:
        """Python calls this when `resume` ends, with the error if there was one."""
        cause = self.cause_of_failure(error)
        first_line = None if cause is None else cause.split("\n")[0]
        with suppress(SystemExit):  # the folder may be another process's
            self.progress.write_file(self.global_step, running=False, error=first_line)
        if isinstance(error, EOFError | OSError):  # of the machine, such as a full disk, so a traceback would not help
            sys.exit(f"error: {cause}")


if __name__ == "__main__":
    train(tyro.cli(Args, description=__doc__, args=with_plain_switches(sys.argv[1:])))
