"""Joins the outputs of a branch's children."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from enum import Enum

from .context import StepContext

_ABSENT = object()


class MergeStrategy(Enum):
    """How a `Branch` joins. A child has written a field or metadata key if its value differs from the input's."""

    RAISE_ON_CONFLICT = "raise_on_conflict"
    """Keep every child's writes; ValueError if two wrote different values to one name."""
    LAST_WRITE_WINS = "last_write_wins"
    """Keep every child's writes; of two to one name, the later child's."""
    NAMESPACED = "namespaced"
    """Keep the input, with the children's contexts in `metadata["branch_0"]`, `metadata["branch_1"]` and so on."""


def merge_outputs(strategy: MergeStrategy, ctx: StepContext, outputs: Sequence[StepContext]) -> StepContext:
    if strategy is MergeStrategy.NAMESPACED:
        return ctx.replace(metadata={**ctx.metadata, **{f"branch_{n}": output for n, output in enumerate(outputs)}})
    if all(output is ctx for output in outputs):
        return ctx
    # A child may have moved on to a subclass with more fields.
    base = next((output for output in outputs if type(output) is not type(ctx)), ctx)
    before = {f.name: getattr(ctx, f.name, f.default) for f in fields(base) if f.init and f.name != "metadata"}
    named = [{name: getattr(output, name, value) for name, value in before.items()} for output in outputs]
    return base.replace(
        **_unite(strategy, "field", before, named),
        metadata=_unite(strategy, "metadata key", ctx.metadata, [output.metadata for output in outputs]),
    )


def _unite(
    strategy: MergeStrategy, kind: str, before: Mapping[str, object], children: Sequence[Mapping[str, object]]
) -> dict[str, object]:
    united: dict[str, object] = {}
    writers: dict[str, int] = {}
    for child, values in enumerate(children):
        for name, value in values.items():
            if _same(value, before.get(name, _ABSENT)):
                united.setdefault(name, value)
                continue
            if strategy is MergeStrategy.RAISE_ON_CONFLICT and name in writers and not _same(value, united[name]):
                raise ValueError(
                    f"Branch children {writers[name]} and {child} conflict: they wrote different values to the {kind} "
                    f"{name!r}. Have them write different names, or pass another `merge`."
                )
            united[name] = value
            writers[name] = child
    return united


def _same(left: object, right: object) -> bool:
    try:
        return left is right or (type(left) is type(right) and bool(left == right))
    except (TypeError, ValueError, RuntimeError):  # Arrays, frames and tensors have no single truth value.
        return False
