"""What the tests of learning share."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from ace import TraceAnalyser
from ace.testing import Reply, ScriptedModel, learning_responder, role_of

ROOT = Path(__file__).parent.parent


def trace(lesson, copy=0):
    """A failed run from which the stand-in model learns lesson number `lesson`."""
    feedback = f"LESSON: topic{lesson} area{lesson} => use tool{lesson} flag{lesson}"
    return {"question": f"Task {lesson}, take {copy}", "answer": "wrong", "feedback": feedback}


def chat(*turns, instructions=None, **fields):
    """A run in which the user and the agent speak by turns. A tuple is a tool's name, its arguments and its result."""
    messages = [{"role": "system", "content": instructions}] if instructions else []
    for number, turn in enumerate(turns):
        if isinstance(turn, str):
            is_users = not messages or messages[-1]["role"] in ("system", "assistant")
            messages.append({"role": "user" if is_users else "assistant", "content": turn})
            continue
        call = {"id": f"c{number}", "type": "function", "function": {"name": turn[0], "arguments": json.dumps(turn[1])}}
        result = turn[2] if isinstance(turn[2], str) else json.dumps(turn[2])
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return {"messages": messages, **fields}


def learned(model, traces, **options):
    """The book, after it has learned from the traces with no error."""
    analyser = TraceAnalyser.from_model(model, **options)
    assert [result.error for result in analyser.run(traces)] == [None] * len(traces)
    return analyser.skillbook


def concluding(*lessons):
    """The usual model, except that every reflection has these lessons."""

    def reflect(request):
        reply = learning_responder(request)
        reply.tool_calls[0].arguments["lessons"] = list(lessons)
        return reply

    return ScriptedModel(answering("reflector", reflect))


def calling(*calls):
    """The usual model, except that every curation makes these calls."""
    return ScriptedModel(answering("skill_manager", lambda _: Reply(tool_calls=list(calls))))


def write_traces(path, traces):
    Path(path).write_text("".join(json.dumps(each) + "\n" for each in traces))
    return str(path)


def answering(role, respond):
    """The usual responder, except that `respond` answers for one role whenever it returns something."""
    return lambda request: (role_of(request) == role and respond(request)) or learning_responder(request)


def is_probe(request):
    return "`ls`" in request.text or "only tests the connection" in request.text


def requests_of(model, role):
    return [request for request in model.requests if role_of(request) == role]


def assert_learned_once(book, traces):
    """Each trace is the source of exactly one change, and each lesson is one skill with exact counters."""
    skills = book.skills()
    uids = [source.trace_uid for skill in skills for source in skill.occurrences]
    assert len(uids) == len(set(uids)) == len(traces) == book.inbox.counts()["learned"]
    assert len(skills) == len({each["feedback"] for each in traces})
    for skill in skills:
        assert (skill.tasks, skill.helpful_count) == (len(skill.occurrences), 0)  # no run was given it
    assert sorted(uid for version in book.history() for uid in version.trace_uids) == sorted(uids)


def start(*arguments, env=None):
    environment = {**os.environ, **(env or {})}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **pipes)


def run_python(code, env=None):
    process = start("-c", textwrap.dedent(code), env=env)
    out, err = process.communicate(timeout=200)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
