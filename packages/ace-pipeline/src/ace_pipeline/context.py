"""The value that travels from step to step."""

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class StepContext:
    """One sample and what the steps have made of it. Subclass it, as a frozen dataclass, to add named fields."""

    sample: Any = None
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.metadata, MappingProxyType):
            object.__setattr__(self, "metadata", MappingProxyType(dict(self.metadata)))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return dataclasses.replace(self, **changes)
