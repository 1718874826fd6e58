"""`LearnJob`: the work of `ace learn`, which adapters' import commands share: read, estimate, record, drain, report."""

import errno
import pickle
import tempfile
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ace.cli.common import command_settings, note, open_book, plural
from ace.cli.learn_result import LearnResult
from ace.cli.preview import RUNS_SHOWN, preview
from ace.cli.spending import Advance, approve, estimate_learning, make_ready, progress, side_by_side
from ace.errors import ACEError, LearningPausedError, TraceError
from ace.exported import UnknownRunError
from ace.intake import Intake, amend, stored_before
from ace.project import locate_book
from ace.providers import load_env
from ace.providers.meter import metering
from ace.providers.settings import ModelChoice, Settings
from ace.related import Users
from ace.runners import TraceAnalyser, is_pause
from ace.runners.options import roles_from
from ace.skillbook import Skillbook, SkillChange, UpdateOperation
from ace.steps.notices import HELD, leave_unsaid
from ace.store import Inbox, Spend, TraceState, store_exists
from ace.store.overview import summaries
from ace.text import count_tokens
from ace.traces import FieldRules, PreparedTrace, ReadProblem, Redactor, prepare, to_plain
from ace.traces.files.reading import Placed
from ace.traces.model import SCORES, SPANS
from ace.traces.telemetry.scores import LateScores
from ace_pipeline import CancellationToken, cancel_token_var

if TYPE_CHECKING:
    from ace.roles import Roles

_BOOKS_AT_ONCE = 8
_BATCH_TOKENS = 1_000_000
_PROBLEMS_SHOWN = 50
_SCORES_NAMED = 8


@dataclass
class _Work:
    """One book's part of a job. `given` and `due` have each trace's tokens, and `learned` each that was taken up."""

    given: dict[str, int]
    due: dict[str, int]
    to_amend: list[str] = field(default_factory=list)
    learned: dict[str, bool] = field(default_factory=dict)
    changes: list[SkillChange] = field(default_factory=list)
    strengthened: int = 0

    def sizes(self, epochs: int) -> list[int]:
        return [*self.due.values(), *list((self.given | self.due).values()) * (epochs - 1)]


@dataclass
class LearnJob:
    """The options of `ace learn`, and its work."""

    store: str | None = None
    name: str | None = None
    model: "ModelChoice | None" = None
    base_url: str | None = None
    concurrency: int | None = None
    max_cost: float | None = None
    dry_run: bool = False
    epochs: int = 1
    again: bool = False
    retry_failed: bool = False
    # For unattended runs, where nobody can accept an estimate or the local model.
    daily_limit: float | None = None
    record_only: bool = False
    # Whose store, `.env` and `ace.toml` count, in place of the working folder's.
    folder: Path | None = None
    # In place of `model`, `base_url` and those two files.
    settings: Settings | None = None
    rules: FieldRules | None = None
    users: Users | None = None
    cases: bool | None = None

    def book(self, *, create: bool = False) -> Skillbook:
        """An empty one in memory, if there is no store and none is to be created."""
        location, name = locate_book(self.store, self.name, self.folder or Path())
        return Skillbook.open(location, name) if create or store_exists(location) else Skillbook()

    def run(self, traces: Iterable[object]) -> LearnResult:
        """Nothing is stored until all is read and the estimate is accepted. `traces` may hold `ReadProblem`s."""
        settings, result, book = self._settings(), LearnResult(dry_run=self.dry_run), self.book()
        with _spool() as spool:  # redacted already; standard input cannot be read twice
            intake = Intake(book, settings.redactor, rules=self.rules, **settings.permissions(vars(self)))
            given, due = self._read(traces, intake, spool, result)
            if not given and result.problems:
                raise TraceError("No trace could be read, so nothing was changed.")
            work = self._work(book.inbox, given, due)
            roles = self._plan(settings, [work], result)
            if self.dry_run:
                return result
            if given and book.database.location == "memory":
                book = self.book(create=True)
            settings.start_review(book)
            for batch in _batches(spool):
                Intake(book).store_all(batch, again=self.again)
        self._learn(book, {book.name: work}, settings, roles, result)
        return result

    def run_waiting(self) -> LearnResult:
        """Learn from what waits in every book of the store, or in the one that is named."""
        settings, result = self._settings(), LearnResult(dry_run=self.dry_run)
        book = open_book(self.store, self.name)
        names = [book.name] if self.name else list(summaries(book.database))
        works = {name: self._work(Inbox(book.database, name), {}, {}) for name in names}
        for name in names if self.dry_run else ():
            inbox = Inbox(book.database, name)
            for record in islice(inbox.records("waiting"), RUNS_SHOWN):
                self._show(record.uid, inbox.body(record), settings.redactor, result)
        roles = self._plan(settings, works.values(), result)
        if not self.dry_run:
            self._learn(book, works, settings, roles, result)
        return result

    def _settings(self) -> Settings:
        if self.settings:
            return self.settings
        if self.folder is None:
            return command_settings(self.model, self.base_url)
        load_env(self.folder)
        return Settings.resolve(self.folder, model=self.model, base_url=self.base_url)

    def _read(
        self, traces: Iterable[object], intake: Intake, spool: IO[bytes], result: LearnResult
    ) -> tuple[dict[str, int], dict[str, int]]:
        """Spool what the inbox lacks. Returns the sizes of all traces, and of those that will be learned."""
        given: dict[str, int] = {}
        due: dict[str, int] = {}
        score_names: set[str] = set()
        for number, read in enumerate(traces, 1):
            item, place = (read.trace, read.place) if isinstance(read, Placed) else (read, "")
            try:
                trace = intake.admit(item, again=self.again)
            except UnknownRunError:
                result.unmatched_scores += 1
                continue
            except TraceError as error:
                result.problems.append(str(error) if isinstance(item, ReadProblem) else f"Trace {number}: {error}")
                if len(result.problems) <= _PROBLEMS_SHOWN:
                    note(result.problems[-1], "red")
                continue
            uid = trace.identity.uid
            is_late = isinstance(item, LateScores)
            result.skipped += uid in given and not is_late
            if self.dry_run and uid not in given:
                if not is_late:
                    self._show(uid, item, intake.redactor, result)
                elif isinstance(trace, PreparedTrace):  # the stored run, with its new scores
                    self._show(uid, trace.body, intake.redactor, result)
            score_names.update(_score_names(item))
            if isinstance(trace, PreparedTrace):
                if place and not trace.identity.display_name:
                    trace = replace(trace, identity=replace(trace.identity, display_name=place))
                given[uid] = due[uid] = count_tokens(str(trace.body))
                pickle.dump((trace, given[uid]), spool)
            else:
                given[uid] = trace.tokens
        self._note_scores(result.unmatched_scores, score_names if due else set())
        result.failed = len(result.problems)
        return given, due

    def _note_scores(self, unmatched: int, score_names: set[str]) -> None:
        if unmatched:
            note(
                f"Scores name {plural(unmatched, 'run')} that neither these files nor the book has. "
                "Give the scores together with their spans, or after them.",
                "yellow",
            )
        if score_names and not (self.rules and self.rules.has_judged):
            names = sorted(score_names)[:_SCORES_NAMED]
            note(f"No score is taken as the outcome. Name one of {', '.join(names)}, as in --outcome '{names[0]}>=1'.")

    def _show(self, uid: str, trace: object, redactor: Redactor | None, result: LearnResult) -> None:
        if len(result.runs) < RUNS_SHOWN:
            ruled = self.rules.apply(to_plain(trace)) if self.rules else trace
            result.runs.append(preview(uid, prepare(ruled, redactor=redactor).body))

    def _work(self, inbox: Inbox, given: dict[str, int], due: dict[str, int]) -> _Work:
        states: list[TraceState] = ["waiting", "failed"] if self.retry_failed else ["waiting"]
        waiting = {record.uid: record.tokens for state in states for record in inbox.records(state)}
        read_again = given if self.epochs > 1 else ()
        return _Work(given, due | waiting, stored_before(self.rules, inbox, read_again) if self.rules else [])

    def _plan(self, settings: Settings, works: Collection[_Work], result: LearnResult) -> "Roles | None":
        """Estimate the cost, and have it accepted. There are no roles if nothing is to be learned."""
        if self.rules:
            self.rules.check()
        sizes = [size for work in works for size in work.sizes(self.epochs)]
        roles = roles_from(settings) if sizes and not self.record_only else None
        result.estimate = estimate_learning(roles, sizes) if roles else Spend()
        due = sum(len(work.due) for work in works)
        if self.dry_run:
            result.waiting = due
            result.skipped += sum(len(work.given.keys() - work.due.keys()) for work in works)
            return None
        if due and roles:
            note(f"To learn: {plural(due, 'trace')}, for about {result.estimate}.")
        approve(result.estimate, self.daily_limit if self.max_cost is None else self.max_cost)
        return roles

    def _learn(
        self, book: Skillbook, works: dict[str, _Work], settings: Settings, roles: "Roles | None", result: LearnResult
    ) -> None:
        """`works` are by the name of a book in the same store as `book`."""
        inboxes = {name: Inbox(book.database, name) for name in works}
        for name, inbox in inboxes.items():
            if self.rules:
                amend(self.rules, inbox, works[name].to_amend)
            inbox.expire()
            if self.retry_failed:
                inbox.retry_failed()
        try:
            if roles:
                make_ready(roles.reflector, roles.skill_manager)
                self._drain_all(book, works, settings, roles, result)
        except LearningPausedError as error:
            result.stopped = str(error)
            note(f"The traces keep waiting. {error}", "red")
        except KeyboardInterrupt:
            note("Stopped. What was learned is saved, and `ace learn` takes up the rest.", "yellow")
            raise
        for name, work in works.items():
            for uid in work.given | work.learned:
                end = record.state if (record := inboxes[name].get(uid)) else "forgotten"
                result.failed += end == "failed"
                result.learned += work.learned.get(uid, False)
                result.skipped += end in ("learned", "forgotten", "kept") and not work.learned.get(uid)
            result.waiting += inboxes[name].counts()["waiting"]
            review = (book if name == book.name else Skillbook(book.database, name)).review
            result.held += review.count_held()
            result.unapproved += len(review.pending())

    def _drain_all(
        self, first: Skillbook, works: dict[str, _Work], settings: Settings, roles: "Roles", result: LearnResult
    ) -> None:
        token = CancellationToken()

        def drain(name: str, advance: Advance) -> None:
            if result.stopped or token.is_cancelled:
                return
            analyser = TraceAnalyser.from_roles(
                reflector=roles.reflector,
                skill_manager=roles.skill_manager,
                skillbook=first if name == first.name else Skillbook(first.database, name),
                concurrency=self.concurrency,
                dedupe=True,
                ace_settings=settings,
                users=self.users,
                cases=self.cases,
            )
            self._drain(analyser, works[name], result, advance, token)

        total = sum(len(work.sizes(self.epochs)) for work in works.values())
        at_once = 1 if self.concurrency or roles.reflector.concurrency else _BOOKS_AT_ONCE
        with (
            metering(first.ledger, self.max_cost, self.daily_limit) as meter,
            progress("Learning", total, meter, result.estimate) as advance,
            ThreadPoolExecutor(at_once, "ace-book") as pool,
        ):
            try:
                names = [name for name, work in works.items() if work.sizes(self.epochs)]
                if at_once == 1 or len(names) == 1:
                    for name in names:
                        copy_context().run(drain, name, advance)
                else:
                    side_by_side(pool, [partial(drain, name) for name in names], advance)
            finally:
                token.cancel()
        result.spend = meter.spent
        result.books = {name: work.changes for name, work in works.items() if work.learned}
        result.changes = [change for changes in result.books.values() for change in changes]
        result.strengthened = sum(work.strengthened for work in works.values())

    def _drain(
        self,
        analyser: TraceAnalyser,
        work: _Work,
        result: LearnResult,
        advance: Advance,
        token: CancellationToken,
    ) -> None:
        book = analyser.skillbook
        start, tagged = book.version, set()
        leave_unsaid(book.database, HELD)
        for epoch in range(1, self.epochs + 1):
            if epoch > 1:
                book.inbox.requeue(work.given | work.due)
            for done in analyser.drain(epoch=epoch, cancel_token=token):
                update = getattr(done.output, "skill_manager_output", None)
                work.learned[done.sample.uid] = work.learned.get(done.sample.uid, False) or update is not None
                if update:
                    tagged |= {each.skill_id for each in update.operations if _strengthens(each)}
                if is_pause(done.error):
                    result.stopped = result.stopped or str(done.error)
                else:
                    advance()
            if result.stopped or token.is_cancelled:
                break
        else:
            if book.version > start:
                cancel_token_var.set(token)
                analyser.consolidate()
        work.changes = book.diff(start)
        work.strengthened = len(tagged - {change.skill.id for change in work.changes})


def _score_names(trace: object) -> list[str]:
    scores = trace.get(SCORES, ()) if isinstance(trace, dict) and SPANS in trace else ()
    return [name for score in scores for name in score if not name.endswith(" label")]


def _strengthens(operation: UpdateOperation) -> bool:
    return operation.only_repeats or operation.metadata.get("delta") == 1


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ACEError(
            f"Cannot hold the traces in {tempfile.gettempdir()}: {error.strerror}. Nothing was learned. "
            "Free some space there, or set TMPDIR to another folder."
        ) from error


def _batches(spool: IO[bytes]) -> Iterator[list[PreparedTrace]]:
    """Small enough to hold in memory, and to keep each transaction short."""
    end = spool.tell()
    spool.seek(0)
    batch: list[PreparedTrace] = []
    size = 0
    while spool.tell() < end:
        trace, tokens = pickle.load(spool)
        batch.append(trace)
        size += tokens
        if size > _BATCH_TOKENS or len(batch) == 100 or spool.tell() == end:
            yield batch
            batch, size = [], 0
