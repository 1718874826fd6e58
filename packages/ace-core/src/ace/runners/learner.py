"""Learning for any agent: give it a prompt, record its run, add feedback later."""

import asyncio
import copy
import logging
import os
import random
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, Unpack

from ace import process
from ace.background import Chore, Workers
from ace.errors import ACEError, ConfigError, InputError
from ace.identity import TraceIdentity
from ace.intake import Author, Intake, verdict_fields
from ace.protocols import ReflectorLike, SkillManagerLike
from ace.providers.meter import DAILY_LIMIT
from ace.providers.settings import ModelChoice, Settings, store_location
from ace.related import check_users
from ace.runners.draining import is_pause
from ace.runners.lazy_roles import LazyRoles
from ace.runners.options import DedupOptions, refuse_unknown
from ace.runners.recorder import Recorder, Write
from ace.runners.trace_analyser import TraceAnalyser
from ace.runners.unattended import Drainer, Outcome, has_had_its_share
from ace.skillbook import DEFAULT_BUDGET, Skillbook, SkillPrompt
from ace.skillbook.views import is_disabled, on_trial
from ace.steps import Step
from ace.store import open_database
from ace.traces import Json, PreparedTrace, Redactor, declared_identity, prepare, to_plain, warm_up
from ace.traces.model import CONVERSATION, USER
from ace.traces.parsing import marked
from ace.traces.plain import as_text

_BOOKS_KEPT = 256

LearnFrom = Literal["all", "failures", "none"] | float
Run = TypeVar("Run")
Id = str | int | uuid.UUID | None

logger = logging.getLogger("ace")

_warming = Chore(Workers("ace-warm-up", 1), warm_up)


def _as_id(name: Id) -> str | None:
    return None if name is None else str(name) or None


class LearnerOptions(DedupOptions, total=False):
    """The keywords of `Learner`, for adapters to pass on."""

    skillbook: Skillbook | str | os.PathLike[str] | None
    book: str
    learn_from: LearnFrom
    budget: int
    daily_limit: float
    holdout: float
    base_url: str | None
    reflector: ReflectorLike | Step | None
    skill_manager: SkillManagerLike | None


class Learner:
    """Learning for any agent: it gives the agent its skills, and learns from its runs in the background.

    It never raises once it is built, and never waits for learning: failures go to the `ace` logger.

    Args:
        model: The model that learns; else `ACE_MODEL`, else `ace.toml`. With none, runs are only recorded.
        skillbook: A book, or a store's path or URL; else `ACE_SKILLBOOK`, else the project's `.ace/skillbook.db`.
        book: The book's name within that store, or within the store of that book.
        learn_from: "all", "failures", "none", or a share from 0 to 1. Feedback queues a run that was passed over.
        budget: Tokens of skills in a prompt.
        daily_limit: Dollars a day for all unattended learning in the store.
        holdout: The share of conversations, or of runs that have none, that get no skills, to measure the lift against.
        users: "trusted" serves what the agent's users teach, which is otherwise held for `ace review`.
        cases: Show runs whose right answer is known as examples, to every user of this book.

    `ACE_DISABLED=1` makes every method do nothing.
    """

    def __init__(
        self,
        model: "ModelChoice | None" = None,
        *,
        skillbook: Skillbook | str | os.PathLike[str] | None = None,
        book: str = "default",
        learn_from: LearnFrom = "all",
        budget: int = DEFAULT_BUDGET,
        daily_limit: float = DAILY_LIMIT,
        holdout: float = 0.0,
        base_url: str | None = None,
        reflector: ReflectorLike | Step | None = None,
        skill_manager: SkillManagerLike | None = None,
        **tail: Unpack[DedupOptions],
    ) -> None:
        if learn_from not in ("all", "failures", "none") and (isinstance(learn_from, str) or not 0 <= learn_from <= 1):
            raise InputError(f'`learn_from` is "all", "failures", "none" or a share from 0 to 1, not {learn_from!r}.')
        if not 0 <= holdout <= 1:
            raise InputError(f"`holdout` is a share from 0 to 1, not {holdout!r}.")
        refuse_unknown(tail, DedupOptions, "Learner")
        check_users(tail.get("users"))
        if not isinstance(skillbook, Skillbook):
            self._store: Skillbook | str = store_location(skillbook)  # now, since the host may change folder
            self._name = book
        else:
            self._store, self._name = skillbook, skillbook.name if book == "default" else book
        self._learn_from, self._budget, self._holdout, self._daily_limit = learn_from, budget, holdout, daily_limit
        self._tail: DedupOptions = {"dedupe": True, **tail}
        # The learners that `for_book` makes are copies of this one, and share all from here to `_open`.
        self._root = self
        self._roles = LazyRoles(model, base_url, reflector, skill_manager, tail.get("redactor"))
        self._recorder = Recorder()
        self._drainer = Drainer(lambda name: self.for_book(name)._drain())
        self._others: weakref.WeakValueDictionary[str, Learner] = weakref.WeakValueDictionary()
        self._recent: dict[str, Learner] = {}
        self._warned: set[str] = set()
        self._open()

    @staticmethod
    def from_arguments(learner: "Learner | None", model: "ModelChoice | None", options: LearnerOptions) -> "Learner":
        """The learner of an adapter that takes either a ready one, or a model and options."""
        if learner is not None and (model is not None or options):
            raise InputError("Pass either `learner` or a model and options. A ready learner has its own.")
        return learner or Learner(model, **options)

    def _open(self) -> None:
        self._book = self._store if isinstance(self._store, Skillbook) and self._store.name == self._name else None
        process.reset_now_and_after_fork(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._started = False
        self._analyser: TraceAnalyser | None = None

    @property
    def enabled(self) -> bool:
        return not is_disabled()

    @property
    def skillbook(self) -> Skillbook:
        """Opened at first use. Unlike the methods, this raises if the store cannot be opened."""
        if self._book is None:
            database = self._store.database if isinstance(self._store, Skillbook) else open_database(self._store)
            self._book = Skillbook(database, self._name)
        return self._book

    def for_book(self, name: str) -> "Learner":
        """The same settings and store on another book, such as one tenant's, which is the only one that it writes."""
        if name == self._root._name:
            return self._root
        with self._root._lock:
            if (other := self._others.get(name)) is None:
                other = self._others[name] = copy.copy(self._root)
                other._name, other._tail = name, {**self._tail, "checkpoint_dir": None}
                other._open()
            self._recent.pop(name, None)
            self._recent[name] = other
            if len(self._recent) > _BOOKS_KEPT:
                del self._recent[next(iter(self._recent))]
            return other

    def for_run(self, book_for: Callable[[Run], str] | None, run: Run) -> "Learner | None":
        """The learner of the book that `book_for(run)` names, or this one if there is no `book_for`.

        None if ACE stays out of the run. One without a book of its own never falls back to a shared one.
        """
        if not self.enabled:
            return None
        if book_for is None:
            return self
        try:
            if not isinstance(name := book_for(run), str) or not name:
                raise InputError(f"It returned {name!r}, not a book's name.")
            return self.for_book(name)
        except Exception as error:  # noqa: BLE001 - the host must never fail because of ACE
            logger.error("`book_for` failed, so this run gets no skills and is not recorded. %r", error)
            return None

    def prompt(
        self, task: str | None = None, *, exclude: Collection[str] = (), conversation: Id = None, user: Id = None
    ) -> SkillPrompt:
        """The skills for `task`, as text to add to the system prompt; empty if there are none.

        All turns of one `conversation` are on the same side of the hold-out.
        """
        prompt, conversation, user = SkillPrompt(), _as_id(conversation), _as_id(user)
        try:
            if self.enabled:
                self._start()
                prompt = copy.copy(self.skillbook.as_prompt(task, self._budget, exclude=exclude))
            if prompt and not on_trial.get():
                lot = random.Random(f"{self._name} {conversation}") if conversation and self._holdout else random
                prompt = SkillPrompt(held_out=True) if lot.random() < self._holdout else prompt
                prompt.holdout = self._holdout
        except Exception as error:  # noqa: BLE001 - the host must never fail because of ACE
            self._log("This run gets no skills", error)
        prompt.conversation, prompt.user = conversation, user
        return prompt

    async def prompt_async(
        self, task: str | None = None, *, exclude: Collection[str] = (), conversation: Id = None, user: Id = None
    ) -> SkillPrompt:
        if not self.enabled:
            return SkillPrompt()
        return await asyncio.to_thread(self.prompt, task, exclude=exclude, conversation=conversation, user=user)

    def record(
        self,
        trace: object,
        *,
        prompt: SkillPrompt | None = None,
        success: bool | None = None,
        trace_id: str | None = None,
        source: str = "live",
        conversation: Id = None,
        user: Id = None,
        wait: bool = True,
    ) -> str:
        """Store a run for learning, and return its id for `feedback`. `prompt` is what the run was given.

        A turn of a `conversation` is read beside the one before it. That and `user` default to those of `prompt`.

        It returns once the run is stored, or has logged why it is not. `wait=False` returns before that, for a
        callback that may be on an event loop. Writes keep their order, and `wait()` and a normal exit finish them.
        """
        trace_id, write = self._run_write(trace, prompt, success, trace_id, source, conversation, user)
        if write and (wait or process.may_end_unannounced()):
            self._recorder.write(write)
        elif write:
            self._recorder.submit(write)
        return trace_id

    async def record_async(
        self,
        trace: object,
        *,
        prompt: SkillPrompt | None = None,
        success: bool | None = None,
        trace_id: str | None = None,
        source: str = "live",
        conversation: Id = None,
        user: Id = None,
    ) -> str:
        trace_id, write = self._run_write(trace, prompt, success, trace_id, source, conversation, user)
        if write:
            await asyncio.wrap_future(self._recorder.submit(write))
        return trace_id

    def feedback(
        self,
        trace_id: object,
        feedback: str = "",
        *,
        ground_truth: str | None = None,
        success: bool | None = None,
        by: Author = "owner",
    ) -> bool:
        """Attach a verdict to the newest run with this id, which is then learned again. True once it is stored.

        Pass `by="user"` with an end user's words or thumbs, so that what they teach is held.
        """
        write = self._feedback_write(str(trace_id), feedback, ground_truth, success, by)
        return write is not None and self._recorder.write(write)

    async def feedback_async(
        self,
        trace_id: object,
        feedback: str = "",
        *,
        ground_truth: str | None = None,
        success: bool | None = None,
        by: Author = "owner",
    ) -> bool:
        write = self._feedback_write(str(trace_id), feedback, ground_truth, success, by)
        return write is not None and await asyncio.wrap_future(self._recorder.submit(write))

    def wait(self, timeout: float | None = None) -> bool:
        """Block until what waits is learned, or learning is paused. False if `timeout` came first."""
        if self.enabled:
            self._start()
        return self._finish(timeout, others_too=True)

    async def wait_async(self, timeout: float | None = None) -> bool:
        return await asyncio.to_thread(self.wait, timeout)

    def finish(self, timeout: float) -> bool:
        """What a normal exit calls. It does not wait for another process, which will take over what is left."""
        return self._finish(timeout, others_too=False)

    def close(self) -> None:
        """Finish the learning in hand."""
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _finish(self, timeout: float | None, *, others_too: bool) -> bool:
        """The learner that `for_book` was called on waits for all of those books."""
        started = time.monotonic()
        if not self._recorder.finish(timeout):
            return False
        left = None if timeout is None else max(0, started + timeout - time.monotonic())
        return self._drainer.finish(None if self is self._root else self._name, left, others_too=others_too)

    def _start(self) -> None:
        """At first use: take up what an earlier process left, and load the secret scanner while the agent works."""
        if not self._started and not on_trial.get():
            self._started = True
            process.finish_at_exit(self._root)
            if self._learn_from != "none":
                process.import_what_the_host_peeks_at()
                _warming.wake()
                self._drainer.wake(self._name)

    def _run_write(
        self,
        trace: object,
        prompt: SkillPrompt | None,
        success: bool | None,
        trace_id: str | None,
        source: str,
        conversation: Id,
        user: Id,
    ) -> tuple[str, Write | None]:
        identity = TraceIdentity(source, str(trace_id or uuid.uuid4().hex))
        try:
            if not self.enabled or on_trial.get():
                return identity.trace_id, None
            self._start()
            plain = to_plain(trace)  # now, since the host may change its objects
            if trace_id is None:
                identity = declared_identity(plain) or identity
            # A ticket's or a session's id is given to many runs. A trace that names its revision is one run.
            id_is_shared = trace_id is not None and not (isinstance(plain, dict) and "ace.revision" in plain)
            names = {
                CONVERSATION: _as_id(conversation) or getattr(prompt, "conversation", None),
                USER: _as_id(user) or getattr(prompt, "user", None),
            }
            plain = marked(plain, {key: name for key, name in names.items() if name})
            store = partial(self._store_run, plain, identity, id_is_shared, prompt, success)
            return identity.trace_id, Write(f"trace {identity.uid}", store, len(as_text(plain)))
        except Exception as error:  # noqa: BLE001 - the host must never fail because of ACE
            self._log(f"Could not record trace {identity.uid}", error)
            return identity.trace_id, None

    def _store_run(
        self, plain: Json, identity: TraceIdentity, id_is_shared: bool, prompt: SkillPrompt | None, success: bool | None
    ) -> None:
        if success is not None:
            plain = marked(plain, {"success": success})
        intake = Intake(self.skillbook, self._redactor(), **self._permissions())
        trace = intake.admit(
            plain, identity=identity, given=getattr(prompt, "skill_ids", ()), id_is_shared=id_is_shared
        )
        if not isinstance(trace, PreparedTrace):
            if id_is_shared and trace.state != "forgotten":
                intake.book.inbox.renew(trace)
            return
        record = intake.store(
            trace,
            count_uses=True,
            learn=self._chooses(trace),
            held_out=getattr(prompt, "held_out", False),
            holdout=getattr(prompt, "holdout", 0.0),
            keep_body=self._learn_from != "none",
            id_is_shared=id_is_shared,
        )
        if record.state == "waiting":
            self._drainer.wake(self._name)

    def _redactor(self) -> Redactor | None:
        """Resolving the settings also loads `.env`, whose secrets are so redacted from the first trace on."""
        try:
            return self._roles.settings().redactor
        except ConfigError:  # learning reports it and sends nothing, but the run must still be recorded
            return self._roles.own_redactor

    def _permissions(self) -> dict[str, Any]:
        try:
            settings = self._roles.settings()
        except ConfigError:
            settings = Settings(Path())
        return settings.permissions(self._tail)

    def _chooses(self, trace: PreparedTrace) -> bool:
        if self._learn_from == "failures":
            return trace.success is False or (isinstance(trace.body, dict) and bool(trace.body.get("error")))
        if isinstance(self._learn_from, str):
            return self._learn_from == "all"
        return random.random() < self._learn_from

    def _feedback_write(
        self, trace_id: str, text: str, ground_truth: str | None, success: bool | None, by: Author
    ) -> Write | None:
        def store() -> None:
            body = prepare(verdict_fields(text, ground_truth, success, by), redactor=self._redactor()).body
            assert isinstance(body, dict)
            learn = self._learn_from != "none" and not (self._learn_from == "failures" and success)
            record = self.skillbook.inbox.add_feedback(trace_id, body, learn=learn, success=success)
            if record.state == "waiting" and learn:
                self._drainer.wake(self._name)

        if not self.enabled or on_trial.get():
            return None
        self._start()
        return Write(f"feedback on {trace_id}", store, len(str(text)))

    def _drain(self) -> Outcome:
        try:
            book = self.skillbook
        except InputError as error:  # a bad name is this book's fault, and must not pause the others
            self._log("Nothing is learned", error)
            return "empty"
        if not book.inbox.has_waiting() or (analyser := self._analyser or self._build_analyser()) is None:
            book.inbox.expire()
            return "empty"
        self._analyser = analyser
        results = analyser.drain(wait_for_turn=False, daily_limit=self._daily_limit, enough=has_had_its_share)
        pauses = {is_pause(result.error) for result in results}
        if any(pauses):
            return "paused"
        if not book.inbox.has_waiting():
            return "empty"
        return "more" if pauses else "locked"

    def _build_analyser(self) -> TraceAnalyser | None:
        settings = self._roles.settings()
        settings.start_review(self.skillbook)  # also with no model, for the sake of the workers
        roles = self._roles.get(quiet=self.skillbook.database.is_server)
        return roles and TraceAnalyser.from_roles(
            reflector=roles[0], skill_manager=roles[1], skillbook=self.skillbook, ace_settings=settings, **self._tail
        )

    def _log(self, consequence: str, error: Exception) -> None:
        """Each cause once, since it would otherwise repeat for every run."""
        if (message := f"{consequence}. {error}") not in self._warned:
            if len(self._warned) > 100:
                self._warned.clear()
            self._warned.add(message)
            logger.error("%s", message, exc_info=None if isinstance(error, ACEError) else error)
