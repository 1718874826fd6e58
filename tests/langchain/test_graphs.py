"""A wrapped graph's models get the skills, and its nodes see the state that they would have seen."""

import asyncio
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, Send

from ace.text import BLOCK_OPEN
from ace_langchain import ACEMiddleware, wrap
from tests.langchain.kit import Model, ask, traces

THREAD = {"configurable": {"thread_id": "1"}}


def graph_of(node, state=MessagesState):
    return StateGraph(state).add_node("first", node).set_entry_point("first")


def test_the_first_message_is_still_the_question(stage, model):
    chain, script = ChatPromptTemplate([("user", "{question}")]) | model, stage.script()
    graph = graph_of(lambda state: {"messages": [chain.invoke(state["messages"][0].text)]}).compile()
    wrap(graph, learner=stage.learner).invoke(ask(script))
    graph.invoke(ask(script))
    assert [BLOCK_OPEN in request.system for request in script.requests] == [True, False]
    assert [request.messages[0].text for request in script.requests] == [script.task] * 2


def test_a_node_can_trim_the_messages_and_has_one_system_message(stage, model):
    def chat(state):
        answer = model.invoke([SystemMessage("Be brief."), *state["messages"]])
        return {"messages": [*(RemoveMessage(id=each.id) for each in state["messages"]), answer]}

    script = stage.script()
    (answer,) = wrap(graph_of(chat).compile(), learner=stage.learner).invoke(ask(script))["messages"]
    system, _ = script.requests[0].body["messages"]
    assert answer.text == script.answer and system.text.startswith(f"Be brief.\n\n{BLOCK_OPEN}")


def test_a_state_that_is_handed_on_takes_no_skills_into_the_thread(stage, model):
    agent, saver, script = create_agent(model), InMemorySaver(), stage.script()
    graph = graph_of(lambda state: Command(goto=Send("second", state)))
    graph.add_node("second", lambda state: agent.invoke(state))
    wrap(graph.compile(saver), learner=stage.learner).invoke(ask(script), THREAD)
    assert script.requests[0].text.count(BLOCK_OPEN) == 1 and BLOCK_OPEN not in repr(list(saver.list(THREAD)))


def test_a_state_without_messages(stage, model):
    class State(TypedDict):
        question: str
        answer: str

    async def answer(state):
        return {"answer": "".join([chunk.text async for chunk in model.astream(state["question"])])}

    script, graph = stage.script(), wrap(graph_of(answer, State).compile(), learner=stage.learner)
    assert asyncio.run(graph.ainvoke({"question": script.task})) == {"question": script.task, "answer": script.answer}
    assert BLOCK_OPEN in script.requests[0].system and len(traces(stage)[0][0].skill_ids) == 2


def test_a_model_inside_a_tool_gets_no_skills(stage, model):
    inner, script = stage.script(), stage.script()
    search = StructuredTool.from_function(lambda: model.invoke(inner.task).text, name="search", description="Search.")
    graph = graph_of(lambda state: {"messages": [search.invoke({}), model.invoke(state["messages"])]})
    wrap(graph.compile(), learner=stage.learner).invoke(ask(script))
    assert [BLOCK_OPEN in each.requests[0].text for each in (inner, script)] == [False, True]


@pytest.mark.parametrize("with_middleware", [False, True])
def test_the_skills_are_added_once(stage, with_middleware):
    class Converting(Model):
        """As ChatOpenAI does."""

        def _reply(self, messages):
            return super()._reply(self._convert_input(messages).to_messages())

    middleware, script = [ACEMiddleware(learner=stage.learner)] * with_middleware, stage.script()
    agent = create_agent(Converting(respond=stage.respond), middleware=middleware)
    wrap(agent, learner=stage.learner).invoke(ask(script))
    assert script.requests[0].text.count(BLOCK_OPEN) == 1


def test_a_graph_that_calls_no_chat_model_is_reported(stage, caplog):
    wrap(graph_of(lambda state: {}).compile(), learner=stage.learner).invoke(ask(stage.script()))
    assert "inject=" in caplog.text and traces(stage)[0][0].skill_ids == ()
