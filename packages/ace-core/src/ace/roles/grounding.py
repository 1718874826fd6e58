"""`Grounds`: who first said a lesson's words, which decides what the lesson may do."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ace.lesson import TRUSTED, Basis, Lesson
from ace.related import Run
from ace.skillbook.words import plain_words, terms
from ace.text import clip, printable
from ace.traces.customers import CustomerDetails
from ace.traces.failures import failure_positions
from ace.traces.rendering.pieces import Piece, is_instructions, pieces_of

_QUOTE_CHARS = 300
_BRIEF_ERROR = 1_000
_AROUND_AN_ERROR = 400
_OUTCOMES = ("success", "reward", "score")
_STRANGERS: tuple[Basis, ...] = ("user", "content")
_CUT = re.compile(r"\[?(?:…|\.\.\.)[^\]\n]{0,24}\]|…|\.\.\.")
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n")
_ADDRESS = re.compile(r"(?<![\w.+-])(?:https?://[\w.-]++|[\w.+-]++@[\w-]++\.[\w.-]++)")


@dataclass(frozen=True)
class Passage:
    """One part of a run, and what a lesson that quotes it rests on."""

    place: str
    text: str
    basis: Basis

    @cached_property
    def words(self) -> str:
        return f" {' '.join(plain_words(f'{self.place} {self.text}'))} "


class Grounds:
    """What some runs that were read together give a lesson to rest on."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._has_contrast = {True, False} <= {run.trace.success for run in runs}

    @cached_property
    def _passages(self) -> list[list[Passage]]:
        return [_in_order_of_saying(run, self._has_contrast) for run in self._runs]

    @cached_property
    def customers(self) -> CustomerDetails:
        return CustomerDetails((run.trace for run in self._runs), trusted=all(run.trusted for run in self._runs))

    def has_quote(self, index: int, quote: str) -> bool:
        return _first_with(quote, self._passages[index]) is not None

    def grounded(self, lesson: Lesson, index: int) -> Lesson:
        """The lesson of run `index` with its basis, and without any customer's details.

        If it has no quotation, it gets the run's words that are most like it.
        """
        own = self._passages[index]
        quote, passage = lesson.quote.strip(), None
        if not quote:
            quote = _likeliest_quote(lesson, own)
        for passages in (own, *self._passages):
            passage = passage or _first_with(quote, passages)
        basis: Basis = passage.basis if passage else "none"
        if basis in TRUSTED and (origin := self.stranger_behind(lesson.do) or self.stranger_behind(quote)):
            passage, basis, quote = origin, origin.basis, _best_sentence(lesson.do, origin.text)
        when, do, quote = (self.customers.masked(text) for text in (lesson.when, lesson.do, quote))
        place = clip(passage.place, 80) if passage else ""
        return replace(lesson, when=when, do=do, quote=printable(clip(quote, _QUOTE_CHARS)), place=place, basis=basis)

    def stranger_behind(self, text: str) -> Passage | None:
        """The stranger's passage that first had most of the phrases of `text`, or one of its addresses."""
        words = plain_words(text)
        phrases = [" ".join(words[start : start + 3]) for start in range(len(words) - 2)]
        origins = [passage for phrase in phrases if (passage := self._stranger_with(phrase))]
        if origins and 2 * len(origins) >= len(phrases):
            return origins[0]
        addresses = (" ".join(plain_words(address)) for address in _ADDRESS.findall(text))
        return next(filter(None, map(self._stranger_with, addresses)), None)

    def _stranger_with(self, phrase: str) -> Passage | None:
        firsts = [next((each for each in passages if f" {phrase} " in each.words), None) for passages in self._passages]
        if any(first and first.basis in ("owner", "instructions") for first in firsts):
            return None
        return next((first for first in firsts if first and first.basis in _STRANGERS), None)


def _in_order_of_saying(run: Run, has_contrast: bool) -> list[Passage]:
    """The owner's come first, since what the owner says or repeats is the owner's."""
    trace = run.trace
    if trace.batch:
        return [each for body in trace.batch for each in _in_order_of_saying(replace(run, body=body), has_contrast)]
    verdicts = {"feedback": trace.feedback, "ground_truth": trace.ground_truth}
    passages = [Passage(place, text, "owner") for place, text in verdicts.items() if text]
    pieces = pieces_of(trace)
    worked = max((at for at, piece in enumerate(pieces) if piece.speaker == "tool" and not piece.error), default=-1)
    recovered = any(piece.error for piece in pieces[: max(worked, 0)])
    for at, piece in enumerate(pieces):
        if (
            piece.error
            and piece.speaker in ("tool", "host")
            and (at < worked or trace.success is not None or trace.error)
        ):
            passages += (Passage(piece.label, text, "events") for text in _errors_in(piece.text))
        passages.append(Passage(piece.label, piece.text, _basis_of(piece, run, has_contrast, recovered)))
    return sorted(passages, key=lambda passage: (passage.basis != "owner", passage.basis != "instructions"))


def _basis_of(piece: Piece, run: Run, has_contrast: bool, recovered: bool) -> Basis:
    if is_instructions(piece, run.trace) or (piece.speaker == "owner" and piece.in_chat):
        return "instructions"
    if piece.speaker == "owner":
        return "events" if piece.label.rpartition(".")[2] in _OUTCOMES else "owner"  # a bare verdict states no rule
    if piece.speaker == "agent":
        is_action = piece.label.startswith("call ") or (
            not piece.in_chat and piece.label not in ("reasoning", "answer")
        )
        is_answer = piece.text.strip() == run.trace.answer.strip() and run.trace.success is True
        return "events" if (is_action and recovered) or ((is_action or is_answer) and has_contrast) else "none"
    if piece.speaker == "tool" or (piece.speaker == "host" and piece.in_chat):
        return "content"
    return "owner" if run.trusted else "user"  # a field of unknown meaning may hold a user's words


def _errors_in(text: str) -> Iterator[str]:
    """A long result that reports a failure somewhere is still a page or a file everywhere else."""
    if len(text) <= _BRIEF_ERROR:
        yield text
        return
    for position in failure_positions(text) or [0]:
        yield text[max(position - _AROUND_AN_ERROR, 0) : position + _AROUND_AN_ERROR]


def _first_with(quote: str, passages: Sequence[Passage]) -> Passage | None:
    """Spacing, case and punctuation do not count, and an ellipsis may stand for anything."""
    parts = [f" {' '.join(words)} " for part in _CUT.split(quote) if (words := plain_words(part))]
    return next((each for each in passages if parts and all(part in each.words for part in parts)), None)


def _likeliest_quote(lesson: Lesson, passages: Sequence[Passage]) -> str:
    wanted = terms(lesson.do).keys()
    spoken = [each for each in passages if each.basis != "none"]
    shares = [len(wanted & terms(_best_sentence(lesson.do, each.text)).keys()) for each in spoken]
    if not any(shares):
        return next((_best_sentence("", each.text) for each in spoken if each.basis == "owner"), "")
    return _best_sentence(lesson.do, spoken[shares.index(max(shares))].text)


def _best_sentence(advice: str, text: str) -> str:
    wanted = terms(advice).keys()
    return max(_SENTENCE_END.split(text), key=lambda sentence: len(wanted & terms(sentence).keys()))


def may_blame(run: Run) -> bool:
    """Whether more than a stranger's word says that the run went wrong."""
    trace = run.trace
    return run.trusted or trace.success is False or bool(trace.feedback or trace.ground_truth or trace.error)
