"""What ACE adds to one run of a pydantic-ai or OpenAI Agents SDK agent.

    python benchmarks/agent_overhead.py

The method is that of langchain_overhead.py: bare and wrapped runs alternate while learning is under way, and each
figure is a median of whole runs. A run is two model calls and a tool, on a model in this process that answers at once.
CPU time is that of the event loop and of the thread that chooses the skills. It leaves out the write to the store,
which the caller does not wait for. On a busy machine, trust it more than the clock.
"""

import asyncio
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langchain_overhead import GAP_SECONDS, MODEL, RUNS, SIZES, TASK, WARM_UP, in_process, skills, summary

TURNS = 50
SETTINGS = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


async def scan(order: int) -> str:
    return "Last seen at the north depot."


def pydantic_ai_calls(learner) -> dict:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    from ace_pydantic_ai import ACECapability

    async def respond(messages, info):
        has_scanned = messages[-1].parts[0].part_kind == "tool-return"
        part = TextPart("Scan it again.") if has_scanned else ToolCallPart("scan", {"order": 17})
        return ModelResponse([part], usage=RequestUsage(input_tokens=1))  # or it would count the words of the skills

    bare, agent = (
        Agent(FunctionModel(respond), name="clerk", instructions="Be brief.", tools=[scan], capabilities=capabilities)
        for capabilities in ([], [ACECapability(learner=learner)])
    )
    history = [ModelRequest.user_text_prompt(TASK), ModelResponse([TextPart("Wait.")])] * TURNS
    return {
        "first bare": lambda: bare.run(TASK),
        "first": lambda: agent.run(TASK),
        "later bare": lambda: bare.run(TASK, message_history=history),
        "later": lambda: agent.run(TASK, message_history=history),
    }


def openai_agents_calls(learner) -> dict:
    from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    from ace_openai_agents import LearningRunner

    text = ResponseOutputText(type="output_text", text="Scan it again.", annotations=[])
    answer = ResponseOutputMessage(type="message", id="m", role="assistant", status="completed", content=[text])
    call = ResponseFunctionToolCall(type="function_call", call_id="c", name="scan", arguments='{"order": 17}')

    class Instant(Model):
        async def get_response(self, system_instructions, input, *arguments, **options):
            return ModelResponse([answer if "output" in input[-1] else call], Usage(), None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError

    agent = Agent("Clerk", instructions="Be brief.", model=Instant(), tools=[function_tool(scan)])
    runner, request = LearningRunner(learner=learner), {"role": "user", "content": TASK}
    history = [*[request, {"role": "assistant", "content": "Wait."}] * TURNS, request]
    return {
        "first bare": lambda: Runner.run(agent, TASK),
        "first": lambda: runner.run(agent, TASK),
        "later bare": lambda: Runner.run(agent, history),
        "later": lambda: runner.run(agent, history),
    }


FRAMEWORKS = {"pydantic-ai": pydantic_ai_calls, "OpenAI Agents SDK": openai_agents_calls}


async def medians(calls: dict) -> dict[str, float]:
    """Milliseconds for each call, and under "NAME cpu" its CPU time."""

    async def cpu() -> float:
        return await asyncio.to_thread(time.thread_time) + time.thread_time()

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    samples: dict[str, list[float]] = {}
    for _ in range(WARM_UP + RUNS):
        for name, call in calls.items():
            used, start = await cpu(), time.perf_counter()
            await call()
            samples.setdefault(name, []).append((time.perf_counter() - start) * 1000)
            samples.setdefault(f"{name} cpu", []).append((await cpu() - used) * 1000)
            await asyncio.sleep(GAP_SECONDS)
    return summary(samples)


def figures_of(framework: str, size: int) -> dict[str, float]:
    from ace import Learner, Skillbook, UpdateBatch, UpdateOperation

    book = Skillbook.open("skillbook.db")
    book.apply_update(UpdateBatch("", [UpdateOperation.from_json({"type": "ADD", **each}) for each in skills(size)]))
    learner = Learner(MODEL, skillbook=book)
    calls = FRAMEWORKS[framework](learner)
    asyncio.run(calls["first"]())
    while not Path("learning").exists():  # the model libraries load once, in the background
        time.sleep(0.1)
    figures = asyncio.run(medians(calls))
    records = list(book.inbox.records("waiting"))
    assert len(records) == 1 + 2 * (WARM_UP + RUNS) and all(record.skill_ids for record in records)
    return figures


def measure(peer_python: str = "") -> list[dict]:
    """The peer has no adapter for these frameworks."""
    os.environ.update(SETTINGS, PYTHONPATH=str(Path(__file__).resolve().parent))
    return [
        {
            "case": f"{framework}, {case}, {size:,} skills",
            "unit": unit,
            "ace": times[key + clock],
            "bare": times[f"{key} bare{clock}"],
        }
        for framework in FRAMEWORKS
        for size in SIZES
        for times in [in_process(sys.executable, framework, size, __file__)]
        for key, case in (("first", "first turn"), ("later", f"after {TURNS} turns"))
        for clock, unit in (("", "ms"), (" cpu", "CPU ms"))
    ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        print(json.dumps(figures_of(sys.argv[2], int(sys.argv[3]))), flush=True)
        os._exit(0)  # without waiting for the slow model
    for row in measure():
        print(json.dumps(row))
