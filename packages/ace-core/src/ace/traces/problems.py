"""`ReadProblem`: what a reader gives in place of a trace."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadProblem:
    """A part of the input that could not be read. The rest still is."""

    path: str | Path
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.message}" if self.line else f"{self.path}: {self.message}"
