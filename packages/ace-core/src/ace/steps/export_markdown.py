import os

from ace.protocols import ACEStepContext
from ace.skillbook import Skillbook
from ace.skillbook.export import to_markdown, write_export


class ExportSkillbookMarkdownStep:
    """Write the active skills as a Markdown file of their own. A book that never had a skill writes none."""

    requires = frozenset({"skillbook"})
    provides = frozenset[str]()

    def __init__(self, path: str | os.PathLike[str], skillbook: Skillbook) -> None:
        self.path = path
        self.skillbook = skillbook

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        if self.skillbook.version:
            write_export(self.path, to_markdown(self.skillbook.skills(occurrences=False)))
        return ctx
