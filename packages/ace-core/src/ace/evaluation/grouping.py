"""Grouping mistakes that have one cause, however they are worded. It makes no request.

A mistake that lists several counts most by its first, or it would tie their kinds together. Likeness is the cosine of
words, and of meanings if the embedding model is on this machine. It is higher for runs that taught the same skill. A
bounded sample is clustered by average linkage, and each of the rest joins the nearest sampled mistake by words, so
the time grows in step with the number of mistakes.
"""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ace.embeddings import EmbeddingError, Vectors, default_embedder
from ace.embeddings.embedder import unit_rows
from ace.skillbook.words import specific_terms
from ace.traces.impersonal import MARK

_SAMPLE = 1_000
# The least mean likeness of two clusters that are one kind. Both err on the high side:
# a split kind is still seen, while a wrong merge gives a false count under a false title.
_ALIKE_IN_WORDS, _ALIKE_WITH_MEANINGS = 0.12, 0.22
_CLOSE_IN_WORDS = 0.3
_LEAST_WEIGHT = 2.0
_SAME_SKILL = 0.2
_UNRELATED = 0.3  # the cosine, under the default model, of different mistakes of one agent
_SHORTEST_CLAUSE, _LATER_CLAUSES = 30, 0.5
_CLAUSE_END = re.compile(r"[;。]|\. |, (?:and|so|then|\w+ed)\b|$")


@dataclass(frozen=True)
class Mistake:
    """A mistake's words, with the skills that its run taught."""

    text: str
    skill_ids: frozenset[str] = frozenset()


def group(mistakes: Sequence[Mistake]) -> list[dict[int, float]]:
    """Each group's positions in `mistakes`, with how typical each one is of the group."""
    texts = [MARK.sub("", each.text) for each in mistakes]
    words = _weighted_words(texts)
    count = min(len(mistakes), _SAMPLE)
    sample = [number * len(mistakes) // count for number in range(count)]
    meanings = _meanings([first_clause(texts[at]) for at in sample])
    likeness = _likeness([mistakes[at] for at in sample], [words[at] for at in sample], meanings)
    groups = [
        dict(zip((sample[row] for row in rows), likeness[np.ix_(rows, rows)].mean(axis=1).tolist(), strict=True))
        for rows in _clusters(likeness, _ALIKE_IN_WORDS if meanings is None else _ALIKE_WITH_MEANINGS)
    ]
    _join_the_rest(groups, words)
    return groups


def first_clause(text: str) -> str:
    end = _CLAUSE_END.search(text, _SHORTEST_CLAUSE)
    return text[: end.start()] if end else text


def _weighted_words(texts: Sequence[str]) -> list[dict[str, float]]:
    """Rarer words weigh more, except one that only one text has: it may be a name, and shows no kind.

    No word weighs little, or the commonest mistake, whose words are common, would fall apart.
    """
    words = [sorted(term for term in specific_terms(text) if term.isalpha()) for text in texts]
    holders = Counter(term for each in words for term in each)
    rarity = {term: math.log(1 + len(texts) / count) if count > 1 else 0 for term, count in holders.items()}
    firsts = (specific_terms(first_clause(text)) for text in texts)
    return [
        _unit({term: max(rarity[term], _LEAST_WEIGHT) * (1 if term in first else _LATER_CLAUSES) for term in each})
        for each, first in zip(words, firsts, strict=True)
    ]


def _unit(vector: dict[str, float]) -> dict[str, float]:
    length = math.hypot(*vector.values())
    return {key: value / length for key, value in vector.items()}


def _likeness(mistakes: Sequence[Mistake], words: Sequence[dict[str, float]], meanings: "Vectors | None") -> Vectors:
    likeness = _products(words)
    likeness[_products([dict.fromkeys(each, 1.0) for each in words]) == 1] /= 2  # one shared word is seldom a cause
    if meanings is not None:
        likeness += np.clip((meanings @ meanings.T - _UNRELATED) / (1 - _UNRELATED), 0, 1)
        likeness /= 2
    skills = [_unit(dict.fromkeys(sorted(each.skill_ids), 1.0)) for each in mistakes]
    return np.asarray(likeness + _SAME_SKILL * _products(skills), np.float32)


def _products(vectors: Sequence[dict[str, float]]) -> Vectors:
    """The dot product of every two sparse vectors."""
    columns: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for row, vector in enumerate(vectors):
        for key, value in vector.items():
            columns[key][row] = value
    products = np.zeros((len(vectors), len(vectors)), np.float32)
    for column in columns.values():
        values = np.array(list(column.values()), np.float32)
        products[np.ix_(list(column), list(column))] += np.outer(values, values)
    return products


def _meanings(texts: Sequence[str]) -> "Vectors | None":
    try:
        if texts and (embedder := default_embedder()) and embedder.load(download=False):
            return unit_rows(embedder.embed(texts))
    except EmbeddingError as error:
        logging.getLogger("ace").warning("Mistakes are grouped by their words only. %s", error)
    return None


def _clusters(likeness: Vectors, least: float) -> list[list[int]]:
    """Merge the two clusters that are most alike on average, until no two are alike."""
    between, clusters = likeness.copy(), [[row] for row in range(len(likeness))]
    np.fill_diagonal(between, -np.inf)
    while len(between) and between.max() >= least:
        kept, merged = divmod(int(between.argmax()), len(between))
        sizes = len(clusters[kept]), len(clusters[merged])
        between[kept] = between[:, kept] = (sizes[0] * between[kept] + sizes[1] * between[merged]) / sum(sizes)
        between[merged] = between[:, merged] = -np.inf
        clusters[kept], clusters[merged] = clusters[kept] + clusters[merged], []
    return [rows for rows in clusters if rows]


def _join_the_rest(groups: list[dict[int, float]], words: Sequence[dict[str, float]]) -> None:
    """Each mistake outside the sample joins the group of the sampled one that is closest in words, or stays alone."""
    homes = {at: members for members in groups for at in members}
    sampled = list(homes)
    columns: defaultdict[str, Vectors] = defaultdict(lambda: np.zeros(len(sampled), np.float32))
    for row, at in enumerate(sampled):
        for term, value in words[at].items():
            columns[term][row] = value
    for at, vector in enumerate(words):
        if at not in homes:
            parts = (value * columns[term] for term, value in vector.items() if term in columns)
            scores = sum(parts, np.zeros(len(sampled), np.float32))
            if scores.max() >= _CLOSE_IN_WORDS:
                homes[sampled[int(scores.argmax())]][at] = 0.0
            else:
                groups.append({at: 0.0})
