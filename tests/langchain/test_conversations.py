"""A correction is read beside its mistake, counts once, and stays on its chat's side of the hold-out."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver

from ace import Learner, Skillbook
from ace.testing import Reply, ScriptedModel, learning_responder
from ace.text import BLOCK_OPEN
from ace.traces import parse
from ace_langchain import ACEMiddleware, LangChain, wrap
from tests.langchain.kit import Model
from tests.support import requests_of

TURNS = ("Refund the blue tent.", "No, that is wrong. LESSON: Late refunds => Offer store credit", "Thanks, bye.")
CHAT = Model(respond=lambda request: Reply(f"Skilled: {BLOCK_OPEN in request.system}."))


@pytest.fixture(params=["middleware", "wrap"])
def build(request):
    def build(learner, middleware=(), **options):
        if request.param == "wrap":
            return wrap(create_agent(CHAT, middleware=middleware, **options), learner=learner)
        return create_agent(CHAT, middleware=[ACEMiddleware(learner=learner), *middleware], **options)

    return build


@pytest.fixture(params=["checkpointer", "history", "id alone"])
def chat(request, build):
    def start(learner):
        agent = build(learner, checkpointer=InMemorySaver() if request.param == "checkpointer" else None)

        def talk(name):
            messages, config = [], {} if request.param == "history" else {"configurable": {"thread_id": name}}
            for text in TURNS:
                history = messages if request.param == "history" else []
                messages = agent.invoke({"messages": [*history, {"role": "user", "content": text}]}, config)["messages"]
                learner.wait()
                yield messages[-1].text

        return talk

    return start


def runs(learner):
    learner.wait()
    inbox = learner.skillbook.inbox
    return [inbox.body(record) for record in sorted(inbox.records("waiting"), key=lambda each: each.recorded_at)]


def test_a_correction_meets_its_mistake_and_counts_once(chat):
    model = ScriptedModel(learning_responder)
    learner = Learner(model, skillbook=Skillbook(), users="trusted")
    list(chat(learner)("a"))
    request = next(each.text for each in requests_of(model, "reflector") if "▸ user: No, that" in each.text)
    assert f"previous turn, user: {TURNS[0]}" in request and "previous turn, assistant: Skilled: False" in request
    assert [skill.tasks for skill in learner.skillbook.skills()] == [1]


def test_a_chat_is_on_one_side(chat):
    learner = Learner(skillbook=Skillbook(), holdout=0.5, learn_from="none")
    learner.skillbook.add_skill("context", "Refunds", insight="Look the order up", keywords=["refund"])
    talk = chat(learner)
    sides = [set(talk(f"chat-{number}")) for number in range(20)]
    assert all(len(side) == 1 for side in sides) and len(set.union(*sides)) == 2


@dataclass
class Context:
    session_id: int
    user_id: str


@pytest.mark.parametrize(
    "options",
    [
        {"config": {"configurable": {"conversation_id": 7, "user_id": "kim"}}},
        {"config": {"metadata": {"session_id": "7", "user_id": "kim"}}},
        {"context": Context(7, "kim")},
    ],
)
def test_where_the_ids_come_from(build, options):
    learner = Learner(skillbook=Skillbook())
    asyncio.run(build(learner, context_schema=Context).ainvoke({"messages": "Hello"}, **options))
    (run,) = map(parse, runs(learner))
    assert (run.conversation, run.user) == ("7", "kim")


def test_shared_examples_do_not_make_all_chats_one(build):
    learner, examples = Learner(skillbook=Skillbook()), [HumanMessage("2 + 2?"), AIMessage("4")]
    agent = build(learner)
    first, _ = (agent.invoke({"messages": [*examples, ("user", text)]}) for text in ("3 + 3?", "4 + 4?"))
    agent.invoke({"messages": [*first["messages"], ("user", "No.")]})
    one, other, one_again = (parse(run).conversation for run in runs(learner))
    assert one == one_again != other


@wrap_model_call
def hide_addresses(request, handler):
    hidden = [
        each.model_copy(update={"content": each.text.replace("kim@example.com", "")}) for each in request.messages
    ]
    return handler(request.override(messages=hidden))


@pytest.mark.parametrize("guard", [PIIMiddleware("email"), hide_addresses])
def test_a_guard_holds_for_the_previous_turn(build, guard):
    learner = Learner(skillbook=Skillbook())
    history = [("user", "Write to kim@example.com today."), ("assistant", "Sent."), ("user", "No, that is wrong.")]
    build(learner, [guard]).invoke({"messages": history})
    stored = json.dumps(runs(learner))
    assert "Write to" in stored and "example.com" not in stored


def test_a_chain_has_a_previous_turn_but_its_examples_are_none():
    learner = Learner(skillbook=Skillbook())
    template = ChatPromptTemplate([("user", "2 + 2?"), ("ai", "4"), ("placeholder", "{history}"), ("user", "{input}")])
    chain = wrap(template | CHAT, learner=learner)
    chain.invoke({"input": "3 + 3?"})
    chain.invoke({"input": "No.", "history": [("user", "3 + 3?"), ("ai", "7")]})
    assert [[event.text for event in parse(run).previous_turn] for run in runs(learner)] == [[], ["3 + 3?", "7"]]


def test_the_runner_fills_them_in(stage):
    agent = create_agent(CHAT).with_config(metadata={"user_id": "kim"})
    given = {"messages": [HumanMessage("3 + 3?", id="m1"), AIMessage("7"), HumanMessage("No.")]}
    (ran,) = LangChain.from_roles(runnable=agent, **stage.options).run([given])
    run = parse(stage.skillbook.inbox.body(ran.context.record))
    assert (run.conversation, run.user, [event.text for event in run.previous_turn]) == ("m1", "kim", ["3 + 3?", "7"])
