"""Runnables that stand in for another without showing in its callbacks."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeAlias

from langchain_core.runnables import ConfigurableFieldSpec, Runnable, RunnableConfig
from langchain_core.runnables.graph import Graph

AnyRunnable: TypeAlias = Runnable[Any, Any]
SkillsOf: TypeAlias = Callable[[RunnableConfig | None], str]


class StandIn(Runnable[Any, Any]):
    """Describes itself as `original` does."""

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
    """Adds the current run's skills to the input, and can take them out of the output again."""

    def __init__(
        self,
        original: AnyRunnable,
        skills: SkillsOf,
        add: Callable[[Any, str], Any],
        remove: Callable[[Any, str], Any] = lambda output, skills: output,
    ) -> None:
        super().__init__(original)
        self._skills, self._add, self._remove = skills, add, remove

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        given, restore = self._around(input, config)
        return restore(self.original.invoke(given, config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        given, restore = self._around(input, config)
        return restore(await self.original.ainvoke(given, config, **kwargs))

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        given, restore = self._around(input, config)
        yield from map(restore, self.original.stream(given, config, **kwargs))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        given, restore = self._around(input, config)
        async for chunk in self.original.astream(given, config, **kwargs):
            yield restore(chunk)

    def _around(self, given: Any, config: RunnableConfig | None) -> tuple[Any, Callable[[Any], Any]]:
        if skills := self._skills(config):
            return self._add(given, skills), lambda output: self._remove(output, skills)
        return given, lambda output: output
