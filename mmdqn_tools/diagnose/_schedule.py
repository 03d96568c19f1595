"""Work out at which steps a statement of the training loop runs, however its loops and conditions are written.

They are turned into the clauses of a comprehension, such as "for step in range(...)" and "if step % period == 0".
Only plain arithmetic on the steps and on a few flags is worked out. No other code of the script is run.
"""

import ast
import itertools
from collections import Counter
from types import SimpleNamespace

Compound = ast.FunctionDef | ast.With | ast.For | ast.While | ast.If

EACH_PASS = "for global_step in range(0, TRIAL_STEPS, args.num_envs)"
TRIAL_STEPS = 200
TRIALS = {"num_envs": (1, 3, 8), "learning_starts": (0, 11, 14), "target_network_frequency": (5, 7), "train_frequency": (4,)}
FUNCTIONS = {"range": range, "max": max, "min": min}
FILLED_BUFFER = SimpleNamespace(can_sample=lambda: True)
# A larger number could set a step that the trials never reach.
TERMS = {
    "global_step",
    "step",
    "TRIAL_STEPS",
    "rb.can_sample",
    "0",
    "1",
    "2",
    *FUNCTIONS,
    *(f"args.{flag}" for flag in TRIALS),
}
COMPOUNDS = (ast.ListComp, ast.comprehension, ast.Call, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.IfExp)
OPERATORS = (ast.boolop, ast.unaryop, ast.cmpop, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def holds_a_jump(code: ast.AST, jumps: tuple[type, ...]) -> bool:
    """Those of an inner loop do not count."""
    if isinstance(code, ast.For | ast.While):
        return False
    return isinstance(code, jumps) or any(holds_a_jump(child, jumps) for child in ast.iter_child_nodes(code))


def clauses_after(statement: ast.stmt, clauses: list[str]) -> list[str]:
    """What a statement changes about when the rest of its block runs."""
    is_in_inner_loop = any(clause.startswith("for ") for clause in clauses[1:])
    jumps = (ast.Continue, ast.Break) if is_in_inner_loop else (ast.Continue,)  # leaving the main loop only ends the run
    if isinstance(statement, ast.If) and not statement.orelse and list(map(type, statement.body)) == [ast.Continue]:
        return [f"if not ({ast.unparse(statement.test)})"]
    stored = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if holds_a_jump(statement, jumps) or (clauses and "global_step" in stored):
        return [f"if {ast.unparse(statement)!r}"]
    return []


def loop_clause(loop: ast.For | ast.While, clauses: list[str]) -> str:
    """Where the main loop starts and stops has no bearing on the schedule, but its stride has."""
    if isinstance(loop, ast.While):
        return f"for _ in {ast.unparse(loop.test)!r}" if clauses else EACH_PASS
    ranges = [node for node in ast.walk(loop.iter) if isinstance(node, ast.Call) and ast.unparse(node.func) == "range"]
    strides = {ast.unparse(call.args[2]) if len(call.args) == 3 else "1" for call in ranges}
    if not clauses and ast.unparse(loop.target) == "global_step" and strides <= {"args.num_envs", "num_envs"}:
        return EACH_PASS
    return f"for {ast.unparse(loop.target)} in ({ast.unparse(loop.iter)})"


def blocks_in(statement: Compound, clauses: list[str]) -> list[tuple[list[ast.stmt], list[str]]]:
    """Each block of the statement, with the clause under which it runs."""
    if isinstance(statement, ast.With):
        return [(statement.body, [])]
    if isinstance(statement, ast.FunctionDef):
        return [(statement.body, [f"if {statement.name!r}"])]
    if isinstance(statement, ast.If):
        test = ast.unparse(statement.test)
        return [(statement.body, [f"if ({test})"]), (statement.orelse, [f"if not ({test})"])]
    return [(statement.body, [loop_clause(statement, clauses)]), (statement.orelse, [])]


def is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, COMPOUNDS):
        return all(map(is_arithmetic, ast.iter_child_nodes(node)))
    return isinstance(node, OPERATORS) or ast.unparse(node) in TERMS


def assignments(function: ast.AST) -> dict[str, ast.expr]:
    """The value of each name that is set only once, such as `period = args.target_network_frequency`."""
    nodes = list(ast.walk(function))
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    pairs = [(node.targets[0], node.value) for node in nodes if isinstance(node, ast.Assign)]
    for names, values in list(pairs):
        if isinstance(names, ast.Tuple) and isinstance(values, ast.Tuple):
            pairs += zip(names.elts, values.elts, strict=False)
    once = {name for name, count in stores.items() if count == 1} - TERMS - {"args", "rb"}
    return {name.id: value for name, value in pairs if isinstance(name, ast.Name) and name.id in once}


class SpelledOut(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.values:
            return node
        others = {name: value for name, value in self.values.items() if name != node.id}
        return SpelledOut(others).visit(ast.parse(ast.unparse(self.values[node.id]), mode="eval").body)


def when(clauses: list[str], values: dict[str, ast.expr]) -> str:
    """The passes of the loop in which the statement runs, under many small settings. Failing that, the clauses' text."""
    text = " ".join(clauses).replace(EACH_PASS, "in each pass")
    if clauses[:1] != [EACH_PASS]:
        return text
    passes = SpelledOut(values).visit(ast.parse(f"[global_step {' '.join(clauses)}]", mode="eval"))
    if not is_arithmetic(passes.body):
        return text
    code = compile(passes, "the schedule", "eval")
    names = {"__builtins__": FUNCTIONS, "TRIAL_STEPS": TRIAL_STEPS, "rb": FILLED_BUFFER}
    trials = [SimpleNamespace(**dict(zip(TRIALS, flags, strict=True))) for flags in itertools.product(*TRIALS.values())]
    try:
        return str([eval(code, names | {"args": args}) for args in trials])
    except (ArithmeticError, NameError, TypeError, ValueError):
        return text
