import asyncio

from agents import Agent, function_tool

from ace.testing import IntegrationContract, Outcome, RunnerContract
from ace_openai_agents import LearningRunner, OpenAIAgents, trace_id
from tests.openai_agents.kit import model_on


def agent_on(stage, api):
    return Agent(
        "Clerk", instructions="Be brief.", model=model_on(stage.server, api), tools=[function_tool(stage.look_up)]
    )


class HiddenErrors:
    def reply(self, stage, script, request):
        """The SDK does not show the model a tool's error, so results are counted."""
        done = sum(message.role == "tool" for message in request.messages)
        if script.error or done < len(script.uses):
            return super().reply(stage, script, request)
        return self.final_reply(stage, script)


class TestResponses(HiddenErrors, IntegrationContract):
    api = "responses"

    def build(self, stage):
        return LearningRunner(learner=stage.learner), agent_on(stage, self.api)

    def make_input(self, stage, script):
        return [{"role": "user", "content": script.task}]

    def call(self, built, given):
        result = built[0].run_sync(built[1], given)
        return Outcome(result.final_output, trace_id(result))

    async def call_async(self, built, given):
        result = await built[0].run(built[1], given)
        return Outcome(result.final_output, trace_id(result))


class TestStreamedChatCompletions(TestResponses):
    api = "chat"

    def call(self, built, given):
        return asyncio.run(self.call_async(built, given))

    async def call_async(self, built, given):
        result = built[0].run_streamed(built[1], given)
        async for _ in result.stream_events():
            pass
        return Outcome(result.final_output, trace_id(result))


class TestRunner(HiddenErrors, RunnerContract):
    def build(self, stage):
        return OpenAIAgents.from_roles(agent=agent_on(stage, "chat"), **stage.options)
