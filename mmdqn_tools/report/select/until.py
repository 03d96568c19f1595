"""Decide where each run ends: at its own last step, or at the one step that --until names."""

from collections.abc import Sequence

from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.result import Result


def failure_note(run: Result) -> Note:
    return Note(f"{run.source} is left out: it failed, after step {run.steps:,}.", "failed runs", run.failure or "")


def finished_runs(results: Sequence[Result], notes: list[str]) -> list[Result]:
    notes += [failure_note(run) for run in results if run.failure]
    going = [run for run in results if not run.finished and not run.failure]
    notes += [Note(f"{run.source} is left out: it is unfinished, at step {run.steps:,}.", "unfinished runs") for run in going]
    if reached := [run.steps for run in going if run.steps > run.settings.get("learning_starts", 0)]:
        notes.append(f"--until {min(reached)} would score {counted(len(reached), 'unfinished run')}, with all others, there.")
    return [run for run in results if run.finished]


def ended_at(results: Sequence[Result], step: int, notes: list[str]) -> list[Result]:
    """The runs that have reached `step`, each without what it logged later."""
    kept = []
    for run in results:
        name = f"{run.source} ({run.algorithm} on {run.game}, seed {run.seed})"
        planned = int(run.settings.get("total_timesteps", 0)) if run.finished else 0  # PQN finishes a little before it
        has_reached = step <= max(run.steps, planned)
        if run.diagnostics is not None:
            run.diagnostics = run.diagnostics[run.diagnostics.index <= step]
        if run.failure and not has_reached:
            notes.append(failure_note(run))
        elif run.episodes is None and run.steps != step:
            text = f"{name} is left out: it is a final score alone, and --until {step} needs the score at that step."
            notes.append(Note(text, "scores without a curve"))
        elif not has_reached:
            text = f"{name} is left out: it has not reached step {step:,}, only {run.steps:,}."
            notes.append(Note(text, f"runs that have not reached step {step:,}"))
        else:
            run.steps = min(run.steps, step)
            if run.episodes is not None:
                run.episodes = run.episodes[run.episodes["global_step"] <= step]
            if run.failure:
                notes.append(Note(f"{name} counts, but it failed later.", "runs that failed later", run.failure))
            kept.append(run)
    return kept
