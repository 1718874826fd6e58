"""What the adapter contract gives an agent to do, and what it watches."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ace.protocols import ReflectorOutput, SkillManagerOutput
from ace.runners import Learner
from ace.skillbook import Skillbook, UpdateBatch
from ace.store import TraceRecord
from ace.testing.server import ModelServer
from ace.testing.wire import Reply, Request

SECRET = "tr0ub4dor-and-3-horses"
_MAX_REQUESTS = 30


@dataclass(frozen=True)
class ToolUse:
    """A call with `argument`. The tool gives `output`, as an error if it `fails`."""

    argument: str
    result: str
    fails: bool = False

    @property
    def output(self) -> str:
        return f"{self.result} DB_PASSWORD={SECRET}"


@dataclass(frozen=True)
class Script:
    """One run: the model asks for each of `uses`, then gives `answer`. With an `error`, its provider refuses."""

    task: str
    answer: str
    uses: Sequence[ToolUse] = ()
    error: str | None = None
    requests: list[Request] = field(default_factory=list)


class Roles:
    """A reflector and skill manager with no model. Each trace teaches one `harness` skill, which is not injected."""

    def __init__(self) -> None:
        self.traces: list[object] = []
        self.broken = False

    def reflect(self, *, question: str, **kwargs: Any) -> ReflectorOutput:
        if self.broken:
            raise RuntimeError("The reflector is out of order.")
        self.traces.append(kwargs["trace"])
        return ReflectorOutput(reasoning="", correct_approach="", key_insight=question)

    def update_skills(self, *, skillbook: Skillbook, **kwargs: Any) -> SkillManagerOutput:
        skillbook.add_skill("harness", f"Lesson {len(self.traces)}", insight="Noted.", keywords=["lesson"])
        return SkillManagerOutput(update=UpdateBatch("", []))


class Stage:
    """One test's world.

    The agent's model is `server`, or `respond` for a model in this process. Its tool is `look_up`, or anything else
    that gives a `ToolUse`'s output. ACE is `learner` for an integration, and `options` for a runner's `from_roles`.
    """

    def __init__(self, folder: Path, reply: Callable[["Stage", Script, Request], Reply]) -> None:
        self.folder = folder
        self.server = ModelServer(self.respond)
        self.scripts: list[Script] = []
        self.roles = Roles()
        self.skillbook = book = Skillbook.open(folder / "contract" / "skillbook.db")
        self.skills = [
            book.add_skill("context", "An order is late", insight="Ask the {carrier} first.", keywords=["order"]),
            book.add_skill("context", "A refund is due", insight='Quote the "net" price.', keywords=["refund"]),
        ]
        book.add_skill("harness", "The tool is slow", insight="Cache it.", keywords=["tool"])
        self.options: dict[str, Any] = {"skillbook": book, "reflector": self.roles, "skill_manager": self.roles}
        self.learner = Learner(**self.options)
        self._reply = reply
        self._numbers = itertools.count(101)

    def script(self, *, tools: bool = False, fails: bool = False) -> Script:
        n = next(self._numbers)
        uses = [ToolUse(f"shelf-{n}", f"found-{n}"), ToolUse(f"cellar-{n}", f"flooded-{n}", fails=True)]
        error = f"refused-{n}" if fails else None
        self.scripts.append(Script(f"Find parcel-{n}", f"delivered-{n}", uses if tools else (), error))
        return self.scripts[-1]

    def respond(self, request: Request) -> Reply:
        script = next((script for script in self.scripts if script.task in request.text), None)
        if script is None:
            return Reply("The request holds no task of the contract.", status=400)
        script.requests.append(request)
        if len(script.requests) > _MAX_REQUESTS:
            return Reply("The agent is going in circles. Does the model get each tool's output?", status=400)
        return self._reply(self, script, request)

    def look_up(self, key: str) -> str:
        """Look a key up."""
        use = next(use for script in self.scripts for use in script.uses if use.argument == key)
        if use.fails:
            raise LookupError(use.output)
        return use.output

    def records(self) -> list[TraceRecord]:
        inbox = self.skillbook.inbox
        return [record for state in ("waiting", "learned", "failed", "kept") for record in inbox.records(state)]
