"""Tell from a script's text whether it makes its target, on the same schedule, as one of ours does.

The rule is every statement of `train` that can change the target, with the steps at which it runs, and the helpers
that it calls. Acting, the loss and logging are no part of it, and nor is the way in which the loop spells its schedule.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache

from mmdqn_tools.diagnose._schedule import Compound, assignments, blocks_in, clauses_after, when

HELPERS = {"AveragedNetwork", "q_sensitivity", "older_shares", "merge_parameters", "merge_memory"}
NETWORKS = {"target_network", "averaged_network"}
STATE = NETWORKS | {"update_target", "new_target", "memory", "merge_rng"}
SCHEDULE = {"args", "step"} | {
    f"args.{flag}"
    for flag in "target_network_frequency learning_starts tau memory_size sensitivity_samples "
    "recency_prior recency_scale merge_weighting".split()
}

# Digests of each version of our rules. They are written out, as the installed scripts may themselves have been edited.
KNOWN = {
    "486db4724e3f": "copy",
    "1e5acef5db72": "copy",
    "18e7ffb8a7dd": "average",
    "9ff910a5dc18": "average",
    "8cdf7c9d2e4f": "merge",
    "a7ae42c6e665": "merge",
    "31c419b0dd21": "merge",
}
# Hashes of whole scripts, for a run whose folder has lost its copy.
RELEASED = {
    "c0c64ac4b8d3": "copy",
    "f57321b425f2": "copy",
    "84dcb8afae6e": "average",
    "cc9906b332b0": "merge",
}


def is_parts(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "parts"


def fills_parts(statement: ast.AST) -> bool:
    """Listing the target among the parts of a checkpoint does not change it."""
    targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
    return all(is_parts(target.value if isinstance(target, ast.Subscript) else target) for target in targets)


def network_read(node: ast.AST, methods: set[str]) -> ast.Name | None:
    """The network in `target_network(x)`, or in the call of another method that QNetwork defines."""
    if not isinstance(node, ast.Call):
        return None
    called = node.func.value if isinstance(node.func, ast.Attribute) and node.func.attr in methods else node.func
    return called if isinstance(called, ast.Name) and called.id in NETWORKS else None


def touches_rule(code: ast.AST, methods: set[str]) -> bool:
    if fills_parts(code):
        return False
    unused = code.value if isinstance(code, ast.Expr) else None  # a call whose result is dropped is there for its effect
    reads = {network_read(node, methods) for node in ast.walk(code) if node is not unused}
    for node in ast.walk(code):
        if isinstance(node, ast.Name) and node.id in STATE and node not in reads:
            return True
        if isinstance(node, ast.Subscript) and is_parts(node.value) and getattr(node.slice, "value", None) in STATE:
            return True
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node) in SCHEDULE:
            return True
    return False


def text_of(code: ast.stmt) -> list[str]:
    """Without docstrings, and without the signature of a function."""
    if isinstance(code, ast.FunctionDef | ast.ClassDef):
        body = code.body[1:] if ast.get_docstring(code) else code.body
        return [code.name, *(line for statement in body for line in text_of(statement))]
    call = getattr(code, "value", None)
    if isinstance(call, ast.Call) and ast.unparse(call) == "update_target()":
        return ["update_target()"]  # whatever becomes of the figure that it returns
    return [ast.unparse(code)]


def rule_of_block(block: list[ast.stmt], clauses: list[str], methods: set[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The text of each statement of the rule, after the clauses that say when it runs."""
    for statement in block:
        header = [node for node in ast.iter_child_nodes(statement) if not isinstance(node, ast.stmt)]
        is_counter = isinstance(statement, ast.For)  # a loop may count `step`, so only what it goes through is looked at
        if not isinstance(statement, Compound):
            if touches_rule(statement, methods):
                yield clauses, text_of(statement)
        elif getattr(statement, "name", None) in STATE | HELPERS or any(touches_rule(n, methods) for n in header[is_counter:]):
            yield clauses, text_of(statement)
        else:
            for inner, added in blocks_in(statement, clauses):
                yield from rule_of_block(inner, clauses + added, methods)
        clauses = clauses + clauses_after(statement, clauses)


@cache
def rule_in(source: bytes) -> tuple[str, ...]:
    definitions: dict[str, ast.FunctionDef | ast.ClassDef] = {}
    lines = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            definitions[statement.name] = statement
        elif HELPERS & {getattr(node, key, None) for node in ast.walk(statement) for key in ("id", "name", "asname")}:
            lines += text_of(statement)  # it may put something else under a helper's name
    if not definitions.keys() >= {"train", "QNetwork"}:
        return ()
    methods = {node.name for node in definitions["QNetwork"].body if isinstance(node, ast.FunctionDef)}
    lines += [line for name in sorted(HELPERS & definitions.keys()) for line in text_of(definitions[name])]
    values = assignments(definitions["train"])
    for clauses, text in rule_of_block(definitions["train"].body, [], methods):
        lines += [when(clauses, values), *text]
    reads = (network_read(node, methods) for node in ast.walk(definitions["train"]))
    return (*lines, *sorted({f"reads {network.id}" for network in reads if network}))


def digest(rule: tuple[str, ...]) -> str:
    return hashlib.sha256("\n".join(rule).encode()).hexdigest()[:12]


def kind_of(rule: tuple[str, ...]) -> str | None:
    return KNOWN.get(digest(rule))
