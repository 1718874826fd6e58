"""Cases change with each turn, and must leave a provider's cache of the conversation whole."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from ace import Learner, Skillbook
from ace.testing import Reply, ScriptedModel, learning_responder
from ace.text import BLOCK_OPEN
from ace_langchain import ACEMiddleware, LangChain, trace_ids, wrap
from tests.langchain.kit import Model

SOLVED = {"My card has not arrived yet": "card_arrival", "Which exchange rate do you use": "exchange_rate"}
FIRST, SECOND = (f"{question} today?" for question in SOLVED)
HISTORY = [("user", FIRST), ("assistant", "Soon."), ("user", SECOND)]
THREAD = {"configurable": {"thread_id": "1"}}
LESSON = "LESSON: a parcel is late => ask the carrier"


@pytest.fixture
def learner():
    book = Skillbook()
    book.add_skill("context", "A customer writes", insight="Answer with one label.")
    with Learner(ScriptedModel(learning_responder), skillbook=book, cases=True) as teacher:
        for question, label in SOLVED.items():
            teacher.record({"question": question, "answer": "other", "ground_truth": label})
    assert len(book.cases()) == 2
    with Learner(skillbook=book) as learner:
        yield learner


@pytest.fixture
def requests():
    return []


@pytest.fixture
def model(requests):
    return Model(respond=lambda request: requests.append(request) or Reply("Soon."))


def recorded(learner, trace_id):
    learner.wait()
    record = learner.skillbook.inbox.find(trace_id)
    return record.skill_ids, repr(learner.skillbook.inbox.body(record))


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("way", ["middleware", "async middleware", "wrap"])
def test_an_agents_cases_are_in_the_newest_message_and_nowhere_else(learner, model, requests, way, blocks):
    saver, middleware = InMemorySaver(), [] if way == "wrap" else [ACEMiddleware(learner=learner)]
    agent = create_agent(model, system_prompt="Be brief.", middleware=middleware, checkpointer=saver)
    agent = wrap(agent, learner=learner) if way == "wrap" else agent
    with trace_ids() as ids:
        for question in (FIRST, SECOND):
            given = {"messages": [HumanMessage([{"type": "text", "text": question}] if blocks else question)]}
            output = asyncio.run(agent.ainvoke(given, THREAD)) if "async" in way else agent.invoke(given, THREAD)
    one, two = requests
    prompt = learner.prompt(SECOND)
    assert one.system == two.system == f"Be brief.\n\n{prompt.stable}"
    assert "card_arrival" in one.messages[-1].text and [each.text for each in two.messages[:2]] == [FIRST, "Soon."]
    assert two.messages[-1].text.count(prompt.cases) == 1 and "exchange_rate" in prompt.cases
    assert BLOCK_OPEN not in repr([given, output, *saver.list(THREAD)])
    skill_ids, body = recorded(learner, ids[1])
    assert skill_ids == prompt.skill_ids and SECOND in body and "exchange_rate" not in body


@pytest.mark.parametrize("way", ["model", "code", "key"])
def test_a_conversation_that_the_caller_keeps(learner, model, requests, way):
    def answer(given):
        return {"messages": [*given["messages"], model.invoke(given["messages"])]}

    prompt = learner.prompt(SECOND)
    with trace_ids() as ids:
        if way == "model":
            wrap(model, learner=learner).invoke(HISTORY)
        else:
            inject = "messages" if way == "key" else None
            output = wrap(RunnableLambda(answer), learner=learner, inject=inject).invoke({"messages": HISTORY})
            assert output["messages"][:-1] == HISTORY
    (request,) = requests
    assert request.system == prompt.stable and [each.text for each in request.messages[:2]] == [FIRST, "Soon."]
    assert "\n\n".join(each.text for each in request.messages[2:]) == f"{prompt.cases}\n\n{SECOND}"
    assert recorded(learner, ids[0])[0] == prompt.skill_ids


def test_a_completion_model_gets_them_after_the_earlier_turns(learner, monkeypatch):
    sent, prompt = [], learner.prompt(SECOND)
    monkeypatch.setattr(FakeListLLM, "_call", lambda self, text, *_, **__: sent.append(text) or "Soon.")
    chain = ChatPromptTemplate([MessagesPlaceholder("messages")]) | FakeListLLM(responses=[])
    wrap(chain, learner=learner).invoke({"messages": HISTORY})
    assert sent == [f"{prompt.stable}\n\nHuman: {FIRST}\nAI: Soon.\nHuman: {prompt.cases}\n\n{SECOND}"]


@pytest.mark.parametrize("history", [[], [HumanMessage(FIRST), AIMessage("Soon.")]])
def test_a_named_text_gets_them_only_before_a_conversation_has_begun(learner, model, requests, history):
    template = ChatPromptTemplate([("system", "{notes}"), MessagesPlaceholder("history"), ("user", "{question}")])
    with trace_ids() as ids:
        wrap(template | model, learner=learner, inject="notes").invoke({"history": history, "question": SECOND})
    expected = learner.prompt(None if history else SECOND)
    assert requests[0].system == expected and recorded(learner, ids[0])[0] == expected.skill_ids


def test_a_graph_that_saves_its_input_gets_none(learner, model, requests):
    saver = InMemorySaver()
    agent = wrap(create_agent(model, checkpointer=saver), learner=learner, inject="messages")
    agent.invoke({"messages": [HumanMessage(SECOND)]}, THREAD)
    assert "one label" in requests[0].system and "exchange_rate" not in repr([*saver.list(THREAD)])


@pytest.mark.parametrize("users", [None, "trusted"])
@pytest.mark.parametrize("way", ["middleware", "wrap", "runner"])
def test_a_users_lesson_is_held_unless_users_are_trusted(model, way, users):
    book, teacher = Skillbook(), ScriptedModel(learning_responder)
    if way == "runner":
        LangChain.from_model(model, ace_model=teacher, skillbook=book, users=users).run([LESSON])
    else:
        ace = (
            wrap(model, teacher, skillbook=book, users=users)
            if way == "wrap"
            else ACEMiddleware(teacher, skillbook=book, users=users)
        )
        agent = ace if way == "wrap" else create_agent(model, middleware=[ace])
        with trace_ids() as ids:
            agent.invoke("Hi" if way == "wrap" else {"messages": "Hi"})
        ace.learner.feedback(ids[0], LESSON, success=False, by="user")
        ace.learner.wait()
    assert (len(book.skills()), len(book.review.held())) == ((1, 0) if users else (0, 1))
