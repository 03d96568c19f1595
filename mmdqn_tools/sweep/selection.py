"""A command selects from the study's table or adds to it, and whatever it leaves out means all that the study has."""

import itertools
import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mmdqn_tools import UserError, grouped
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.loading import Scripts
from mmdqn_tools.sweep.plan import all_flags, defining_flags, parse_flags
from mmdqn_tools.sweep.request import Request, check_typed_flags, env_ids, named_labels
from mmdqn_tools.sweep.table import Recipe, Run, Table, script_name, without

MOST_RUNS = 50_000
FIRST_SEEDS = (1, 2, 3, 4)  # of a new study


class Pair(NamedTuple):
    env_id: str
    seed: int


def pairs_of(runs: Collection[Run]) -> list[Pair]:
    return list(dict.fromkeys(Pair(run.env_id, run.seed) for run in runs))


def wanted_pairs(known: list[Pair], games: Sequence[str] | None, seeds: Sequence[int] | None) -> list[Pair]:
    """The pairs of one label. The known ones give what the command leaves out."""
    if games is None and seeds is None:
        return known
    if games is None:
        games = list(dict.fromkeys(pair.env_id for pair in known))
    if seeds is None:
        seeds = list(dict.fromkeys(pair.seed for pair in known)) or FIRST_SEEDS
    return [Pair(env_id, seed) for seed, env_id in itertools.product(seeds, games)]


def wanted_runs(labels: Collection[str], request: Request, table: Table) -> list[Run]:
    """A label of the study has its own pairs of game and seed, and a new label has all of the study's."""
    games = None if request.games is None else env_ids(request.games)
    runs_of = grouped(table, lambda run: run.label)
    all_pairs = pairs_of(table)

    pairs = {}
    for label in labels:
        known = pairs_of(runs_of[label]) or all_pairs
        pairs[label] = wanted_pairs(known, games, request.seeds)
    count = sum(map(len, pairs.values()))
    if count > MOST_RUNS:
        sys.exit(f"error: a sweep takes at most {MOST_RUNS:,} runs, not {count:,}. Split it by --games or --seeds.")

    runs = []
    for label in labels:
        runs += [Run(label, pair.env_id, pair.seed) for pair in pairs[label]]
    return runs


def nearest_recipes(run: Run, precedents: Sequence[Run], table: Table) -> list[Recipe]:
    """The distinct recipes of the precedents on the run's game, and of those with its seed, as far as there are any."""
    if run in table:
        return [table[run]]
    near = [other for other in precedents if other.env_id == run.env_id] or precedents
    nearer = [other for other in near if other.seed == run.seed] or near
    return list(dict.fromkeys(table[other] for other in nearer))


def precedents_of(label: str, named: Recipe | None, table: Table) -> list[Run]:
    """The runs from which the label's new runs take what the command leaves out of their recipes.

    Those are its own. A new label follows the one that it varies, else those of its script, else all.
    """
    own = [run for run in table if run.label == label]
    if own or named is None:
        return own
    unvaried = [run for run in table if run.label == named.variant.label]
    if unvaried:
        return unvaried
    same_script = [run for run in table if script_name(table[run].variant) == script_name(named.variant)]
    return same_script or list(table)


def agreed_recipe(run: Run, candidates: Sequence[Recipe], scripts: Scripts) -> Recipe:
    """The last one, if all would train the run alike. If not, only the user can choose."""
    chosen = candidates[-1]
    if len(candidates) == 1:
        return chosen

    script = scripts.load(run.label, chosen.variant)
    parsed = [parse_flags(run.label, all_flags(run.label, recipe, script), script) for recipe in candidates]
    for name in defining_flags(script):
        values = list(dict.fromkeys(str(getattr(args, name)) for args in parsed))
        if len(values) > 1:
            sys.exit(
                f"error: {run.folder(scripts.out).name} cannot take its flags from the study, whose runs differ in "
                f"{flag(name)} ({', '.join(values)}). Give its flags after --, or a bare -- for none."
            )
    return chosen


def recipes_for(runs: Sequence[Run], named: Recipe | None, request: Request, table: Table, scripts: Scripts) -> Table:
    """For the runs of one label. `named` is what the command says that the label stands for."""
    precedents = precedents_of(runs[0].label, named, table)
    agreed: dict[tuple[Recipe, ...], Recipe] = {}

    rows = {}
    for run in runs:
        recipes = nearest_recipes(run, precedents, table)
        if named is not None:
            inherited = [recipe.flags for recipe in recipes] or [()]  # a new study has no precedent
            recipes = [named._replace(flags=flags) for flags in inherited]
        if request.flags is not None:
            recipes = [recipe._replace(flags=tuple(request.flags)) for recipe in recipes]

        candidates = tuple(dict.fromkeys(recipes))
        if candidates not in agreed:
            agreed[candidates] = agreed_recipe(run, candidates, scripts)
        rows[run] = agreed[candidates]
    return rows


def select(request: Request, table: Table, deleted: set[str], scripts: Scripts) -> Table:
    """The rows that the command means, whether or not the table has them yet. A deleted label counts only if named."""
    request.check()
    if not table and request.games is None:
        raise UserError(f"--games is needed, as {scripts.out} holds no study.json of an earlier command")

    named = named_labels(request, without(deleted, table), scripts)
    table = without(deleted - named.keys(), table)
    labels = list(named) or list(dict.fromkeys(run.label for run in table))
    runs = wanted_runs(labels, request, table)

    rows: Table = {}
    for label, own_runs in grouped(runs, lambda run: run.label).items():
        rows |= recipes_for(own_runs, named.get(label), request, table, scripts)
    if request.flags is not None:
        check_typed_flags(request.flags, rows, scripts)
    return rows
