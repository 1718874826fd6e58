"""`CustomerDetails`: the names and ids of the people in a run, which no skill or case may carry to others."""

import re
from collections.abc import Iterable, Iterator

from ace.traces.model import Trace
from ace.traces.redaction.personal import contacts_in
from ace.traces.redaction.secret_names import name_words
from ace.traces.rendering.pieces import Piece, is_instructions, pieces_of

NAME, ID, ADDRESS = "[NAME]", "[ID]", "[ADDRESS]"

_PEOPLE = frozenset({"user", "customer", "client", "member", "patient", "passenger", "guest", "employee", "account"})
_NAME_PARTS = frozenset({"first", "last", "full", "given", "family", "middle", "display", "holder", "contact"})
_FIELD = re.compile(
    r"""(?<![\w.-])([A-Za-z][\w.-]{0,60})\\?["']? ?[:=] ?(?:\\?["']([^"'\\\n]{2,80})|([\w#@.+-]{2,80}+))"""
)
_WORD = r"[A-ZÀ-Þ][^\W\d_A-Z][^\W\d_]*+(?:['-][A-Z][^\W\d_]++)?"
_FULL_NAME = rf"{_WORD}(?: {_WORD}){{0,2}}"
_INTRODUCED = re.compile(
    rf"\b(?:(?i:name is|name's|i am|i['\u2019]m|this is|(?:mrs?|ms|dr)\.?|customer|passenger|patient) "
    rf"|(?i:hi|hello|dear|thanks|thank you|regards|sincerely|cheers)[,!]?\s{{1,3}})"
    rf"({_FULL_NAME})(?=[,.!?;:\n)]|\Z| [a-z(])"
)
_NAMED_ID = re.compile(
    rf"(?i:\b(?:id|number|no\.|order|booking|reservation|reference|ticket|invoice|{'|'.join(sorted(_PEOPLE))})\b"
    r"(?: is| was)?[ :#]{1,3}|#)(?=[\w-]{0,40}\d)([A-Za-z0-9][\w-]{3,40})(?![\w.,]\d)"
)
# Letters and digits run together, as in a booking code or a handle. What is called an error or a version is neither.
_CODE = re.compile(
    r"(?<![\w.-])(?<!rror )(?<!ode )(?<!sion )(?=[\w-]{6})"
    r"(?:[A-Z]++\d[A-Z\d]*+|\d++[A-Z][A-Z\d]*+|[A-Za-z_-]++\d{3,}+)(?![\w-])"
)
_STREET = re.compile(rf"\b\d{{1,5}} (?:{_WORD} ){{1,3}}(?:St|Street|Ave|Avenue|Rd|Road|Lane|Ln|Drive|Blvd|Way)\b")
_ROLES = frozenset(
    {"user", "customer", "support", "team", "there", "agent", "assistant", "admin", "the", "null", "none"}
)


class CustomerDetails:
    """The names, ids and contacts that some runs' users and tools gave. What the instructions hold is nobody's.

    A `trusted` user's other contacts and codes are theirs to teach, so only what names a person counts.
    """

    def __init__(self, runs: Iterable[Trace], *, trusted: bool = False) -> None:
        self._marks: dict[str, str] = {}
        for run in runs:
            found = {run.user: ID} if run.user and len(run.user) > 2 else {}
            ordinary = set(_ROLES)  # a word that the run also has in lower case is no name, as in "Thanks! That"
            for piece in pieces_of(run):
                if not is_instructions(piece, run):
                    found.update(_details(piece, trusted))
                if piece.speaker in ("user", "agent") and not piece.label.startswith("call "):
                    ordinary.update(filter(str.isalpha, piece.text.split()))
            public = set(re.findall(r"[\w@.+-]*\w", run.instructions))
            self._marks |= {
                value: mark
                for value, mark in found.items()
                if len(value) > 2 and value.lower() not in ordinary and not public.issuperset(value.split())
            }

    def masked(self, text: str) -> str:
        """`text` with a mark such as `[NAME]` in place of each detail."""
        lowered = text.casefold()
        present = [value for value in self._marks if value.casefold() in lowered]
        for value in sorted(present, key=len, reverse=True):
            # "Will" and "Mark" are names only with their capitals.
            flags = 0 if self._marks[value] == NAME and " " not in value else re.IGNORECASE
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", self._marks[value], text, flags=flags)
        return text.replace(f"{NAME} {NAME}", NAME)


def _details(piece: Piece, trusted: bool) -> Iterator[tuple[str, str]]:
    text = piece.text
    fields = [(match[1], (match[2] or match[3]).strip()) for match in _FIELD.finditer(text)]
    for name, value in fields if piece.in_chat or len(text) > 80 else [(piece.label, text), *fields]:
        if mark := _mark_for(name, value, trusted):
            yield from _with_parts(value, mark)
    if piece.speaker == "tool" or piece.label.startswith("call "):
        return
    for match in _INTRODUCED.finditer(text):
        if " " in match[1] or not match.string[match.end() : match.end() + 1].isspace():  # not "Thanks, Please do"
            yield from _with_parts(match[1], NAME)
    if piece.speaker != "user":
        return
    if trusted:
        yield from (
            (m[1], ID) for m in _NAMED_ID.finditer(text) if "my " in text[max(m.start() - 24, 0) : m.start()].lower()
        )
        return
    yield from ((match[1], ID) for match in _NAMED_ID.finditer(text))
    yield from ((code, ID) for code in _CODE.findall(text))
    yield from ((street, ADDRESS) for street in _STREET.findall(text))
    yield from contacts_in(text).items()


def _mark_for(field: str, value: str, trusted: bool) -> str | None:
    *owner, last = name_words(field) or ("",)
    is_persons = not _PEOPLE.isdisjoint(owner)
    if last == "name" or last in _PEOPLE or last in ("surname", "firstname", "lastname"):
        is_named = is_persons or last != "name" or not _NAME_PARTS.isdisjoint(owner) or (not owner and " " in value)
        if is_named and re.fullmatch(_FULL_NAME, value):
            return NAME
    if last in ("email", "phone", "dob", "username") or (
        last in ("name", "address") and is_persons and " " not in value
    ):
        return ID if len(value) > 4 and not value.isalpha() else None
    if last.rstrip("12") in ("address", "street") and " " in value:
        return ADDRESS
    is_id = (last == "id" and (is_persons or not trusted)) or (last == "number" and is_persons) or last in _PEOPLE
    is_code = any(map(str.isdigit, value)) or (value.isupper() and len(value) > 4)
    return ID if is_id and is_code and len(value) > 3 and " " not in value else None


def _with_parts(value: str, mark: str) -> Iterator[tuple[str, str]]:
    yield value, mark
    if mark == NAME:
        yield from ((part, mark) for part in value.split() if len(part) > 2)
