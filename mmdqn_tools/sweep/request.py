"""What a command names: its labels, games, seeds and flags."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import ale_py.roms

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import GAME_SETS, game_name, is_game
from mmdqn_tools.sweep.flags import Kind, Kinds, blamed_on, checked_flags, flag, refuse_repeats, suggestion
from mmdqn_tools.sweep.grid import Grid, label_of_point, points_of, read_grid
from mmdqn_tools.sweep.loading import Script, Scripts, file_named
from mmdqn_tools.sweep.named import Variant, read_variants
from mmdqn_tools.sweep.plan import own_flags
from mmdqn_tools.sweep.table import Recipe, Table, is_algorithm

MOST_LABELS = 1_000


@dataclass(frozen=True)
class Request:
    """In the command's own words. None stands for a part that it leaves out."""

    algorithms: Sequence[str] | None = None
    variants: Sequence[str] | None = None
    vary: Sequence[str] | None = None
    games: Sequence[str] | None = None
    seeds: Sequence[int] | None = None
    flags: Sequence[str] | None = None  # those after --

    @property
    def names_scripts(self) -> bool:
        return self.algorithms is not None or self.variants is not None

    @property
    def names_labels(self) -> bool:
        return self.names_scripts or bool(self.vary)

    @property
    def names_its_runs(self) -> bool:
        """Whether it has the same runs in any study."""
        return self.names_scripts and None not in (self.games, self.seeds)

    def check(self) -> None:
        if self.names_scripts and not (self.algorithms or self.variants):
            sys.exit("error: --algorithms needs at least one value")
        for name, values in (("--games", self.games), ("--seeds", self.seeds)):
            if values is not None and not values:
                sys.exit(f"error: {name} needs at least one value")
        refuse_repeats("--seeds", self.seeds or ())


def env_id_of(game: str) -> str:
    """A full id is kept, so that ALE/Pong-v5 keeps its sticky actions."""
    if "-v" in game:
        return game
    if not is_game(game):  # the hint is a plain name too, so it brings no sticky actions
        hint = suggestion(game, [*map(game_name, ale_py.roms.get_all_rom_ids()), *GAME_SETS])
        sys.exit(f"error: --games: {game!r} is no game, id or set of games{hint}. Only Atari games are supported.")
    return f"{game_name(game)}NoFrameskip-v4"


def env_ids(games: Sequence[str]) -> list[str]:
    """Expand sets and spellings. Sets may overlap."""
    names = []
    for word in games:
        set_name = word.lower().replace("-", "")
        names += GAME_SETS.get(set_name, [word])
    return list(dict.fromkeys(map(env_id_of, names)))


def kinds_of_any(loaded: Iterable[Script]) -> Kinds:
    """The flags that at least one of the scripts takes."""
    kinds: dict[str, Kind] = {}
    for script in loaded:
        kinds.update(script.kinds)
    return kinds


def named_variants(request: Request, scripts: Scripts) -> list[Variant]:
    """Those of --algorithms and of --variants."""
    variants = []
    for name in request.algorithms or ():
        label = name if name in ALGORITHMS else file_named(name).stem
        variants.append(scripts.locate(Variant(label, name), "--algorithms"))
    refuse_repeats("--algorithms", [variant.label for variant in variants])

    for typed in read_variants(request.variants or ()):
        variants.append(scripts.locate(typed, "--variants"))
    return variants


def algorithms_of(table: Table) -> list[Variant]:
    """Also those that the study has only in varied forms."""
    algorithms = {recipe.variant.label: recipe.variant for recipe in table.values() if is_algorithm(recipe.variant)}
    if not algorithms:
        sys.exit("error: the study has only named variants. Name those to vary, with --variants.")
    return list(algorithms.values())


def refuse_varied_own_flags(variant: Variant, script: Script, grid: Grid) -> None:
    """A variant's label stands for its flags, so nothing else may set them."""
    with blamed_on(variant.label):
        own = checked_flags(variant.words, script.kinds, f"{script.code.name} does not take")
    both = own.keys() & grid.keys()
    if both:
        sys.exit(f"error: {flag(min(both))} is both set by the variant {variant.label!r} and varied")


def refuse_too_many_labels(grids: Iterable[Grid]) -> None:
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MOST_LABELS:
        sys.exit(f"error: a sweep takes at most {MOST_LABELS:,} algorithms and variants, not {count:,}. Shorten --vary.")


def grids_of(variants: Sequence[Variant], vary: Sequence[str], scripts: Scripts) -> dict[Variant, Grid]:
    """A variant is varied only by the flags that its script takes."""
    loaded = {variant: scripts.load(variant.label, variant) for variant in variants}
    grid = read_grid(vary, kinds_of_any(loaded.values()))

    grids = {}
    for variant, script in loaded.items():
        refuse_varied_own_flags(variant, script, grid)
        grids[variant] = {name: values for name, values in grid.items() if name in script.kinds}
    refuse_too_many_labels(grids.values())
    return grids


def train_alike(label: str, first: Recipe, second: Recipe, scripts: Scripts) -> bool:
    """Whether two entries of one command mean the same, as --algorithms mm_dqn_atari and its entry in a set do."""
    if first == second:
        return True
    first_script = scripts.load(label, first.variant)
    second_script = scripts.load(label, second.variant)
    if first_script.code.files != second_script.code.files:
        return False
    return own_flags(label, first, first_script) == own_flags(label, second, second_script)


def named_labels(request: Request, table: Table, scripts: Scripts) -> dict[str, Recipe]:
    """The labels that the command names, and what each stands for. Empty if it means those of the study."""
    vary = request.vary or ()
    if request.names_scripts:
        grids = grids_of(named_variants(request, scripts), vary, scripts)
    elif not table:
        grids = grids_of([Variant(name, name) for name in ALGORITHMS], vary, scripts)
    elif vary:
        grids = grids_of(algorithms_of(table), vary, scripts)
        grids = {variant: grid for variant, grid in grids.items() if grid}
    else:
        return {}

    labels: dict[str, Recipe] = {}
    for variant, grid in grids.items():
        for point in points_of(grid):
            label = label_of_point(variant.label, point, scripts.out)
            recipe = Recipe(variant, point)
            labels.setdefault(label, recipe)
            if not train_alike(label, labels[label], recipe, scripts):
                sys.exit(f"error: the label {label!r} is given to two different variants")
    return labels


def check_typed_flags(words: Sequence[str], rows: Table, scripts: Scripts) -> None:
    """Exit unless one of the scripts takes each flag after --, and no label stands for any of them."""
    loaded = {}
    for run, recipe in rows.items():
        if (run.label, recipe) not in loaded:
            loaded[run.label, recipe] = scripts.load(run.label, recipe.variant)
    typed = checked_flags(words, kinds_of_any(loaded.values()))

    for (label, recipe), script in loaded.items():
        both = typed.keys() & own_flags(label, recipe, script).keys()
        if not both:
            continue
        name = min(both)
        if name in dict(recipe.point):
            sys.exit(f"error: {flag(name)} is both varied and given after --")
        sys.exit(f"error: {flag(name)} is both set by the variant {recipe.variant.label!r} and given to every run")
