"""The getting-started page, followed from top to bottom."""

import re
import shlex
from pathlib import Path

from ace import Skillbook
from ace.testing import Reply, ToolCall, learning_responder, role_of
from tests.support import ROOT, write_traces

PAGE = (ROOT / "docs" / "getting-started.md").read_text(encoding="utf-8")
LESSONS = {
    "Returns are accepted for 30 days.": (
        "A customer asks about a return",
        "Say that returns are accepted for 30 days.",
    ),
    "Say that wrapping is free for members.": (
        "A customer asks about gift wrapping",
        "Say that it is free for members.",
    ),
}


def calling(tool, **arguments):
    return Reply(tool_calls=[ToolCall(tool, arguments)])


def respond(request):
    """A reflector that quotes the page's log, an agent that needs the skill, and a judge who knows the rule."""
    if role_of(request) == "reflector":
        reply = learning_responder(request)
        found = [
            {"quote": quote, "when": when, "do": do} for quote, (when, do) in LESSONS.items() if quote in request.text
        ]
        reply.tool_calls[0].arguments.update(lessons=found, mistake="Misstated the shop's terms." if found else "")
        return reply
    if "You find where" in request.system:
        mistake = {"step": 1, "mistake": "Refused the return.", "right": "Accept it."}
        return calling("mistakes", mistakes=[mistake] if "after 20 days" in request.text else [], key_step=1)
    if "You judge one next action" in request.system:
        return calling("ruling", reason="By rule.", is_right="Yes" in request.text.partition("<ace-new>")[2])
    if role_of(request) == "agent":
        return Reply("Yes." if "30 days" in request.system or "after 5 days" in request.text else "No.")
    return learning_responder(request)


def later_runs():
    for number in range(20):
        is_late = number < 8
        question = f"Can I return order {number} after {20 if is_late else 5} days?"
        yield {"question": question, "answer": "No." if is_late else "Yes.", "success": not is_late}


def test_it_leads_from_a_log_to_a_served_and_measured_skill(ace, server):
    server.responder = respond
    write_traces("this-week.jsonl", later_runs())
    printed, names, ids = "", {}, {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        block = re.sub(r"context-\d+", lambda match: ids.get(match[0], match[0]), block)
        if language == "json":
            Path("last-week.jsonl").write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, names)
        elif language == "text":
            assert [line for line in block.splitlines() if line not in printed] == [], printed
        else:
            commands = [shlex.split(line, comments=True) for line in block.splitlines() if line.startswith("ace ")]
            printed = "".join(result.out + result.err for result in (ace(*command[1:]) for command in commands))
            if "is held" in printed and not ids:  # the two skills are curated side by side, so either can be the first
                book = Skillbook.open()
                ids.update({"context-00001": book.skills()[0].id, "context-00002": book.review.held()[0].id})
    assert "30 days" in names["skills"] and "members" in names["skills"]
    assert "30 days" in Path("ace-report.html").read_text(encoding="utf-8")
