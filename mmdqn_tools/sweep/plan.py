"""Turn a sweep's request into a checked list of runs, with the scripts as they are now."""

import contextlib
import dataclasses
import functools
import io
import itertools
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import ale_py.roms
import tyro

from mmdqn_tools import ALGORITHMS, runs
from mmdqn_tools.games import GAME_SETS, game_name, is_game
from mmdqn_tools.scripts import code_of, import_script, one_of_the_five
from mmdqn_tools.sweep.flags import Ablations, Flags, blamed_on, flag, group_ablations, group_flags, refuse_repeats, suggestion
from mmdqn_tools.sweep.job import FRAME_BYTES, Job, Needs
from mmdqn_tools.sweep.named import Variant, read_variants
from mmdqn_tools.versions import Code

MOST_RUNS, MOST_LABELS = 50_000, 1_000
LONGEST_FOLDER_NAME = 255  # bytes
PROCESS_BYTES = 0.7e9  # a run without its emulators, its buffer and any stored copies
EMULATOR_BYTES = 0.05e9


@dataclasses.dataclass
class Command:
    """The runs that a command asks for, in its own words."""

    algorithms: Sequence[str] = ()
    variants: Sequence[str] = ()
    vary: Sequence[str] = ()
    games: Sequence[str] = ()
    seeds: Sequence[int] = (1, 2, 3, 4)
    flags: Sequence[str] = ()  # those after --
    labels: Sequence[str] = ()  # which the first three come to


class Script(NamedTuple):
    module: ModuleType
    code: Code
    defaults: dict[str, Any]


def env_ids(games: Sequence[str]) -> list[str]:
    """Expand sets and spellings. Sets may overlap. A full id is kept, so that ALE/Pong-v5 keeps its sticky actions."""
    names = [game for word in games for game in GAME_SETS.get(word.lower().replace("-", ""), [word])]
    for name in names:
        if "-v" not in name and not is_game(name):  # the hint is a plain name too, so it brings no sticky actions
            hint = suggestion(name, [*map(game_name, ale_py.roms.get_all_rom_ids()), *GAME_SETS])
            sys.exit(f"error: --games: {name!r} is no game, id or set of games{hint}. Only Atari games are supported.")
    return list(dict.fromkeys(name if "-v" in name else f"{game_name(name)}NoFrameskip-v4" for name in names))


def refuse_outside_modules(code: Code) -> None:
    """A run trains a copy of the code, so the copy must import the copies of the modules."""
    if all(path == code.path.parent / name for name, path in code.paths.items()):
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, source in code.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(source)
        for path in code_of(import_script(Path(folder, code.file_name))).paths.values():
            if not path.resolve().is_relative_to(Path(folder).resolve()):
                advice = "Use sys.path.append in place of insert, or move the module beside the script."
                sys.exit(f"error: a run's copy of {code.file_name} would still import {path}. {advice}")


def load_script(name: str, source: str) -> Script:
    """The bare name of one of the five is always the installed script, whatever the current folder holds."""
    path = Path(name if name.endswith(".py") else f"{name}.py").resolve()
    if name in ALGORITHMS or (name.removesuffix(".py") in ALGORITHMS and not path.is_file()):
        stem = name.removesuffix(".py")
        path, module = runs.INSTALLED / f"{stem}.py", one_of_the_five(stem)
    elif path.is_file():
        module = import_script(path)
    else:
        sys.exit(f"error: {source}: {name!r} is neither one of the five nor a file{suggestion(name, ALGORITHMS)}")
    if missing := [part for part in ("Args", "check_args") if not hasattr(module, part)]:
        sys.exit(f"error: {source}: {path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    refuse_outside_modules(code_of(module))
    return Script(module, code_of(module), dataclasses.asdict(module.Args()))


def grid(script: Script, label: str, flags: Flags, ablations: Ablations) -> Iterator[tuple[str, Flags]]:
    """The label and the flags of each point, using only the flags that the script takes."""
    shared = {name: words for name, words in flags.items() if name in script.defaults}
    varied = [name for name in ablations if name in script.defaults]
    for values in itertools.product(*(ablations[name] for name in varied)):
        choice = list(zip(varied, values, strict=True))
        point = "+".join([label, *(f"{name}={value}" for name, value in choice)])
        yield point, shared | {name: ablations[name][value] for name, value in choice}


def own_flags(variant: Variant, script: Script, flags: Flags, ablations: Ablations) -> Flags:
    """A variant's label stands for its flags, so nothing else may set them."""
    with blamed_on(variant.label):
        own = group_flags(variant.words, script.defaults, f"{script.code.name} does not take")
    for others, where in ((flags, "given to every run"), (ablations, "varied")):
        if both := own.keys() & others.keys():
            sys.exit(f"error: {flag(min(both))} is both set by the variant {variant.label!r} and {where}")
    return own


def labelled_commands(command: Command, out: Path, stop_at: int | None, inherits: bool) -> dict[str, tuple[Script, Flags]]:
    """Each label's script and flags. An algorithm is a variant that has its script's name and no flags."""
    scripts = [load_script(name, "--algorithms") for name in command.algorithms]
    refuse_repeats("--algorithms", [script.code.name for script in scripts])
    load_once = functools.cache(load_script)
    chosen = [(Variant(script.code.name, str(script.code.path)), script) for script in scripts]
    chosen += [(variant, load_once(variant.script, "--variants")) for variant in read_variants(command.variants)]
    defaults = {name: value for _, script in chosen for name, value in script.defaults.items()}
    flags = group_flags(command.flags, defaults, inherited=inherits)
    flags |= {} if stop_at is None else {"stop_at": ["--stop-at", str(stop_at)]}
    ablations = group_ablations(command.vary, defaults, out)
    if both := flags.keys() & ablations.keys():
        sys.exit(f"error: {flag(min(both))} is both varied and given after --")
    count = sum(math.prod(len(ablations[name]) for name in ablations.keys() & script.defaults) for _, script in chosen)
    if count > MOST_LABELS:
        sys.exit(f"error: a sweep takes at most {MOST_LABELS:,} algorithms and variants, not {count:,}. Shorten --vary.")
    commands: dict[str, tuple[Script, Flags]] = {}
    for variant, script in chosen:
        own = own_flags(variant, script, flags, ablations)
        if "stop_at" in flags and "stop_at" not in script.defaults:  # it alone would train to the end
            sys.exit(f"error: {script.code.name} has no --stop-at; sweep it on its own, or copy a newer script")
        for label, all_flags in grid(script, variant.label, flags | own, ablations):
            first_script, first_flags = commands.setdefault(label, (script, all_flags))
            if (first_script.code.files, first_flags) != (script.code.files, all_flags):
                sys.exit(f"error: the label {label!r} is given to two different variants")
    return commands


def memory_needs(script: Script, args: Any) -> Needs:
    """Whatever a script's own estimate has beyond its process and its buffer lies on the training device."""
    size = getattr(args, "buffer_size", 0)
    process = PROCESS_BYTES + getattr(args, "num_envs", 1) * EMULATOR_BYTES
    filled = min(size, args.total_timesteps) * FRAME_BYTES
    peak = script.module.memory_needed(args) if hasattr(script.module, "memory_needed") else None
    tensors = max(peak - process - filled, 0) if isinstance(peak, float) else 0  # a variant may have none, or another kind
    return Needs(process, tensors, size * FRAME_BYTES, filled)


def model_job(label: str, script: Script, flags: Flags, ids: Sequence[str], seeds: Sequence[int]) -> Job:
    """What all of a label's runs share. The script itself checks its flags, the games and the seeds."""
    args = tyro.cli(script.module.Args, args=[*itertools.chain(*flags.values()), "--exp-name", label], prog=label)
    with blamed_on(label):
        for env_id, seed in itertools.product(ids, {min(seeds), max(seeds)}):
            script.module.check_args(dataclasses.replace(args, env_id=env_id, seed=seed))
    free_flags = runs.FREE_FLAGS.union(getattr(script.module, "FREE_FLAGS", ()))
    defining = {name: value for name, value in script.defaults.items() if name not in free_flags}
    return Job(script.code, dataclasses.asdict(args), flags, Path(), memory_needs(script, args), defining)


def plan(command: Command, out: Path, stop_at: int | None = None, inherits_flags: bool = False) -> list[Job]:
    """Every run of the sweep, seed by seed and game by game, so that a partial study is already comparable."""
    games, seeds = command.games, command.seeds
    for name, values in {"--algorithms": command.algorithms or command.variants, "--games": games, "--seeds": seeds}.items():
        if not values:
            sys.exit(f"error: {name} needs at least one value")
    refuse_repeats("--seeds", seeds)
    ids = env_ids(games)
    commands = labelled_commands(command, out, stop_at, inherits_flags)
    if (count := len(commands) * len(ids) * len(seeds)) > MOST_RUNS:
        sys.exit(f"error: a sweep takes at most {MOST_RUNS:,} runs, not {count:,}. Split it by --games or --seeds.")
    try:
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            models = [model_job(label, script, flags, ids, seeds) for label, (script, flags) in commands.items()]
    finally:  # every variant's script has the same warnings about the flags that they share, and each is shown once
        lines = printed.getvalue().splitlines(keepends=True)
        sys.stderr.writelines({line if line.startswith("warning") else at: line for at, line in enumerate(lines)}.values())
    jobs = []
    for seed, env_id, model in itertools.product(seeds, ids, models):
        folder = out / f"{env_id.replace('/', '_')}__{model.label}__{seed}"
        if len(folder.name.encode()) > LONGEST_FOLDER_NAME:
            sys.exit(f"error: the label {model.label!r} is too long for a folder's name")
        settings = model.settings | {"env_id": env_id, "seed": seed, "run_dir": str(folder)}
        jobs.append(dataclasses.replace(model, settings=settings, folder=folder))
    return jobs
