"""Search by words: BM25 over an index that follows each commit without being rebuilt."""

import math
import re
import unicodedata
from array import array
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

import Stemmer

if TYPE_CHECKING:
    from numpy import number
    from numpy.typing import NDArray

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+")
_IS_UNSPACED = re.compile(rf"[{_UNSPACED}]")
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^A-Z_]+|[A-Z]")
_ACCENT = re.compile("[\u0300-\u036f]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an and are as at be been but by can could did do does for from had has have he her his how i if in into is
        it its me my of on or our s she should so t than that the their them then there these they this those to us was
        we were what when where which while who will with would you your""",
    )
)
_K1, _B = 1.5, 0.75
_MAX_QUERY_CHARS = 8_000


@lru_cache(maxsize=65_536)
def _terms_of(token: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(token):  # scripts with no spaces between words: characters and their pairs
        return (*token, *(token[i : i + 2] for i in range(len(token) - 1)))
    parts = [part.casefold() for part in _PART.findall(token)]
    stems = Stemmer.Stemmer("english", 0).stemWords([part for part in parts if part not in _STOP_WORDS])
    return (*stems, token.casefold()) if len(parts) > 1 else tuple(stems)  # ERR_CONN_RESET also counts whole


def terms(text: str) -> Counter[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return Counter([term for token in _TOKEN.findall(text) for term in _terms_of(token)])


def overlap(first: Counter[str], second: Counter[str]) -> float:
    """The cosine of two texts' sets of terms, from 0 to 1."""
    return len(first.keys() & second.keys()) / math.sqrt(len(first) * len(second)) if first and second else 0.0


class WordIndex:
    """Rows are only appended: a changed text gets a new row, and its old one gets length 0."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._rows: dict[str, int] = {}
        self._lengths = array("f")
        self._distinct = array("f")
        self._postings: dict[str, tuple[array[int], array[float]]] = {}

    @property
    def is_mostly_stale(self) -> bool:
        return len(self._ids) > 2 * len(self._rows) + 100

    def put(self, key: str, text: str | None) -> None:
        """None removes the entry."""
        if (old := self._rows.pop(key, None)) is not None:
            self._lengths[old] = 0
        if text is None:
            return
        counts = terms(text)
        row = self._rows[key] = len(self._ids)
        self._ids.append(key)
        self._lengths.append(counts.total())
        self._distinct.append(max(len(counts), 1))
        for term, count in counts.items():
            rows, frequencies = self._postings.get(term) or self._postings.setdefault(term, (array("i"), array("f")))
            rows.append(row)
            frequencies.append(count)

    def search(self, query: str, limit: int) -> dict[str, float]:
        """Scores of the best matches, best first. The query is only ever text."""
        import numpy as np  # a book that fits the prompt is never searched

        if len(query) > _MAX_QUERY_CHARS:
            query = f"{query[: _MAX_QUERY_CHARS // 2]} {query[-_MAX_QUERY_CHARS // 2 :]}"
        matches = [(self._postings[term], count) for term, count in terms(query).items() if term in self._postings]
        if not matches or not self._rows or limit < 1:
            return {}
        lengths = np.array(self._lengths)
        rows = np.frombuffer(b"".join(posting[0] for posting, _ in matches), np.intc)
        frequencies = np.frombuffer(b"".join(posting[1] for posting, _ in matches), np.float32)
        sizes = np.array([len(posting[0]) for posting, _ in matches])
        holders = np.minimum(sizes, len(self._rows))
        weights = np.log1p((len(self._rows) - holders + 0.5) / (holders + 0.5)) * [count for _, count in matches]
        damping = _K1 * (1 - _B + _B * lengths / max(float(lengths.sum()) / len(self._rows), 1))
        gains = np.repeat(weights, sizes) * frequencies / (frequencies + damping[rows])
        scores = np.bincount(rows, gains, len(lengths)) * (lengths > 0)
        return self._best(scores, limit, 0)

    def alike(self, text: str, limit: int, least: float) -> dict[str, float]:
        """The entries whose `overlap` with `text` is at least `least`, best first."""
        import numpy as np

        wanted = terms(text)
        rows = np.frombuffer(b"".join(self._postings[term][0] for term in wanted if term in self._postings), np.intc)
        shared = np.bincount(rows, minlength=len(self._ids)) * (np.array(self._lengths) > 0)
        return self._best(shared / np.sqrt(np.array(self._distinct) * max(len(wanted), 1)), limit, least)

    def _best(self, scores: "NDArray[number]", limit: int, least: float) -> dict[str, float]:
        from ace.embeddings.index import best_rows

        rows = best_rows(scores, limit, max(least, 1e-12))
        return dict(zip([self._ids[row] for row in rows], scores[rows].tolist(), strict=True))
