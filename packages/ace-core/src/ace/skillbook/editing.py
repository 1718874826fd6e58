"""`EditableSkills`: the edits that a book and a draft both take."""

from abc import abstractmethod
from collections.abc import Sequence

from ace.errors import InputError
from ace.skillbook.operations import Sources, UpdateBatch, UpdateOperation
from ace.skillbook.skill import Skill, normal_keywords
from ace.skillbook.views import SkillSet


class EditableSkills(SkillSet):
    """A set of skills that can be changed. Each edit is an operation, given to `apply_update`."""

    @abstractmethod
    def apply_update(self, update: UpdateBatch, *, source: str = "edit") -> UpdateBatch:
        """Apply the operations, and return those that changed something."""

    def add_skill(
        self,
        section: str,
        issue: str | None = None,
        *,
        keywords: Sequence[str] | None = None,
        insight: str | None = None,
        skill_id: str | None = None,
        insight_source: Sources = None,
    ) -> Skill:
        """Raises ValueError without an issue, or for a `context` skill without an insight."""
        words = normal_keywords(keywords or [])
        skill = self._edit(UpdateOperation("ADD", section, issue, words, insight, skill_id, {}, None, insight_source))
        assert skill is not None
        return skill

    def update_skill(
        self,
        skill_id: str,
        *,
        issue: str | None = None,
        keywords: Sequence[str] | None = None,
        insight: str | None = None,
        insight_source: Sources = None,
    ) -> Skill | None:
        """What is omitted stays. None if there is no such skill."""
        words = normal_keywords(keywords or [])
        return self._edit(UpdateOperation("UPDATE", "", issue, words, insight, skill_id, {}, None, insight_source))

    def tag_skill(self, skill_id: str, delta: int, *, insight_source: Sources = None) -> Skill | None:
        """Count a run as helped (1), harmed (-1) or neither (0). A task's later tag replaces its earlier one."""
        vote = {"delta": delta}
        return self._edit(UpdateOperation("TAG", skill_id=skill_id, metadata=vote, insight_source=insight_source))

    def remove_skill(
        self, skill_id: str, soft: bool = True, *, insight_source: Sources = None, reason: str | None = None
    ) -> None:
        """Deactivate a skill, which a rollback undoes."""
        if not soft:
            raise InputError("While learning, a skill can be removed but not erased.")
        self._edit(UpdateOperation("REMOVE", skill_id=skill_id, reason=reason, insight_source=insight_source))

    def pin_skill(self, skill_id: str, pinned: bool = True) -> Skill | None:
        """A pinned skill is injected first, and learning never rewrites or removes it."""
        return self._edit(UpdateOperation("UPDATE", skill_id=skill_id, metadata={"state": {"pinned": pinned}}))

    def _edit(self, operation: UpdateOperation) -> Skill | None:
        applied = self.apply_update(UpdateBatch("", [operation])).operations
        return self.get_skill((applied[0] if applied else operation).skill_id or "")
