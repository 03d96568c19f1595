"""A study's commands, which its study.json remembers. A later command takes from them whatever it leaves out."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from mmdqn_tools import ALGORITHMS, UserError, runs
from mmdqn_tools.sweep.history import label_of
from mmdqn_tools.sweep.job import PER_RUN, Job
from mmdqn_tools.sweep.plan import Command, plan

LABELS = ("algorithms", "variants", "vary")  # the parts of a command that say which labels it trains


class Study:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.commands, self.options = self.read()
        self.planned: list[Command] = []

    def read(self) -> tuple[list[Command], dict[str, Any]]:
        """The commands, oldest first, and the latest one's --parallel and flags for a cluster."""
        path = self.out / "study.json"
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {"commands": [], "options": {}}
            return [Command(**command) for command in saved["commands"]], dict(saved["options"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error!r:.100}). Delete it, and type the whole command.") from error

    def commands_for(self, given: dict[str, Any]) -> list[Command]:
        """Naming no labels means all of the study's, but for those whose folders have all been deleted."""
        if self.commands and given.keys().isdisjoint(LABELS):
            present = set(map(label_of, self.out.glob("*__*__*")))
            kept = [command for command in self.commands if present.intersection(command.labels)]
            return [dataclasses.replace(command, **given) for command in kept or self.commands[-1:]]
        labels = {name: given.get(name, []) for name in LABELS}
        if given.keys().isdisjoint({"algorithms", "variants"}):
            labels["algorithms"] = list(ALGORITHMS)
        alike = [command for command in self.commands if all(getattr(command, name) == labels[name] for name in LABELS)]
        if not self.commands and "games" not in given:
            raise UserError(f"--games is needed, as {self.out} holds no study.json of an earlier command")
        return [dataclasses.replace((alike or self.commands or [Command()])[-1], **given | labels)]

    def plan(self, given: dict[str, Any], stop_at: int | None) -> list[Job]:
        """Where two commands disagree about a label, the later one counts."""
        jobs = []
        for command in self.commands_for(given):
            own = plan(command, self.out, stop_at, inherits_flags="flags" not in given)
            self.planned.append(dataclasses.replace(command, labels=sorted({job.label for job in own})))
            jobs += own
        latest = {job.label: job for job in jobs}
        same_script = [job for job in jobs if job.code.name == latest[job.label].code.name]
        agreeing = [job for job in same_script if not job.changes_from(latest[job.label].settings, but=PER_RUN)]
        return list({job.folder: job for job in agreeing}.values())

    def remember(self, options: dict[str, Any]) -> None:
        commands, _ = self.read()  # another sweep may have added one meanwhile
        for new in self.planned:
            commands = [old for old in commands if not covers(new, old)] + [new]
        saved = {"commands": [dataclasses.asdict(command) for command in commands], "options": options}
        self.out.mkdir(parents=True, exist_ok=True)
        runs.write_atomically(self.out / "study.json", json.dumps(saved, indent=2).encode())


def covers(new: Command, old: Command) -> bool:
    return all(set(getattr(old, name)) <= set(getattr(new, name)) for name in ("labels", "games", "seeds"))
