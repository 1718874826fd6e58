import asyncio

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from ace.testing import IntegrationContract, Outcome, RunnerContract, ScriptedModel
from ace_pydantic_ai import ACECapability, PydanticAI


def agent_on(stage, model, *capabilities):
    def look_up(key: str) -> str:
        try:
            return stage.look_up(key)
        except LookupError as error:
            raise ModelRetry(str(error)) from error

    return Agent(model, instructions="Be brief.", tools=[look_up], capabilities=capabilities)


class TestCapability(IntegrationContract):
    def build(self, stage):
        return agent_on(stage, ScriptedModel(stage.respond), ACECapability(learner=stage.learner))

    def call(self, agent, given):
        result = agent.run_sync(given)
        return Outcome(result.output, result.run_id)

    async def call_async(self, agent, given):
        result = await agent.run(given)
        return Outcome(result.output, result.run_id)


class TestIterated(TestCapability):
    def make_input(self, stage, script):
        return [script.task]

    def call(self, agent, given):
        return asyncio.run(self.call_async(agent, given))

    async def call_async(self, agent, given):
        async with agent.iter(given) as run:
            async for _ in run:
                pass
        return Outcome(run.result.output, run.result.run_id)


class TestStreamed(TestIterated):
    def build(self, stage):
        self.base_url = stage.server.base_url
        return agent_on(stage, None, ACECapability(learner=stage.learner))

    async def call_async(self, agent, given):
        model = OpenAIChatModel("any", provider=OpenAIProvider(base_url=self.base_url, api_key="unused"))
        async with model, agent.run_stream(given, model=model) as stream:
            return Outcome(await stream.get_output(), stream.run_id)


class TestRunner(RunnerContract):
    def build(self, stage):
        return PydanticAI.from_roles(agent=agent_on(stage, ScriptedModel(stage.respond)), **stage.options)
