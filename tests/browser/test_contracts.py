import asyncio

import pytest
from browser_use import Agent

from ace.testing import IntegrationContract, Outcome, RunnerContract
from ace_browser_use import BrowserUse, attach, trace_id
from tests.browser.kit import Model, options, tools_of


class InChromium:
    @pytest.fixture(autouse=True)
    def _connect(self, chromium):
        self.address = chromium

    def options(self, stage):
        return options(self.address, tools=tools_of(stage), max_failures=2)


class TestAttached(InChromium, IntegrationContract):
    def build(self, stage):
        return lambda task: attach(Agent(task, Model(stage.respond), **self.options(stage)), learner=stage.learner)

    def call(self, agent_for, given):
        agent = agent_for(given)
        return Outcome(agent.run_sync().final_result(), trace_id(agent))

    async def call_async(self, agent_for, given):
        agent = await asyncio.to_thread(agent_for, given)
        return Outcome((await agent.run()).final_result(), trace_id(agent))


class TestRunner(InChromium, RunnerContract):
    def build(self, stage):
        return BrowserUse.from_roles(
            browser_llm=Model(stage.respond), agent_kwargs=self.options(stage), **stage.options
        )
