import asyncio
import subprocess
import sys
import uuid

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompt_values import StringPromptValue
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.graph import StateGraph
from pydantic import BaseModel

from ace import InputError, Sample
from ace.testing import ModelServer, learning_responder
from ace.text import BLOCK_OPEN
from ace_langchain import LangChain, wrap
from tests.langchain.kit import Model, ask, traces

PROMPT = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])


class Retriever(BaseRetriever):
    queries: list = []

    def _get_relevant_documents(self, query, *, run_manager):
        self.queries.append(query)
        return [Document("Parcels are in bay 7.")]


@pytest.mark.parametrize(
    "form",
    [
        lambda task: task,
        lambda task: [task],
        lambda task: [("user", task)],
        lambda task: (HumanMessage(task),),
        lambda task: [{"role": "system", "content": "Be brief."}, {"role": "user", "content": task}],
        lambda task: [SystemMessage([{"type": "text", "text": "Be brief."}]), HumanMessage(task)],
        lambda task: StringPromptValue(text=task),
        lambda task: PROMPT.invoke({"question": task}),
    ],
)
def test_every_input_of_a_chat_model_gets_one_system_message(stage, model, form):
    script = stage.script()
    assert wrap(model, learner=stage.learner).invoke(form(script.task)).text == script.answer
    system, user = script.requests[0].body["messages"]
    assert BLOCK_OPEN in system.text and user.text == script.task
    assert ("Be brief." in system.text) == ("Be brief." in repr(form("")))
    assert [record.task for record, _ in traces(stage)] == [script.task]


@pytest.mark.parametrize(
    "chain",
    [
        lambda model: PROMPT | model.bind(stop=["x"]).with_retry(),
        lambda model: (PROMPT | model).with_config(tags=["a"]),
        lambda model: RunnablePassthrough.assign(answer=PROMPT | model),
        lambda model: RunnableBranch((lambda _: False, lambda _: ""), PROMPT | model),
        lambda model: PROMPT | Model(respond=None).with_fallbacks([model]),
    ],
)
def test_the_model_is_found_inside_a_chain(stage, model, chain):
    script, original = stage.script(), chain(model)
    wrap(original, learner=stage.learner).invoke({"question": script.task})
    original.invoke({"question": script.task})
    assert [request.text.count(BLOCK_OPEN) for request in script.requests] == [1, 0]
    ((record, trace),) = traces(stage)
    assert len(record.skill_ids) == 2 and script.answer in trace


def test_a_completion_model_gets_skills(stage):
    assert wrap(FakeListLLM(responses=["Bay 7"]), learner=stage.learner).invoke("Where?") == "Bay 7"
    assert [len(record.skill_ids) for record, _ in traces(stage)] == [2]


def test_only_the_answering_model_gets_skills_and_the_query_is_clean(stage, model):
    script, retriever = stage.script(), Retriever()
    rewrite = Model(respond=lambda request: type(stage.respond(request))(request.text)) | StrOutputParser()
    chain = {"found": rewrite | retriever, "question": RunnablePassthrough()} | PROMPT | model
    wrap(chain, learner=stage.learner).invoke(script.task)
    assert retriever.queries == [script.task] and BLOCK_OPEN in script.requests[-1].system
    assert "bay 7" in traces(stage)[0][1]


def test_skills_never_become_a_query(stage):
    retriever = Retriever()
    find = RunnableLambda(lambda given: retriever.invoke(given["messages"][0]["content"]))
    with pytest.raises(InputError, match="inject="):
        wrap(find, learner=stage.learner).invoke(ask(stage.script()))
    assert not retriever.queries


def test_streams_batches_and_events_pass_through(stage, model):
    chain = wrap(PROMPT | model | StrOutputParser(), learner=stage.learner)
    scripts = [stage.script() for _ in range(6)]
    inputs, answers = [{"question": each.task} for each in scripts], [each.answer for each in scripts]

    async def others():
        events = [event["event"] async for event in chain.astream_events(inputs[4])]
        return [chunk async for chunk in chain.astream(inputs[3])], events, await chain.abatch(inputs[5:])

    chunks = list(chain.stream(inputs[0], {"run_id": (run_id := uuid.uuid4())}))
    assert chunks[0] == "deli" and "".join(chunks) == answers[0]
    assert chain.batch(inputs[1:3]) == answers[1:3]
    chunks, events, batch = asyncio.run(others())
    assert "".join(chunks) == answers[3] and "on_chat_model_stream" in events and batch == answers[5:]
    recorded = {record.task: trace for record, trace in traces(stage)}
    assert all(f'"answer": "{script.answer}"' in recorded[script.task] for script in scripts)
    assert stage.skillbook.inbox.find(str(run_id)).task == scripts[0].task


@pytest.mark.parametrize("given", ["Where?", {"question": "Where?"}, ["a document"], 7])
def test_no_sure_place_is_an_error_even_with_an_empty_book(given):
    with pytest.raises(InputError, match='inject="key"'):
        wrap(RunnableLambda(lambda _: pytest.fail("It ran."))).invoke(given)


@pytest.mark.parametrize("inject", ["notes", lambda given, skills: {**given, "notes": skills}])
def test_a_named_place_is_filled_even_when_switched_off(stage, model, inject, monkeypatch):
    script = stage.script()
    function = RunnableLambda(lambda given: model.invoke(given["notes"] + "\n" + given["question"]))
    chain = wrap(function, inject=inject, learner=stage.learner)
    chain.invoke({"question": script.task})
    ((record, trace),) = traces(stage)
    assert len(record.skill_ids) == 2 and BLOCK_OPEN not in trace
    monkeypatch.setenv("ACE_DISABLED", "1")
    chain.invoke({"question": script.task})
    assert [BLOCK_OPEN in request.text for request in script.requests] == [True, False]


def test_skills_that_reach_no_model_are_reported_and_not_recorded(stage, model, caplog):
    wrap(PROMPT | model, inject="unused", learner=stage.learner).invoke({"question": stage.script().task})
    assert "reached no model" in caplog.text and traces(stage)[0][0].skill_ids == ()


@pytest.mark.parametrize(
    "message", [HumanMessage, lambda text: ("user", text), lambda text: {"role": "user", "content": text}]
)
def test_a_function_of_messages_hands_back_no_skills(stage, model, message):
    script = stage.script()
    chat = wrap(RunnableLambda(lambda messages: [*messages, model.invoke(messages)]), learner=stage.learner)
    asked, answer = chat.invoke([message(script.task)])
    assert (asked, answer.text) == (message(script.task), script.answer) and BLOCK_OPEN in script.requests[0].system


def test_a_graph_with_a_typed_state_that_returns_itself(stage, model):
    class State(BaseModel):
        messages: list

    def chat(state):
        return State(messages=[*state.messages, model.invoke(state.messages)])

    script, graph = stage.script(), StateGraph(State).add_node(chat).set_entry_point("chat").compile()
    assert len(wrap(graph, learner=stage.learner).invoke(ask(script))["messages"]) == 2
    assert BLOCK_OPEN in script.requests[0].system


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_skills_are_not_saved_into_a_message_history(stage, model):
    with pytest.raises(InputError, match="inside it"):
        wrap(RunnableWithMessageHistory(model, lambda session_id: None), learner=stage.learner)


def test_binding_tools_keeps_the_learning(stage, model):
    wrap(model, learner=stage.learner).bind_tools([]).invoke(stage.script().task)
    assert len(traces(stage)) == 1


def test_a_learner_and_options_cannot_both_be_given(stage, model):
    with pytest.raises(InputError, match="either"):
        wrap(model, learner=stage.learner, budget=10)


def test_the_runner_learns_with_a_model_and_the_next_run_has_the_lesson(monkeypatch):
    echo = Model(respond=lambda request: learning_responder(request))
    with ModelServer(learning_responder) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        runner = LangChain.from_model(echo, ace_model="openai:gpt-4o-mini", output_parser=lambda m: m.text.upper())
        runner.run([Sample("Open it.", ground_truth="LESSON: the gate is shut => ring twice")])
        (result,) = runner.invoke([("user", "Help, the gate is shut.")])
    assert result.context.metadata["result"].output == "RING TWICE"


def test_importing_needs_neither_a_model_library_nor_langgraph():
    code = "import sys, ace_langchain; assert not {'pydantic_ai', 'langchain', 'langgraph'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
