"""The work of `ace openclaw import` and `sync`."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path

import typer
from filelock import FileLock

from ace import ACEError, InputError, Skillbook, Spend, TraceError
from ace.cli import LearnJob, LearnResult, emit_json, note, plural, say
from ace.traces import ReadProblem, identify
from ace_openclaw.agents_md import Given, Written, write_skills
from ace_openclaw.home import Home
from ace_openclaw.session_store import archived_count
from ace_openclaw.turns import Turn

_DAMAGE_SHOWN = 5


@dataclass
class Outcome:
    """What one agent's import came to. `damaged` entries are no failure, since no later run could mend them."""

    result: LearnResult = field(default_factory=LearnResult)
    known: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    damaged: list[ReadProblem] = field(default_factory=list)
    archived: int = 0
    written: Written | None = None
    errors: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        return {
            **self.result.to_dict(),
            "passed_over": self.passed_over,
            "damaged": len(self.damaged),
            "archived": self.archived,
            "agents_md": self.written and asdict(self.written),
            "errors": self.errors,
        }

    def print(self) -> None:
        self.result.print()
        if self.passed_over:
            kinds = ", ".join(f"{kind} {count:,}" for kind, count in self.passed_over.items())
            say(f"Turns passed over, which --include takes: {kinds}.")
        if self.archived:
            say(f"OpenClaw has archived or deleted entries of {plural(self.archived, 'session')}.")
        if written := self.written:
            verb = "holds" if not written.changed else "would hold" if self.result.dry_run else "now holds"
            rest = f" There is no room for {written.left_out:,} more." if written.left_out else ""
            say(f"{written.path} {verb} {plural(written.skills, 'skill')}.{rest}")


@dataclass
class Import:
    """An import of several agents. Each gets a copy of `job`, whose `max_cost` is for all of them together."""

    home: Home
    job: LearnJob
    since: datetime | None = None
    include: Collection[str] = ()

    def run(self, agents: list[str], *, sync: bool = False, workspace: Path | None = None) -> dict[str, Outcome]:
        """A run that overlaps another waits for it, and then finds the work done."""
        outcomes: dict[str, Outcome] = {}
        job = self.job
        with nullcontext() if job.dry_run else FileLock(self.home.ace_folder / ".lock", mode=0o600):
            for agent in agents:
                outcome = outcomes[agent] = self._learn(agent, replace(job, name=agent))
                if job.max_cost is not None:
                    job = replace(job, max_cost=max(0, job.max_cost - outcome.result.spend.dollars))
                if sync:
                    self._write(agent, workspace, outcomes)
        return outcomes

    def _book(self, agent: str) -> Skillbook:
        return replace(self.job, name=agent).book()

    def _learn(self, agent: str, job: LearnJob) -> Outcome:
        outcome = Outcome()
        outcome.result = job.run(self._traces(agent, outcome))
        outcome.result.skipped += outcome.known
        for problem in outcome.damaged[:_DAMAGE_SHOWN]:
            note(str(problem), "yellow")
        if more := outcome.damaged[_DAMAGE_SHOWN:]:
            note(f"{len(more):,} more are damaged.", "yellow")
        return outcome

    def _traces(self, agent: str, outcome: Outcome) -> Iterator[object]:
        book = self._book(agent)
        given = Given(book)
        try:
            for turn in self.home.turns(agent, outcome.damaged.append):
                if self.since and (time := turn.replied_at or turn.time) and time < self.since:
                    continue
                if turn.kind != "owner" and turn.kind not in self.include:
                    outcome.passed_over[turn.kind] += 1
                elif _is_learned(turn, book):
                    outcome.known += 1
                else:
                    yield {**turn.to_trace(), "skill_ids": given.at(turn.time)}
            if (store := self.home.session_store(agent)).is_file():
                outcome.archived = archived_count(store)
        except TraceError as error:  # the other agents still have their turn
            _fail(outcome, error)

    def _write(self, agent: str, workspace: Path | None, outcomes: dict[str, Outcome]) -> None:
        try:
            workspace = (workspace or self.home.workspace(agent)).resolve()
            for other, outcome in outcomes.items():
                if outcome.written and outcome.written.path.parent == workspace:
                    raise InputError(
                        f"{agent} shares the workspace of {other}, whose skills stay in it. Choose one with --agent."
                    )
            written = write_skills(self.home, agent, self._book(agent), workspace, dry_run=self.job.dry_run)
            outcomes[agent].written = written
        except (ACEError, OSError) as error:
            _fail(outcomes[agent], error)


def _is_learned(turn: Turn, book: Skillbook) -> bool:
    """Judged by the heading alone, so that old turns are not copied again at every run."""
    record = book.inbox.get(turn.identity.uid)
    if record is None or record.state in ("waiting", "failed"):
        return False
    return not record.is_outdated_by(identify(turn.heading()).digest)


def _fail(outcome: Outcome, error: Exception) -> None:
    outcome.errors.append(str(error))
    note(str(error), "red")


def report(outcomes: dict[str, Outcome], as_json: bool) -> None:
    """Exits with 1 if some work failed or was left."""
    results = [outcome.result for outcome in outcomes.values()]
    if as_json:
        counted = ("learned", "skipped", "failed", "waiting", "held", "unapproved")
        counts = {key: sum(getattr(each, key) for each in results) for key in counted}
        sums = {key: asdict(sum((getattr(each, key) for each in results), Spend())) for key in ("spend", "estimate")}
        emit_json({**counts, **sums, "agents": {agent: outcome.to_dict() for agent, outcome in outcomes.items()}})
    else:
        for agent, outcome in outcomes.items():
            say(f"Agent {agent}", "bold")
            outcome.print()
    if any(each.errors or each.result.failed or each.result.stopped for each in outcomes.values()):
        raise typer.Exit(1)
