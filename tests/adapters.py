"""What the tests of the pydantic-ai and OpenAI Agents SDK adapters share."""

from ace import Learner, Skillbook
from ace.testing import Reply, ScriptedModel, ToolCall, learning_responder
from ace.traces import parse, render

SKILL = "Ask the carrier first."
SOLVED = {"My card has not arrived yet": "card_arrival", "Which exchange rate do you use": "exchange_rate"}


def recording(cases=False, **options):
    """A learner with one skill, which only records."""
    book = Skillbook()
    book.add_skill("context", "An order is late", insight=SKILL)
    if cases:
        with Learner(ScriptedModel(learning_responder), skillbook=book, cases=True) as teacher:
            for question, label in SOLVED.items():
                teacher.record({"question": question, "answer": "other", "ground_truth": label})
    return Learner(skillbook=book, **options)


def recorded(learner):
    """Each waiting run's entry, its `Trace`, and the lines that the reflector would read."""
    learner.wait()
    inbox = learner.skillbook.inbox
    bodies = [(record, inbox.body(record)) for record in inbox.records("waiting")]
    return [(record, parse(body), render(body).splitlines()) for record, body in bodies]


def calls(*names, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments) for name in names])
