import asyncio

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langgraph.graph import MessagesState, StateGraph

from ace import Sample
from ace.evaluation import evaluate
from ace_langchain import LangChain

PROMPT = ChatPromptTemplate([("user", "{context} {question}")])


class Searching(AgentState):
    query: str


@pytest.mark.parametrize(
    "build",
    [
        create_agent,
        lambda model: create_agent(model, state_schema=Searching),
        lambda model: model,
        lambda model: PROMPT | model,
        lambda model: ChatPromptTemplate([("user", "{topic}")]) | model,
        lambda model: ChatPromptTemplate([("placeholder", "{messages}"), ("user", "{input}")]) | model,
        lambda model: {"context": lambda _: "", "question": RunnablePassthrough()} | PROMPT | model,
    ],
)
def test_text_and_samples_take_the_form_of_the_runnables_input(stage, model, build):
    first, second = stage.script(), stage.script()
    runner = LangChain.from_roles(runnable=build(model), **stage.options)
    ran = runner.run(inputs=[first.task, Sample(second.task, context="In bay 7.")])
    assert [each.context.metadata["result"].output for each in ran] == [first.answer, second.answer]
    assert "In bay 7." in second.requests[0].text


def counting(name):
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    answer = AIMessage("Bay 7", usage_metadata=usage, response_metadata={"model_name": name})
    return FakeMessagesListChatModel(responses=[answer])


def test_an_evaluation_counts_the_agents_tokens(stage):
    runner = LangChain.from_roles(runnable=create_agent(counting("gpt-4o-mini")), **stage.options)
    spent = evaluate([Sample("Where?", ground_truth="Bay 7")], runner, skillbook=stage.skillbook).spend
    assert (spent.input_tokens, spent.output_tokens) == (2000, 20) and spent.cost > 0


def test_the_tokens_of_several_models_add_up_under_no_name(stage):
    chain = counting("small") | StrOutputParser() | counting("large")
    (ran,) = LangChain.from_roles(runnable=chain, **stage.options).run(["Where?"])
    assert ran.context.metadata["result"].usage == {"input_tokens": 2000, "output_tokens": 20, "model": None}


def test_async_only_nodes_need_an_option_and_run_on_the_callers_loop(stage, model):
    async def node(state):
        loops.append(asyncio.get_running_loop())
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def main():
        loops.append(asyncio.get_running_loop())
        return await LangChain.from_roles(runnable=graph, asynchronous=True, **stage.options).run_async([script.task])

    loops, script = [], stage.script()
    graph = StateGraph(MessagesState).add_node("first", node).set_entry_point("first").compile()
    (refused,) = LangChain.from_roles(runnable=graph, **stage.options).run([script.task])
    assert "asynchronous=True" in str(refused.error) and not stage.records()
    (ran,) = asyncio.run(main())
    assert ran.context.metadata["result"].output == script.answer and ran.context.injected_skill_ids
    assert loops[0] is loops[1]


def test_an_unknown_option_is_refused_even_with_no_model(model):
    with pytest.raises(TypeError, match="LangChain has no option 'ace_modle'"):
        LangChain.from_model(model, ace_modle="gpt-4o")
