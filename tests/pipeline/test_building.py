import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ace_pipeline import Branch, Pipeline, PipelineConfigError, PipelineOrderError, StepContext, StepProtocol
from tests.pipeline.kit import background, contexts, step, write


def test_a_context_is_frozen_and_keeps_its_own_metadata():
    @dataclasses.dataclass(frozen=True)
    class Scored(StepContext):
        score: int = 0

    source = {"a": 1}
    ctx = Scored("s", source)
    source["a"] = 2
    assert ctx.replace(score=3) == Scored("s", {"a": 1}, 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        ctx.score = 1
    with pytest.raises(TypeError):
        ctx.replace(metadata={}).metadata["b"] = 1


def test_contracts_are_inferred_through_nesting_and_branches():
    inner = Pipeline([step(requires={"text"}, provides={"tokens"}), step(requires={"tokens"}, provides={"count"})])
    outer = Pipeline([inner]).branch(step(requires={"count"}, provides={"a"}), step(requires={"key"}, provides={"b"}))
    assert outer.requires == {"text", "key"}
    assert outer.provides == {"tokens", "count", "a", "b"}
    assert outer.steps[0] is inner and isinstance(outer.steps[1], Branch)
    assert isinstance(outer, StepProtocol) and not isinstance(print, StepProtocol)


def test_a_wrong_order_names_the_steps_and_the_field_and_changes_nothing():
    pipeline = Pipeline([step("Count", requires={"tokens"})])
    with pytest.raises(PipelineOrderError, match=r"Count requires 'tokens'.*Tokenize"):
        pipeline.then(step("Tokenize", provides={"tokens"}))
    assert len(pipeline.steps) == 1 and pipeline.provides == frozenset()


def test_steps_may_revise_an_outside_input():
    revise = {"requires": {"text"}, "provides": {"text"}}
    assert Pipeline([step(requires={"text"}), step(**revise), step(**revise), step(provides={"text"})]).requires == {
        "text"
    }


def test_a_step_may_subclass_the_protocol():
    class Explicit(StepProtocol[StepContext]):
        def __init__(self):
            self.requires = self.provides = {"x"}

        def __call__(self, ctx):
            return ctx

    assert Pipeline([Explicit()]).requires == {"x"}


def misdeclared():
    broken = step("Typo")
    broken.requires = "tokens"
    return broken


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Pipeline([background("A"), background("B")]), "A and B"),
        (lambda: Branch(Pipeline([Pipeline([background("Deep")])])), "Deep sets async_boundary inside a Branch"),
        (lambda: Pipeline([type(step("Bare"))]), r"instance: Bare\(\)"),
        (lambda: Pipeline([None]), "not a step"),
        (lambda: Pipeline([lambda ctx: ctx]), "requires .* missing"),
        (lambda: Pipeline([misdeclared()]), "Typo.requires"),
        (lambda: Pipeline([step("Idle", max_workers=0)]), "Idle.max_workers"),
        (lambda: Pipeline([step("Lone", max_batch=4)]), "no call_batch"),
        (lambda: Pipeline(hooks=[object()]), "before_step"),
    ],
)
def test_a_pipeline_that_cannot_run_is_refused(build, message):
    with pytest.raises(PipelineConfigError, match=message):
        build()


def test_a_nested_pipeline_is_taken_as_it_was_and_runs_in_line():
    inner = Pipeline([background(action=write(a=1))])
    outer = Pipeline([inner])
    inner.then(step(action=write(b=2)))
    assert outer.run(contexts(1))[0].output.metadata == {"a": 1}
    assert inner(StepContext()).metadata == {"a": 1, "b": 2}


def test_a_subclass_keeps_its_own_call_when_nested():
    class Twice(Pipeline):
        def __call__(self, ctx):
            return super().__call__(super().__call__(ctx))

    twice = Twice([step(action=lambda ctx: ctx.replace(sample=ctx.sample + 1))])
    assert Pipeline([twice]).run(contexts(1))[0].output.sample == 2


TYPED = """
from dataclasses import dataclass
from ace_pipeline import Branch, Pipeline, StepContext, StepProtocol

@dataclass(frozen=True)
class Mine(StepContext):
    x: int = 0

class Plain:
    requires = frozenset({"x"})
    provides = frozenset[str]()
    def __call__(self, ctx: Mine) -> Mine:
        return ctx.replace(x=1)

class Awaited:
    requires = frozenset({"x"})
    provides = frozenset[str]()
    async def __call__(self, ctx: Mine) -> Mine:
        return ctx

steps: list[StepProtocol[Mine]] = [Plain(), Awaited()]
Pipeline([Plain(), Awaited(), Branch(Plain(), Pipeline(steps))])
pipeline = Pipeline(steps)
x: int = pipeline(Mine()).x
Pipeline().then(Plain()).run([Mine()])
pipeline.run([StepContext()])  # type: ignore[list-item]
pipeline.then(print)  # type: ignore[arg-type]
"""


def test_a_context_subclass_types_under_strict_mypy():
    Path("typed.py").write_text(TYPED)  # --strict reports an ignore that is not needed.
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, "typed.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
