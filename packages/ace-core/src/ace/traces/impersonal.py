"""A sentence about one run, without what could point to a person."""

import re

from ace.traces.customers import CustomerDetails
from ace.traces.model import Trace
from ace.traces.redaction.personal import without_contacts

GAP = "…"

MARK = re.compile(r"\[[A-Z]+\](?:['\u2019]s)?")
_WORD = re.compile(r"[#$€£]?\w(?:[\w@/:.,'\u2019-]*\w)?")
_GAPS = re.compile(rf"\(?{GAP}\)?(?:(?:[ ,+&]|\band\b|\bto\b)*\(?{GAP}\)?)*")
_SMALL_NUMBER = re.compile(r"\d{1,3}")
_ACRONYM = re.compile(r"[A-Z]{1,3}s?|JSON|HTML|HTTPS?|YAML")


def impersonal(text: str, run: Trace | None = None, public: frozenset[str] = frozenset()) -> str:
    """`text` with a gap for each of the run's customer details, and for any name, code, amount, date or address.

    A capitalised word is taken for a name unless it begins a sentence, or the agent's instructions or the `public`
    words, which are in lower case, have it.
    """
    if run:
        text = CustomerDetails([run], strict=True).masked(text)
        public |= words_in(run.instructions)
    text = MARK.sub(GAP, " ".join(without_contacts(text).split()))

    def kept(match: re.Match[str]) -> str:
        word, before = match[0], text[: match.start()].rstrip()
        if _SMALL_NUMBER.fullmatch(word):  # after a capital it is a day, a room or a seat
            return GAP if re.search(rf"(?:\S [A-Z][a-z]+|{GAP})$", before) else word
        if re.search(r"[\d@]|://", word):
            return GAP
        if not word[0].isupper() or _ACRONYM.fullmatch(word) or word.casefold() in public:
            return word
        is_full_name = re.match(r" [A-Z][a-z]+ ", text[match.end() :]) and not word.endswith("ed")
        begins_sentence = (not before or before[-1] in ".!?") and word[1:].islower()
        return word if begins_sentence and not is_full_name and not word.endswith(("'s", "\u2019s")) else GAP

    return _GAPS.sub(GAP, _WORD.sub(kept, text))


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
