from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from ace.testing import IntegrationContract, Outcome, RunnerContract
from ace_langchain import ACEMiddleware, LangChain, trace_ids, wrap
from tests.langchain.kit import Model, ask, look_up


def agent_on(stage, *middleware):
    return create_agent(
        Model(respond=stage.respond), [look_up(stage)], system_prompt="Be brief.", middleware=middleware
    )


class TestMiddleware(IntegrationContract):
    def build(self, stage):
        return agent_on(stage, ACEMiddleware(learner=stage.learner))

    def make_input(self, stage, script):
        return ask(script)

    def answer(self, output):
        return output["messages"][-1].text

    def call(self, agent, given):
        with trace_ids() as ids:
            return Outcome(self.answer(agent.invoke(given)), *ids)

    async def call_async(self, agent, given):
        with trace_ids() as ids:
            return Outcome(self.answer(await agent.ainvoke(given)), *ids)


class TestStreamedMiddleware(TestMiddleware):
    def call(self, agent, given):
        with trace_ids() as ids:
            return Outcome(self.answer(list(agent.stream(given))[-1]["model"]), *ids)

    async def call_async(self, agent, given):
        with trace_ids() as ids:
            return Outcome(self.answer([chunk async for chunk in agent.astream(given)][-1]["model"]), *ids)


class TestWrappedGraph(TestMiddleware):
    def build(self, stage):
        return wrap(agent_on(stage), learner=stage.learner)


class TestStreamedGraph(TestStreamedMiddleware):
    build = TestWrappedGraph.build


class TestWrappedChain(TestMiddleware):
    exempt = {
        f"test_the_trace_has_each_tool_{part}": "This chain has no tools." for part in ("call", "result", "error")
    }

    def build(self, stage):
        prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])
        return wrap(prompt | Model(respond=stage.respond) | StrOutputParser(), learner=stage.learner)

    def make_input(self, stage, script):
        return {"question": script.task}

    def tool_reply(self, stage, use):
        return self.final_reply(stage, next(script for script in stage.scripts if use in script.uses))

    def answer(self, output):
        return output


class TestRunner(RunnerContract):
    def build(self, stage):
        return LangChain.from_roles(runnable=agent_on(stage), **stage.options)

    def make_input(self, stage, script):
        return ask(script)
