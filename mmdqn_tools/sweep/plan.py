"""Turn a sweep's request into a checked list of script commands."""

import contextlib
import dataclasses
import functools
import importlib
import io
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import tyro

import dqn_atari
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import GAME_SETS, game_name
from mmdqn_tools.scripts import import_script
from mmdqn_tools.sweep.flags import RESERVED as RESERVED
from mmdqn_tools.sweep.flags import (
    Ablations,
    Flags,
    _in_label,
    blamed_on,
    flag,
    group_ablations,
    group_flags,
    refuse_repeats,
    suggestion,
)
from mmdqn_tools.sweep.flags import field_name as field_name
from mmdqn_tools.sweep.job import FRAME_BYTES as FRAME_BYTES
from mmdqn_tools.sweep.job import NETWORK_BYTES as NETWORK_BYTES
from mmdqn_tools.sweep.job import Job, Needs
from mmdqn_tools.sweep.named import Variant, read_variants

LONGEST_FOLDER_NAME = 255  # bytes


def env_ids(games: Sequence[str]) -> list[str]:
    """Expand sets and spellings. Sets may overlap. A full id is kept, so that ALE/Pong-v5 keeps its sticky actions."""
    ids = []
    for word in games:
        for game in GAME_SETS.get(word.lower().replace("-", ""), [word]):
            ids.append(game if "-v" in game else f"{game_name(game)}NoFrameskip-v4")
            if "-v" in game:
                with blamed_on(f"--games {word}"):
                    dqn_atari.check_env_id(game)
            elif ids[-1] not in dqn_atari.ENV_IDS:  # the hint is a plain name too, so it brings no sticky actions
                hint = suggestion(word, [*dqn_atari.GAMES, *GAME_SETS])
                sys.exit(f"error: --games: {word!r} is no game, id or set of games{hint}. Only Atari games are supported.")
    return list(dict.fromkeys(ids))


def load_script(name: str, source: str = "--algorithms") -> ModuleType:
    """One of the five by name, or a script of the same shape by its path."""
    path = Path(name if name.endswith(".py") else f"{name}.py").resolve()
    if not path.is_file():
        if name.removesuffix(".py") not in ALGORITHMS:
            sys.exit(f"error: {source}: {name!r} is neither one of the five nor a file{suggestion(name, ALGORITHMS)}")
        return importlib.import_module(path.stem)
    script = import_script(path)
    if missing := [part for part in ("Args", "check_args", "FREE_FLAGS") if not hasattr(script, part)]:
        sys.exit(f"error: {source}: {path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


def defaults_of(script: ModuleType) -> dict[str, Any]:
    return dataclasses.asdict(script.Args())


def variants(script: ModuleType, flags: Flags, ablations: Ablations, label: str | None = None) -> dict[str, list[str]]:
    """The label and the flags of each point of a script's grid, using only the flags that it takes."""
    takes = defaults_of(script)
    shared = [word for name, words in flags.items() if name in takes for word in words]
    varied = [name for name in ablations if name in takes]
    found = {}
    for values in itertools.product(*(ablations[name] for name in varied)):
        choice = list(zip(varied, values, strict=True))
        point = "+".join([label or script.__name__, *(f"{name}={_in_label(value)}" for name, value in choice)])
        found[point] = shared + [word for name, value in choice for word in ablations[name][value]]
    return found


def own_flags(variant: Variant, script: ModuleType, flags: Flags, ablations: Ablations) -> Flags:
    """A variant's label stands for its flags, so nothing else may set them."""
    with blamed_on(variant.label):
        own = group_flags(variant.words, defaults_of(script), f"{script.__name__} does not take")
    for others, where in ((flags, "given to every run"), (ablations, "varied")):
        if both := own.keys() & others.keys():
            sys.exit(f"error: {flag(min(both))} is both set by the variant {variant.label!r} and {where}")
    return own


def labelled_commands(
    algorithms: Sequence[str], named: Sequence[str], vary: Sequence[str], words: Sequence[str]
) -> dict[str, tuple[ModuleType, list[str]]]:
    """Each label's script and flags. An algorithm is a variant that has its script's name and no flags."""
    scripts = [load_script(name) for name in algorithms]
    refuse_repeats("--algorithms", [script.__name__ for script in scripts])
    load_once = functools.cache(load_script)
    chosen = [(Variant(script.__name__, script.__name__), script) for script in scripts]
    chosen += [(variant, load_once(variant.script, "--variants")) for variant in read_variants(named)]
    defaults = {name: value for _, script in chosen for name, value in defaults_of(script).items()}
    flags, ablations = group_flags(words, defaults), group_ablations(vary, defaults)
    if both := flags.keys() & ablations.keys():
        sys.exit(f"error: {flag(min(both))} is both varied and given after --")
    commands: dict[str, tuple[ModuleType, list[str]]] = {}
    for variant, script in chosen:
        own = own_flags(variant, script, flags, ablations)
        if "stop_at" in flags and "stop_at" not in defaults_of(script):  # it alone would train to the end
            sys.exit(f"error: {script.__name__} has no --stop-at; sweep it on its own, or copy a newer script")
        for label, all_words in variants(script, flags | own, ablations, variant.label).items():
            first_script, first_words = commands.setdefault(label, (script, all_words))
            if (first_script.__file__, first_words) != (script.__file__, all_words):
                sys.exit(f"error: the label {label!r} is given to two different variants")
    return commands


def parse_and_check(script: ModuleType, label: str, words: list[str], seeds: Sequence[int]) -> Any:
    args = tyro.cli(script.Args, args=[*words, "--exp-name", label], prog=label)
    with blamed_on(label):
        for seed in {min(seeds), max(seeds)}:
            script.check_args(dataclasses.replace(args, seed=seed))
    return args


def declared_needs(script: ModuleType, args: Any) -> Needs | None:
    if not hasattr(script, "memory_needed"):
        return None
    memory = script.memory_needed(args)
    return Needs(memory.process, memory.tensors, memory.frames, memory.filled)


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """Every variant's script has the same things to say about the flags that they share."""
    try:
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            yield
    finally:
        lines = printed.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for at, line in enumerate(lines) if not (line.startswith("warning") and line in lines[:at]))


def refuse_other_experiment(job: Job, script: ModuleType) -> None:
    if not (saved := job.saved_config()):
        return
    if saved["script"] != (name := getattr(script, "SCRIPT", saved["script"])):
        sys.exit(f"error: {job.folder} holds a run of {saved['script']}, not of {name}. Use another label or --out.")
    # Compared as config.json holds them: a tuple as a list, and a Path as text.
    old, new = json.loads(json.dumps([defaults_of(script) | saved["args"], job.settings], default=str))
    if changed := [name for name in new if name not in script.FREE_FLAGS and new[name] != old[name]]:
        flags = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
        sys.exit(f"error: the run in {job.folder} was started with {flags}. Restore that, or use another --out.")


def plan(
    algorithms: Sequence[str],
    games: Sequence[str],
    seeds: Sequence[int],
    vary: Sequence[str],
    words: Sequence[str],
    out: Path,
    named: Sequence[str] = (),
) -> list[Job]:
    """Every run of the sweep, seed by seed and game by game, so that a partial study is already comparable."""
    for name, values in {"--algorithms": algorithms or named, "--games": games, "--seeds": seeds}.items():
        if not values:
            sys.exit(f"error: {name} needs at least one value")
    refuse_repeats("--seeds", seeds)
    ids = env_ids(games)
    commands = labelled_commands(algorithms, named, vary, words)
    with _each_warning_once():
        checked = [(script, own, parse_and_check(script, label, own, seeds)) for label, (script, own) in commands.items()]
    jobs = []
    for seed, env_id, (script, own_words, args) in itertools.product(seeds, ids, checked):
        folder = out.resolve() / f"{env_id.replace('/', '_')}__{args.exp_name}__{seed}"
        if len(folder.name.encode()) > LONGEST_FOLDER_NAME:
            sys.exit(f"error: the label {args.exp_name!r} is too long for a folder's name")
        settings = dataclasses.asdict(args) | {"env_id": env_id, "seed": seed, "run_dir": str(folder)}
        jobs.append(Job(Path(str(script.__file__)), settings, own_words, folder, declared_needs(script, args)))
        refuse_other_experiment(jobs[-1], script)
    return jobs
