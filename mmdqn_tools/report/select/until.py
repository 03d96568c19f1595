"""Decide where each run ends: at its own last step, or at the one step that --until names."""

from collections.abc import Sequence

from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.result import Result


def failure_note(run: Result) -> Note:
    text = f"{run.source} is left out: it failed, after step {run.steps:,}."
    return Note(text, "failed runs", private=run.failure or "")


def finished_runs(results: Sequence[Result], notes: list[str]) -> list[Result]:
    notes.extend(failure_note(run) for run in results if run.failure)

    unfinished = [run for run in results if not run.finished and not run.failure]
    for run in unfinished:
        notes.append(Note(f"{run.source} is left out: it is unfinished, at step {run.steps:,}.", "unfinished runs"))

    learning = [run for run in unfinished if run.steps > run.settings.get("learning_starts", 0)]
    if learning:
        step = min(run.steps for run in learning)
        notes.append(f"--until {step} would score {counted(len(learning), 'unfinished run')}, with all others, there.")
    return [run for run in results if run.finished]


def has_reached(run: Result, step: int) -> bool:
    """A finished run has reached its planned length, though PQN stops a little before it."""
    if step <= run.steps:
        return True
    return run.finished and step <= int(run.settings.get("total_timesteps", 0))


def described(run: Result) -> str:
    return f"{run.source} ({run.algorithm} on {run.game}, seed {run.seed})"


def why_not_scored_at(run: Result, step: int) -> Note | None:
    """None if the run can be scored at this step."""
    is_short = not has_reached(run, step)
    if is_short and run.failure:
        return failure_note(run)
    if run.episodes is None and run.steps != step:
        reason = f"it is a final score alone, and --until {step} needs the score at that step"
        return Note(f"{described(run)} is left out: {reason}.", "scores without a curve")
    if is_short:
        reason = f"it has not reached step {step:,}, only {run.steps:,}"
        return Note(f"{described(run)} is left out: {reason}.", f"runs that have not reached step {step:,}")
    return None


def ended_at(results: Sequence[Result], step: int, notes: list[str]) -> list[Result]:
    """The runs that have reached `step`, each without what it logged later."""
    kept = []
    for run in results:
        if run.diagnostics is not None:  # they are drawn even if the run has no score
            run.diagnostics = run.diagnostics[run.diagnostics.index <= step]

        objection = why_not_scored_at(run, step)
        if objection:
            notes.append(objection)
            continue

        run.steps = min(run.steps, step)
        if run.episodes is not None:
            run.episodes = run.episodes[run.episodes["global_step"] <= step]
        if run.failure:
            text = f"{described(run)} counts, but it failed later."
            notes.append(Note(text, "runs that failed later", private=run.failure))
        kept.append(run)
    return kept
