"""Reflection with the local model, which loses exact values when it writes freely. So code does all that it can."""

import math
import re
from typing import Any, Protocol

from pydantic import BaseModel, Field

from ace.lesson import Lesson
from ace.prompts import prompt
from ace.providers.asking import Shape, at_most
from ace.providers.reflection_request import Account, framed
from ace.related import Run
from ace.skillbook.words import specific_terms, terms
from ace.text import clip
from ace.traces import Other, Trace, render
from ace.traces.answers import calls_of, computed_figure, missing_factor, recoveries

ANSWER = "Answer `"

_WITH_EXAMPLES = ("small_kind", "small_method", "small_reflector")
_SHORT_ANSWER = 120
_SHORT_ERROR = 200
_TELLING_FEEDBACK = 3  # specific words
_PROPER_NOUN = re.compile(r"\b[^\W\d_a-z][^\W\d_A-Z]")
_ERROR_LABEL = re.compile(r"\A\w*error\W+", re.IGNORECASE)


class Kind(BaseModel):
    when: str = at_most(100)


class Method(Kind):
    do: str = at_most(200)


class PlainLesson(BaseModel):
    do: str = at_most(600)  # first: a small model that begins with the situation tends to lose the exact fix
    when: str = at_most(250)


class PlainReflection(BaseModel):
    mistake: str = at_most(300)
    lessons: list[PlainLesson] = Field(max_length=2)


class Ask(Protocol):
    async def __call__(self, shape: type[Shape], instructions: str, message: str) -> tuple[Shape, dict[str, Any]]: ...


Found = tuple[Account, list[Lesson], dict[str, Any]]


async def reflect_by_kind(ask: Ask, run: Run) -> Found | None:
    """For a run with a short right answer, or with nothing to it but calls that were put right. Otherwise None."""
    trace = run.trace
    if len(trace.requests) > 1:
        return None
    own_words = specific_terms(f"{trace.answer} {trace.ground_truth}")
    says_more = len(specific_terms(trace.feedback or "") - own_words) >= _TELLING_FEEDBACK
    if (truth := trace.ground_truth) is None:
        lessons = call_lessons(trace)
        if says_more or "`" in (trace.feedback or "") or not (trace.success or _has_only_calls(trace)):
            return None
        errors = [result.text for _, result in calls_of(trace) if result.failed]
        mistake = f"A call was refused: {clip(errors[0], _SHORT_ERROR)}" if errors else ""
        return _account(trace, mistake), lessons, {}
    if len(truth) > _SHORT_ANSWER or (says_more and not computed_figure(trace)):
        return None
    is_right = trace.answer.strip().casefold() == truth.strip().casefold() if trace.success is None else trace.success
    account = _account(trace, "" if is_right else f"It answered {clip(trace.answer, 120)}, not {truth}.")
    # Of a choice that the agent already knows, a rule adds nothing to its cases.
    is_known = is_right or (truth in f"{trace.instructions} {trace.context}" and not computed_figure(trace))
    if (is_known and run.as_case) or (is_right and computed_figure(trace)):
        return account, [], {}
    if computed_figure(trace):
        shown = Trace(trace.task, trace.answer, reasoning=trace.reasoning, feedback=trace.feedback, ground_truth=truth)
        method, raw = await ask(Method, prompt("small_method"), framed(render(shown, 1_000)))
        rule = _scale_rule(factor) if (factor := missing_factor(trace)) else ""
        lesson = Lesson(method.when, rule or method.do, quote=truth, rule=rule)
    else:
        shown = Trace(clip(trace.task, 400), ground_truth=truth)  # beside related runs, it names too wide a kind
        kind, raw = await ask(Kind, prompt("small_kind"), framed(render(shown)))
        rule = f"{ANSWER}{truth}`."
        lesson = Lesson(kind.when, rule, quote=truth, rule=rule)
    return account, [lesson] if names_the_situation(lesson.when, shown) else [], raw


def names_the_situation(when: str, run: Trace) -> bool:
    """It may instead be the prompt's own example, or only the answer once more."""
    own_words = terms(when).keys() - terms(run.ground_truth or "").keys()
    return bool(own_words) and not any(f'"when": "{when}"' in prompt(name) for name in _WITH_EXAMPLES)


def _scale_rule(factor: float) -> str:
    if factor == -1:
        return "The result has the opposite sign: subtract the other way round."
    if factor == 100:
        return "Multiply by 100, to give a percentage."
    if factor == 0.01:
        return "Give a fraction of 1, so do not multiply by 100."
    unit = {3: "thousand", 6: "million", 9: "billion"}[round(abs(math.log10(factor)))]
    return f"Write amounts in full: 2 {unit} is {2 * factor:.0f}." if factor > 1 else f"Give the result in {unit}s."


async def reflect_freely(ask: Ask, run: Run, text: str) -> Found:
    """`text` is the rendered run. The question follows it once more, or the model would lose it."""
    answer, raw = await ask(PlainReflection, prompt("small_reflector"), f"{text}\n\n{prompt('reflector_reminder')}")
    written = [Lesson(each.when, each.do) for each in answer.lessons if names_the_situation(each.when, run.trace)]
    lessons = [*call_lessons(run.trace), *written]
    return _account(run.trace, answer.mistake), lessons, raw


def call_lessons(trace: Trace) -> list[Lesson]:
    """A tool's own short error is its rule, once a corrected call has shown that."""
    lessons = {}
    for each in recoveries(trace):
        rule = _ERROR_LABEL.sub("", each.error).rstrip(".") + "."
        words = len(specific_terms(rule) - terms(each.tool).keys())
        if words > 1 and max(map(len, (rule, each.refused, each.accepted))) <= _SHORT_ERROR and "\n" not in rule:
            # An example helps, but one with a proper noun may name a person.
            example = f" So give `{each.accepted}`, not `{each.refused}`."
            advice = rule if _PROPER_NOUN.search(each.refused) else rule + example
            lessons[each.tool, rule] = Lesson(f"Calling {each.tool}", advice, quote=each.error, rule=rule)
    return list(lessons.values())


def _has_only_calls(trace: Trace) -> bool:
    """Whether its calls are all its evidence. The model can only guess at an error that was never put right."""
    others = (event for event in trace.events if isinstance(event, Other) and event.failed)
    return any(calls_of(trace)) and not trace.error and all(event.speaker == "owner" for event in others)


def _account(trace: Trace, mistake: str) -> Account:
    step = f"It answered {clip(trace.answer, 200)}" if trace.answer else "Its calls decided the run."
    return Account(analysis=step, outcome="failed" if mistake else "passed", mistake=mistake)
