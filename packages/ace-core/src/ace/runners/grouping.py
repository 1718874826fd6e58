"""The order in which recorded runs go to reflection, so that related ones share a request."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from ace.protocols import ACEStepContext
from ace.steps.reflect import GROUP, RunGroup


def interleaved(groups: Iterable[Sequence[ACEStepContext]], workers: int) -> Iterator[ACEStepContext]:
    """Each group's first run, which is read for them all, and the rest once that is likely to be done.

    Sent at once, the rest would each hold one of the `workers` while they wait for the first.
    """
    behind: deque[Sequence[ACEStepContext]] = deque()
    for members in groups:
        if len(members) > 1:
            group = RunGroup([ctx.record for ctx in members if ctx.record])
            members = [ctx.replace(metadata={**ctx.metadata, GROUP: group}) for ctx in members]
        yield from members[:1]
        behind.append(members[1:])
        if len(behind) >= 2 * workers - 1:
            yield from behind.popleft()
    for rest in behind:
        yield from rest
