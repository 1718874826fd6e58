import threading
from dataclasses import dataclass

import pytest

from ace_pipeline import Branch, BranchError, MergeStrategy, Pipeline, PipelineCancelled, StepContext
from tests.pipeline.kit import PATIENCE, contexts, fail, finish, step, write


@dataclass(frozen=True)
class Pair(StepContext):
    left: object = None
    right: object = None


def sets(**fields):
    return step(action=lambda ctx: ctx.replace(**fields))


def test_children_run_at_the_same_time(mode):
    barrier = threading.Barrier(3, timeout=PATIENCE)
    children = [Pipeline([step(action=lambda _: barrier.wait()), step(action=write(**{key: 1}))]) for key in "abc"]
    [result] = finish(mode, Pipeline().branch(*children), contexts(1))
    assert result.output.metadata == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("merge", [MergeStrategy.RAISE_ON_CONFLICT, MergeStrategy.LAST_WRITE_WINS])
def test_different_names_never_conflict(merge):
    branch = Branch(sets(left=1), step(action=write(a="new")), sets(right=2), sets(metadata={"c": 3}), merge=merge)
    assert branch(Pair("s", {"a": "old", "b": 2})) == Pair("s", {"a": "new", "b": 2, "c": 3}, 1, 2)


def test_equal_writes_agree():
    assert Branch(sets(left=[1]), sets(left=[1]))(Pair()).left == [1]


@pytest.mark.parametrize(
    ("children", "message"),
    [
        ((sets(left=1), step(), sets(left=2)), "0 and 2 .* field 'left'"),
        ((step(action=write(k=1)), step(action=write(k=True))), "metadata key 'k'"),
    ],
)
def test_a_conflict_is_named(children, message):
    with pytest.raises(ValueError, match=message):
        Branch(*children)(Pair())


def test_the_last_child_that_wrote_wins():
    assert Branch(sets(left=1), sets(left=2), step(), merge=MergeStrategy.LAST_WRITE_WINS)(Pair()).left == 2


def test_namespaced_and_custom_merges():
    children = sets(left=1), sets(left=2)
    output = Branch(*children, merge=MergeStrategy("namespaced"))(Pair(metadata={"k": 0}))
    assert (output.left, output.metadata["k"]) == (None, 0)
    assert [output.metadata[f"branch_{n}"].left for n in (0, 1)] == [1, 2]
    assert Branch(*children, merge=lambda outputs: Pair(left=[o.left for o in outputs]))(Pair()).left == [1, 2]


def test_values_with_no_truth_value_merge():
    class Array:
        def __eq__(self, other):
            raise ValueError("ambiguous")

    kept, new = Array(), Array()
    output = Branch(sets(right=new), step())(Pair(left=kept, right=Array()))
    assert output.left is kept and output.right is new


def test_a_child_may_move_to_a_subclass():
    branch = Branch(step(action=write(a=1)), step(action=lambda ctx: Pair(ctx.sample, left=1)))
    assert branch(StepContext("s")) == Pair("s", {"a": 1}, left=1)


def test_every_child_ends_before_the_failures_are_reported(mode):
    first, second, ran = KeyError("a"), OSError("b"), []
    branch = Branch(step(action=fail(first)), step(action=ran.append), step(action=fail(second), is_async=True))
    [result] = finish(mode, Pipeline([branch]), contexts(1))
    assert isinstance(result.error, BranchError) and result.error.failures == [first, second]
    assert (result.failed_at, result.cause, len(ran)) == ("Branch", first, 1)
    assert "OSError: b" in str(result.error)


def test_a_cancelled_child_cancels_the_sample(mode):
    [result] = finish(mode, Pipeline().branch(step(), step(action=fail(PipelineCancelled()))), contexts(1))
    assert isinstance(result.error, PipelineCancelled)


def test_a_branch_needs_children_and_a_known_merge():
    with pytest.raises(ValueError, match="at least one"):
        Branch()
    with pytest.raises(ValueError, match="MergeStrategy"):
        Branch(step(), merge="first")
