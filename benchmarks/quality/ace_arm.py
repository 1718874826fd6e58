"""ACE's arm: one epoch of the live loop, through public names."""

import json
import re
import shutil
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from uuid import uuid4

from ace import (
    ACE,
    AgentOutput,
    AgentStep,
    EnvironmentResult,
    EvaluateStep,
    Reflector,
    Skillbook,
    SkillManager,
    TaskEnvironment,
    learning_tail,
)
from ace.errors import LearningPausedError
from ace.evaluation import train
from ace_pipeline import Pipeline

from .agent import tokens_in
from .arms import Prepared, system_prompt
from .results import digest

PARTS = ("skills-only", "cases-only")
_BLOCK = re.compile(r"\n*<ace-skillbook>\n.*?</ace-skillbook>", re.DOTALL)


class SkilledAgent:
    """The agent, as the live loop calls it."""

    def __init__(self, agent):
        self.attempts = []
        self.is_repeatable = not agent.task.has_tools  # as for ACE's own agent: answering has no side effects
        self._agent = agent
        self._samples = {sample.question: sample for sample in agent.task.training}

    def generate(self, *, question, skillbook, **_):
        system = system_prompt(self._agent.task, skillbook.as_prompt(question))
        attempt = self._agent.run(system, self._samples[question], is_training=True)
        self.attempts.append(attempt)
        print(f"ACE: agent call {len(self.attempts)}, for {len(self._samples)} samples", file=sys.stderr, flush=True)
        return AgentOutput(reasoning=attempt["reasoning"], final_answer=attempt["answer"], raw=attempt)


class OneRunAtATime(Reflector):
    takes_groups = False


class Verdict(TaskEnvironment):
    """Hands on the task's own judgement of the run, which `gepa` gets too."""

    def evaluate(self, sample, agent_output):
        attempt = agent_output.raw
        return EnvironmentResult(attempt["feedback"], sample.ground_truth, {"correct": float(attempt["is_right"])})


class ToolCallsStep:
    """Makes the trace a chat with tool calls, as a real agent's log is. The standard trace has no place for them."""

    requires = frozenset({"trace", "agent_output"})
    provides = frozenset({"trace"})

    def __call__(self, ctx):
        sample, output = ctx.sample, ctx.agent_output
        messages = as_messages(sample.context, sample.question, output.raw["calls"])
        outcome = {name: ctx.trace[name] for name in ("feedback", "success", "skill_ids")}
        return ctx.replace(trace={"messages": messages, **outcome})


def as_messages(instructions, question, calls):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
    for number, (tool, argument, result) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps({"argument": argument})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return messages


def learn_with_ace(agent, model, folder, options):
    """Interrupted learning starts again from an empty book, since what ACE learns depends on how runs meet."""
    task, code = agent.task, code_digest()
    for abandoned in folder.glob("store-*"):
        shutil.rmtree(abandoned)
    store = folder / f"store-{uuid4().hex[:8]}"
    book, skilled = Skillbook.open(store / "ace.db"), SkilledAgent(agent)
    options = dict(options)
    reflector = Reflector if options.pop("related", True) else OneRunAtATime
    roles = {"reflector": reflector(model), "skill_manager": SkillManager(model)}
    try:
        if task.has_tools:
            execute = [AgentStep(skilled, book), EvaluateStep(Verdict()), ToolCallsStep()]
            trial = options.pop("trial", None)
            runner = ACE(Pipeline([*execute, *learning_tail(*roles.values(), book, **options)]), book, trial=trial)
        else:
            runner = ACE.from_roles(agent=skilled, environment=Verdict(), skillbook=book, **roles, **options)
        result = train([replace(each, context=task.instructions, metadata={}) for each in task.training], runner)
        if result.stopped:
            raise LearningPausedError(f"ACE stopped learning, and starts again at the next run. {result.stopped}")
        book.search(task.instructions)  # waits for the vectors, which `as_prompt` would go without
        return Prepared(
            prompts=[system_prompt(task, book.as_prompt(sample.question)) for sample in task.held_out],
            served=[skill.text for skill in book.skills()],
            held=[skill.text for skill in book.review.held()],
            cases=len(book.cases()),
            agent_calls=len(skilled.attempts),
            tokens=tokens_in(skilled.attempts) + result.spend.input_tokens + result.spend.output_tokens,
            not_learned=result.failed,
            code=code,
        )
    finally:
        book.close()


def one_part(part, prompts):
    """An ace arm's prompts with only their skills, or only their cases."""

    def kept(block):
        return block[0] if ("\n- [case-" in block[0]) == (part == "cases-only") else ""

    return Prepared([_BLOCK.sub(kept, prompt) for prompt in prompts])


def code_digest():
    """Of ACE's code and prompts."""
    paths = sorted(path for path in Path(str(files("ace"))).rglob("*") if path.suffix in (".py", ".txt"))
    return digest([path.read_text(encoding="utf-8") for path in paths])
