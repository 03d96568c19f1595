"""Decide where each run ends: at its own last step, or at the one step that --until names."""

from collections.abc import Sequence

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result


def finished_runs(results: Sequence[Result], notes: list[str]) -> list[Result]:
    unfinished = [run for run in results if not run.finished]
    notes += [
        Note(f"{run.source} is left out: it is unfinished. It has reached step {run.steps:,}.", "unfinished runs")
        for run in unfinished
    ]
    if reached := [run.steps for run in unfinished if run.steps]:
        notes.append(
            f"--until {min(reached)} would score {len(reached)} run(s) that have not finished, with all others, at that step."
        )
    return [run for run in results if run.finished]


def has_reached(run: Result, step: int) -> bool:
    """PQN finishes at its last whole rollout, a little before its planned length. That counts as reaching it."""
    planned = int(run.settings.get("total_timesteps", 0)) if run.finished else 0
    return step <= max(run.steps, planned)


def ended_at(results: Sequence[Result], step: int, notes: list[str]) -> list[Result]:
    """The runs that have reached `step`, each without what it logged later."""
    kept = []
    for run in results:
        name = f"{run.source} ({run.algorithm} on {run.game}, seed {run.seed})"
        if run.episodes is None and run.steps != step:
            text = f"{name} is left out: it is a final score alone, and --until {step} needs the score at that step."
            notes.append(Note(text, "scores without a curve"))
        elif not has_reached(run, step):
            text = f"{name} is left out: it has not reached step {step:,}, only {run.steps:,}."
            notes.append(Note(text, f"runs that have not reached step {step:,}"))
        else:
            run.steps = min(run.steps, step)
            if run.episodes is not None:
                run.episodes = run.episodes[run.episodes["global_step"] <= step]
            if run.diagnostics is not None:
                run.diagnostics = run.diagnostics[run.diagnostics.index <= step]
            kept.append(run)
    return kept
