import os
from pathlib import Path

from ace.protocols import ACEStepContext
from ace.skillbook import Skillbook
from ace.skillbook.export import write_markdown


class ExportSkillbookMarkdownStep:
    """The step that writes the skills that agents may read as a Markdown file.

    A book that never had a skill writes none.
    """

    requires = frozenset({"skillbook"})
    provides = frozenset[str]()

    def __init__(self, path: str | os.PathLike[str], skillbook: Skillbook) -> None:
        self.path = Path(path)
        self.skillbook = skillbook

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        if self.skillbook.version:
            write_markdown(self.path, self.skillbook.approved().skills(occurrences=False))
        return ctx
