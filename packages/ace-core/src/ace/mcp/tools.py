"""The tools. Each blocks, and runs on a worker thread in a context of its own."""

import itertools
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ace.errors import ACEError
from ace.mcp import paths, requests
from ace.mcp.errors import ToolError, tool_error
from ace.mcp.sessions import Session
from ace.mcp.settings import MAX_SAMPLES
from ace.mcp.shared import NO_MODEL
from ace.mcp.speakers import client_run, client_verdict
from ace.protocols import Sample, SimpleEnvironment
from ace.runners import ACELiteLLM
from ace.runners.draining import is_pause
from ace.skillbook import Skillbook, SkillPrompt
from ace.traces import identify
from ace_pipeline import SampleResult, cancel_token_var

Reply = dict[str, object]

_SOURCE = "mcp"
_WAITS = "What was recorded waits in the session's inbox."


@dataclass(frozen=True)
class Tool:
    """`run`'s docstring is the description. `before` runs first, outside the session's queue for learning."""

    request: type[requests.Request]
    run: Callable[[Session, Any], Reply]
    kind: Literal["reads", "asks", "records", "learns", "files"]
    before: Callable[[Session, Any], None] | None = None


def ask(session: Session, request: requests.Ask) -> Reply:
    """Have the server's model answer a question, using the session's skills."""
    _check_length(session, "question", request.question, request.context)
    book = session.book()
    session.start_metering()
    if session.settings.safe_mode:  # the runner would count a use of each skill
        agent = session.named_roles(request.session_config).agent
        output = agent.generate(question=request.question, context=request.context, skillbook=book)
        return {"answer": output.final_answer, "skill_count": _count(book)}
    answer = session.runner(request).ask(request.question, request.context)
    session.answers.append(answer.trace)
    return {"answer": str(answer), "skill_count": _count(book)}


def check_samples(session: Session, request: requests.LearnSamples) -> None:
    count, most = len(request.samples), min(session.settings.max_samples_per_call, MAX_SAMPLES)
    if count > most:
        message = f"A call takes {most} samples, not {count}. Nothing was learned. Send them in parts."
        raise ToolError("VALIDATION_ERROR", message, sample_count=count, max_samples_per_call=most)
    for index, sample in enumerate(request.samples):
        _check_length(session, f"samples[{index}]", sample.question, sample.context)


def learn_samples(session: Session, request: requests.LearnSamples) -> Reply:
    """Have the server's model answer each sample, and learn from how that compares with its ground truth."""
    runner, book = session.runner(request), session.book()
    samples = [Sample(each.question, each.context, each.ground_truth) for each in request.samples]
    session.learner().wait()  # or it would take up these samples too, and they would be paid for twice
    before = _start_learning(session)
    if request.is_trusted:
        results = runner.learn(samples, SimpleEnvironment(), request.epochs, cancel_token=cancel_token_var.get(None))
    else:
        results = _learn_strangers_samples(runner, samples)
    errors = [result.error for result in results if result.error]
    if errors and len(errors) == len(results):
        raise tool_error(errors[0], _WAITS if book.inbox.has_waiting() else "")
    outcome = {"processed": len(results) - len(errors), "failed": len(errors), **_counts(book, before)}
    if errors:
        return {**outcome, "error": tool_error(errors[0]).to_dict()}
    session.resume()
    return outcome


def _learn_strangers_samples(runner: ACELiteLLM, samples: list[Sample]) -> list[SampleResult]:
    """Once each, as a lesson that is held changes no later answer."""
    traces, failures = [], []
    for sample in samples:
        try:
            answer = runner.ask(sample.question, sample.context)
        except ACEError as error:
            failures.append(SampleResult(sample, None, error, "AgentStep"))
        else:
            traces.append({**answer.trace, **client_verdict("", sample.ground_truth, is_trusted=False)})
    return [*failures, *runner.learn_from_traces(traces, cancel_token=cancel_token_var.get(None))]


def record_feedback(session: Session, request: requests.LearnFeedback) -> None:
    """Store the feedback before it is learned, so that neither a time-out nor a missing model loses it."""
    texts = (request.question, request.answer, request.feedback, request.context, request.ground_truth or "")
    _check_length(session, "feedback", *texts)
    session.roles(request.session_config)
    intake, trace = session.intake(), _feedback_trace(session, request)
    if intake.record(trace).state == "failed":
        intake.record(trace, again=True)


def learn_feedback(session: Session, request: requests.LearnFeedback) -> Reply:
    """Learn from feedback on the given question and answer."""
    book, trace = session.book(), _feedback_trace(session, request)
    before = _start_learning(session)
    try:
        runner = session.runner(request)
    except ACEError as error:
        raise tool_error(error, _WAITS) from error
    (result,) = runner.learn_from_traces([trace], cancel_token=cancel_token_var.get(None))
    if result.error:
        raise tool_error(result.error, _WAITS if is_pause(result.error) else "The feedback is listed as failed.")
    record = book.inbox.get(identify(trace).identity.uid)
    if record and record.state == "failed":  # in another learner's hands
        raise ToolError("PROVIDER_ERROR", f"{record.error} The feedback is listed as failed.")
    counts = _counts(book, before)
    session.resume()
    return {"learned": True, **counts}


def _feedback_trace(session: Session, request: requests.LearnFeedback) -> dict[str, object]:
    """Named by what the caller gave, so a repeated call is learned once. A matching `ask` adds how it got there."""
    given = request.model_dump(exclude={"session_id", "session_config"})
    name = uuid.uuid5(uuid.NAMESPACE_OID, ascii(given)).hex
    exchange = (request.question, request.answer)
    asked = next((run for run in [*session.answers][::-1] if (run["question"], run["answer"]) == exchange), {})
    known: dict[str, object] = {key: asked[key] for key in ("context", "reasoning", "skill_ids") if key in asked}
    stated = {key: given[key] for key in ("question", "answer", "context") if given[key]}
    verdict = client_verdict(request.feedback, request.ground_truth, is_trusted=request.is_trusted)
    return {**known, **stated, **verdict, "ace.trace_identity": f"{_SOURCE}:{name}", "ace.revision": 1}


def get_skills(session: Session, request: requests.GetSkills) -> Reply:
    """List the session's skills, oldest first, with totals."""
    book = session.book(create=False).for_agents()
    snapshot = book.snapshot()
    with snapshot.lock:
        wanted = (skill for skill in snapshot.skills.values() if skill.active or request.include_invalid)
        skills = [
            {
                "id": skill.id,
                "content": skill.insight or skill.issue,
                "topic": skill.section,
                "helpful": skill.helpful_count,
                "harmful": skill.harmful_count,
                "neutral": skill.neutral_count,
            }
            for skill in itertools.islice(wanted, request.limit)
        ]
        return {"stats": book.stats(), "skills": skills}


def save(session: Session, request: requests.FileRequest) -> Reply:
    """Write the session's skills to a JSON file. They are kept between restarts without this."""
    path, book = paths.resolve_inside_root(request.path, session.settings, session.store), session.book(create=False)
    paths.check_replaceable(path)
    book.save_to_file(path)
    return {"path": str(path), "saved_skill_count": _count(book)}


def load(session: Session, request: requests.FileRequest) -> Reply:
    """Replace the session's skills with those of a file."""
    path = paths.resolve_inside_root(request.path, session.settings, session.store)
    paths.check_readable(path)
    return {"path": str(path), "skill_count": _count(session.book().import_file(path, replace=True))}


def get_prompt(session: Session, request: requests.GetPrompt) -> Reply:
    """Get the lessons from earlier runs that bear on a task. Call it before you start, and apply those that fit."""
    _check_length(session, "task", request.task)
    task = request.task or None
    prompt = session.book().as_prompt(task) if session.settings.safe_mode else session.learner().prompt(task)
    return {"prompt": str(prompt), "skill_ids": list(prompt.skill_ids)}


def record_trace(session: Session, request: requests.RecordTrace) -> Reply:
    """Record a finished task, above all if something failed or the user corrected you. It is learned afterwards."""
    identify(request.trace)  # the learner would only log what is wrong with it
    learner, trace_id = session.learner(), uuid.uuid4().hex
    given = SkillPrompt(skill_ids=request.skill_ids)
    trace = client_run(request.trace, is_trusted=request.is_trusted)
    learner.record(trace, prompt=given, success=request.success, trace_id=trace_id, source=_SOURCE)
    return {"trace_id": trace_id, **_progress(session, session.book().inbox.get(f"{_SOURCE}:{trace_id}") is not None)}


def add_feedback(session: Session, request: requests.TraceFeedback) -> Reply:
    """Add a verdict or a correction that came after a run was recorded. The run is then learned again."""
    _check_length(session, "feedback", request.feedback, request.ground_truth or "")
    uid = session.book(create=False).inbox.find(request.trace_id).uid
    stored = session.learner().feedback(
        uid,
        request.feedback,
        ground_truth=request.ground_truth,
        success=request.success,
        by="owner" if request.is_trusted else "user",
    )
    return {"trace_id": request.trace_id, **_progress(session, stored)}


def _progress(session: Session, stored: bool) -> Reply:
    """`stored` is false while the store is failing. `paused` says why traces are not being learned."""
    book = session.book()
    paused = book.inbox.pause_cause() if session.roles() else NO_MODEL
    return {"stored": stored, "paused": paused, "held_skill_count": book.review.count_held()}


def _start_learning(session: Session) -> int:
    session.start_metering()
    return _count(session.book())


def _count(book: Skillbook) -> int:
    return int(book.stats()["active_skills"])


def _counts(book: Skillbook, before: int) -> Reply:
    after = _count(book)
    counts = {"skill_count_before": before, "skill_count_after": after, "new_skill_count": max(0, after - before)}
    return {**counts, "held_skill_count": book.review.count_held()}


def _check_length(session: Session, field: str, *texts: str) -> None:
    count, most = sum(map(len, texts)), session.settings.max_prompt_chars
    if count > most:
        message = f"`{field}` and its context have {count:,} characters, past the limit of {most:,}. Shorten them."
        raise ToolError("VALIDATION_ERROR", message, field=field, char_count=count, max_prompt_chars=most)


# Listed with underscores, as some clients refuse a name with a dot. A call may have dots in their place.
TOOLS = {
    "ace_ask": Tool(requests.Ask, ask, "asks"),
    "ace_learn_sample": Tool(requests.LearnSamples, learn_samples, "learns", check_samples),
    "ace_learn_feedback": Tool(requests.LearnFeedback, learn_feedback, "learns", record_feedback),
    "ace_skillbook_get": Tool(requests.GetSkills, get_skills, "reads"),
    "ace_skillbook_save": Tool(requests.FileRequest, save, "files"),
    "ace_skillbook_load": Tool(requests.FileRequest, load, "files"),
    "ace_prompt": Tool(requests.GetPrompt, get_prompt, "reads"),
    "ace_trace_record": Tool(requests.RecordTrace, record_trace, "records"),
    "ace_trace_feedback": Tool(requests.TraceFeedback, add_feedback, "records"),
}
