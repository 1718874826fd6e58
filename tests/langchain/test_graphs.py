"""A wrapped graph's models get the skills, and its nodes see the state that they would have seen."""

import asyncio
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langchain_core.messages import RemoveMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, Send

from ace import InputError
from ace.testing import Reply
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
    wrap(graph.compile(saver), nodes=["second"], learner=stage.learner).invoke(ask(script), THREAD)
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


class Desk:
    """A graph with a classifier, a router on an edge, and a subgraph that drafts and checks."""

    def __init__(self):
        self.given = {}
        inner = StateGraph(MessagesState).add_sequence([("draft", self.node("draft")), ("check", self.node("check"))])
        outer = graph_of(self.node("first")).add_node("support", inner.set_entry_point("draft").compile())
        self.graph = outer.add_conditional_edges("first", lambda state: self.ask("edge") and "support").compile()

    def ask(self, name):
        def respond(request):
            self.given[name] = BLOCK_OPEN in request.text
            return Reply("Fine.")

        return Model(respond=respond).invoke([("system", f"You are {name}."), ("user", "Hello")])

    def node(self, name):
        return lambda state: {"messages": [self.ask(name)]}

    def skilled(self, runnable):
        runnable.invoke({"messages": [("user", "Hello")]})
        return {name for name, has_skills in self.given.items() if has_skills}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [(["first"], {"first"}), ("support", {"draft", "check"}), (["support:draft"], {"draft"}), ([], set())],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_only_the_named_nodes_get_skills(stage, caplog, nodes, expected, is_nested):
    desk = Desk()
    wrapped = wrap(desk.graph, nodes=nodes, learner=stage.learner)
    assert desk.skilled(graph_of(wrapped).compile() if is_nested else wrapped) == expected
    assert len(desk.given) == 4 and bool(traces(stage)[0][0].skill_ids) == bool(expected)
    assert "nodes=" not in caplog.text and "reached no model" not in caplog.text


def test_a_graph_of_several_nodes_is_not_changed_until_they_are_named(stage, caplog):
    desk = Desk()
    assert not desk.skilled(wrap(desk.graph, learner=stage.learner))
    assert "'first', 'support:draft', 'support:check'" in caplog.text and traces(stage)[0][0].skill_ids == ()


def test_a_model_in_an_agents_hook_gets_no_skills(stage):
    desk = Desk()
    guard = before_agent(lambda state, runtime: desk.ask("guard") and None, name="Guard")
    agent = create_agent(Model(respond=stage.respond), middleware=[guard])
    for graph, nodes in ((agent, None), (graph_of(agent).compile(), ["first"])):
        wrap(graph, nodes=nodes, learner=stage.learner).invoke(ask(script := stage.script()))
        assert desk.given == {"guard": False} and BLOCK_OPEN in script.requests[0].system


def test_two_models_in_the_only_node_are_reported(stage, caplog):
    desk = Desk()
    graph = graph_of(lambda state: {"messages": [desk.ask("guard"), desk.ask("answer")]}).compile()
    desk.skilled(wrap(graph, nodes=["first"], learner=stage.learner))
    assert "different instructions" not in caplog.text
    desk.skilled(wrap(graph, learner=stage.learner))
    assert "different instructions" in caplog.text


def test_an_unknown_node_is_an_error(stage, model):
    with pytest.raises(InputError, match=r"no node 'draft'.*'support:draft'"):
        wrap(Desk().graph, nodes=["draft"], learner=stage.learner)
    with pytest.raises(InputError, match="compiled graph"):
        wrap(model, nodes=["draft"], learner=stage.learner)
