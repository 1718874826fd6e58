"""A small adapter keeps the contract, and each fault put into it is caught."""

import asyncio
import inspect
from dataclasses import dataclass

import pytest

from ace import ACERunner, StoreError
from ace.testing import IntegrationContract, Message, Outcome, Request, RunnerContract, Stage


def run_agent(stage, system, task, log):
    log.append(Message("user", task))
    while True:
        reply = stage.respond(Request(system=system, messages=list(log)))
        if reply.status != 200:
            raise RuntimeError(reply.text)
        log.append(Message("assistant", reply.text, reply.tool_calls))
        if not reply.tool_calls:
            return reply.text
        try:
            log.append(Message("tool", stage.look_up(**reply.tool_calls[0].arguments)))
        except LookupError as error:
            log.append(Message("tool", f"Error: {error}"))


class Adapter:
    def __init__(self, stage, fault):
        self.stage, self.fault, self.log = stage, fault, []

    def __call__(self, given):
        learner, fault, task = self.stage.learner, self.fault, given["task"]
        prompt = self.stage.skillbook.as_prompt(task) if fault == "goes round the learner" else learner.prompt(task)
        system = {"injects nothing": "", "injects twice": prompt * 2}.get(fault, prompt)
        log = self.log if fault == "shares its log" else []
        trace = {"question": task, "log": log}
        try:
            answer = run_agent(self.stage, system, task, log)
        except RuntimeError as error:
            if fault != "drops failures":
                learner.record({**trace, "error": str(error)}, prompt=prompt, success=False)
            raise
        if fault == "mutates":
            given["skills"] = prompt
        if fault == "drops tools":
            trace["log"] = []
        if fault == "drops the answer":
            trace["log"] = log[:-1]
        if fault == "leaks skills":
            trace["system"] = prompt.splitlines()
        success = True if fault == "claims success" else None
        trace_id = learner.record(trace, prompt=None if fault == "forgets ids" else prompt, success=success)
        if fault == "records twice":
            learner.record(trace)
        if fault == "always learns":
            self.stage.roles.reflect(question=task, trace=trace)
        if fault == "needs the learner" and learner.wait() and not self.stage.roles.traces:
            answer = ""
        return Outcome(answer + "!" * (fault == "edits the answer"), "lost" if fault == "loses the id" else trace_id)


class TestIntegration(IntegrationContract):
    fault = None

    def build(self, stage):
        return Adapter(stage, self.fault)

    def make_input(self, stage, script):
        return {"task": script.task}

    def call(self, agent, given):
        return agent(given)

    async def call_async(self, agent, given):
        return await asyncio.to_thread(agent, given)


@dataclass
class Result:
    output: str


@dataclass
class Execute:
    stage: object
    requires = frozenset({"sample", "skillbook"})
    provides = frozenset({"trace", "injected_skill_ids"})

    def __call__(self, ctx):
        prompt, trace = ctx.skillbook.as_prompt(ctx.sample), {"question": ctx.sample, "log": []}
        try:
            result = Result(run_agent(self.stage, prompt, ctx.sample, trace["log"]))
        except RuntimeError as error:
            result, trace = Result(""), {**trace, "error": str(error), "success": False}
        return ctx.replace(trace=trace, injected_skill_ids=prompt.skill_ids, metadata={"result": result})


class TestRunner(RunnerContract):
    def build(self, stage):
        return ACERunner.from_steps([Execute(stage)], **stage.options)


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        ("injects nothing", "test_skills_reach_the_model"),
        ("injects twice", "test_skills_reach_the_model"),
        ("forgets ids", "test_exactly_the_injected_ids_are_recorded"),
        ("edits the answer", "test_the_host_gets_the_answer"),
        ("drops the answer", "test_the_trace_has_the_task_and_the_answer"),
        ("records twice", "test_the_trace_has_the_task_and_the_answer"),
        ("drops tools", "test_the_trace_has_each_tool_call"),
        ("drops tools", "test_the_trace_has_each_tool_result"),
        ("drops tools", "test_the_trace_has_each_tool_error"),
        ("leaks skills", "test_the_trace_has_no_skills_and_no_secret"),
        ("claims success", "test_an_unjudged_run_has_no_outcome"),
        ("mutates", "test_the_input_is_not_mutated"),
        ("drops failures", "test_a_failed_run_is_learned_from"),
        ("needs the learner", "test_a_broken_learner_is_logged_and_harmless"),
        ("goes round the learner", "test_a_broken_store_is_logged_and_harmless"),
        ("shares its log", "test_concurrent_calls_do_not_mix"),
        ("shares its log", "test_async_calls_do_not_mix"),
        ("loses the id", "test_later_feedback_finds_its_run"),
        ("always learns", "test_it_can_inject_without_learning"),
        ("goes round the learner", "test_it_can_be_switched_off"),
    ],
)
def test_a_faulty_adapter_fails(fault, test, request, tmp_path):
    suite = type("Faulty", (TestIntegration,), {"fault": fault})()
    method = getattr(suite, test)
    fixtures = list(inspect.signature(method).parameters)[1:]
    with pytest.raises((AssertionError, StoreError)):
        method(Stage(tmp_path, suite.reply), *map(request.getfixturevalue, fixtures))


@pytest.mark.parametrize(
    "body",
    [
        {"test_it_can_be_switched_off": lambda self: None},
        {"test_it_can_be_switched_off": None},
        {"exempt": {"test_it_can_be_switched_off": " "}},
        {"exempt": {"test_misspelt": "It has no switch."}},
    ],
)
def test_an_opt_out_needs_a_reason(body):
    with pytest.raises(TypeError, match="reason"):
        type("Quiet", (RunnerContract,), body)
