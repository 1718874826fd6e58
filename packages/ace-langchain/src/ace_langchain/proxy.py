"""Runnables that stand in for another without showing in its callbacks."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeAlias

from langchain_core.runnables import ConfigurableFieldSpec, Runnable, RunnableConfig
from langchain_core.runnables.graph import Graph

from ace import SkillPrompt

AnyRunnable: TypeAlias = Runnable[Any, Any]
SkillsOf: TypeAlias = Callable[[RunnableConfig | None], SkillPrompt]


class StandIn(Runnable[Any, Any]):
    """A proxy that describes itself as `original` does."""

    def __init__(self, original: AnyRunnable) -> None:
        self.original = original
        self.name = getattr(original, "name", None)

    @property
    def InputType(self) -> Any:
        return self.original.InputType

    @property
    def OutputType(self) -> Any:
        return self.original.OutputType

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        return self.original.config_specs

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return self.original.get_name(suffix, name=name)

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.original.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.original.get_output_schema(config)

    def get_graph(self, config: RunnableConfig | None = None, **kwargs: Any) -> Graph:
        return self.original.get_graph(config, **kwargs)


class Proxy(StandIn):
    """A model that gets the current run's skills with its input."""

    def __init__(self, original: AnyRunnable, skills: SkillsOf, add: Callable[[Any, SkillPrompt], Any]) -> None:
        super().__init__(original)
        self._skills, self._add = skills, add

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.original.invoke(self._given(input, config), config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.original.ainvoke(self._given(input, config), config, **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return self.original.stream(self._given(input, config), config, **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self.original.astream(self._given(input, config), config, **kwargs)

    def _given(self, given: Any, config: RunnableConfig | None) -> Any:
        return self._add(given, skills) if (skills := self._skills(config)) else given
