"""Skills, their changes, their selection and their files."""

from ace.skillbook.book import Skillbook
from ace.skillbook.draft import ConflictError, Draft
from ace.skillbook.history import SkillChange, Version
from ace.skillbook.operations import UpdateBatch, UpdateOperation
from ace.skillbook.prompt import DEFAULT_BUDGET, SkillPrompt
from ace.skillbook.skill import SimilarityDecision, Skill
from ace.skillbook.view import SkillbookView

__all__ = [
    "DEFAULT_BUDGET",
    "ConflictError",
    "Draft",
    "SimilarityDecision",
    "Skill",
    "SkillChange",
    "SkillPrompt",
    "Skillbook",
    "SkillbookView",
    "UpdateBatch",
    "UpdateOperation",
    "Version",
]
