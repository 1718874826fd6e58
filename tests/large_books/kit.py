import re
import zlib

import numpy as np

from ace import Consolidator, DeduplicationManager, InsightSource, UpdateBatch, UpdateOperation
from ace.embeddings.embedder import unit_rows
from ace.testing import Reply, ScriptedModel, ToolCall


def add(book, issue, insight, helped=0, harmed=0):
    """A skill with a trace of its own behind each vote."""
    skill_id = book.add_skill("context", issue, insight=insight).id
    for number, delta in enumerate([1] * helped + [-1] * harmed):
        book.tag_skill(skill_id, delta, insight_source=source(f"{skill_id}.{number}"))
    return skill_id


def source(name):
    return InsightSource(trace_uid=f"t:{name}", source_system="t", trace_id=name)


def twins(book):
    first = add(book, "Tests fail on import", "Run make check first", helped=2)
    return first, add(book, "On import, tests fail", "First run make check", helped=3, harmed=1)


def fill(book, count, **state):
    """Skills that share no word."""
    texts = [(f"thing{n} place{n}", f"use{n} way{n}") for n in range(count)]
    operations = [UpdateOperation("ADD", "context", a, [], b, metadata={"state": state}) for a, b in texts]
    return [operation.skill_id for operation in book.apply_update(UpdateBatch("", operations)).operations]


def votes(book):
    return {skill.id: (skill.helpful_count, skill.harmful_count) for skill in book.skills()}


def deciding(*decisions, meanwhile=lambda: None):
    def respond(request):
        meanwhile()
        listed = [{"reason": "Because.", **decision} for decision in decisions]
        return Reply(tool_calls=[ToolCall("consolidation", {"decisions": listed})])

    return ScriptedModel(respond)


def manager_on(model):
    return DeduplicationManager(judge=Consolidator(model))


class HashedWords:
    """An embedder for which texts are alike as far as their words are, and which notes what it is asked."""

    def __init__(self, name="hashed"):
        self.name = name
        self.texts = []
        self.loads = []

    def load(self, *, download):
        self.loads.append(download)
        return True

    def embed(self, texts):
        self.texts += texts
        rows = np.zeros((len(texts), 512))
        for row, text in zip(rows, texts, strict=True):
            row[[zlib.crc32(word.encode()) % 512 for word in re.findall(r"\w+", text.lower())]] = 1
        return unit_rows(rows)
