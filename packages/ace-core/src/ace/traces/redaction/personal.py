"""Taking people's contact and payment details out of text that is quoted from a run."""

import re

from ace.traces.plain import REDACTED
from ace.traces.redaction.payments import (
    CARD,
    CARD_WORD,
    NUMBER_END,
    NUMBER_START,
    digits_of,
    is_named_as_id,
    without_payment_details,
    words_before,
)

EMAIL = "[EMAIL]"
PHONE = "[PHONE]"

_CUT = r"(?=[ ]?\[?(?:…|\.\.\.))"
# In a script with no spaces, the words before an address go with it.
_USER = r"[\w.+\u0300-\u1cff-]"
_EMAIL = re.compile(
    rf"""(?P<escape>\\[nrt])?(?:(?<!{_USER})|(?<=\\[nrt]))(?P<user>{_USER}++(?:(?:'|%(?!40)){_USER}++){{0,40}}+)(?:@|%40|\uff20)
    (?![0-9]+\.[0-9])(?: (?:[\w-]{{1,63}}+\.){{1,8}}(?P<top>[A-Za-z]{{2,24}}+|[^\W\d_]{{2,24}}+)(?![0-9_])
      | (?:[A-Za-z][\w-]{{0,62}}+\.?){{0,8}}?{_CUT} )
    (?:{_USER}*+@{_USER}*+)*+  # addresses that run into each other""",
    re.VERBOSE,
)
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service", "socket", "timer"})

_GAP = r"[ \u00a0\u202f./\u2011\u2013-]"
_FEWEST_DIGITS, _MOST_DIGITS = 7, 15
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
_NOT_A_PHONE = (
    rf"(?:{_YEAR}[./-]{_DAY}[./-]{_DAY}|{_DAY}[./-]{_DAY}[./-](?:{_YEAR}|\d\d))(?![./-]?\d)"  # a date
    r"|(?:(?:\d{1,3}\.){3}\d{1,3}|\+?\d{1,15}\.\d{1,2}|0\.\d++)(?![.-]?\d)"  # an IP address, an amount, a fraction
    r"|\d{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"  # a UUID
)
# Whatever else has enough digits is taken for a phone number, however it is grouped or introduced.
_NUMBER = re.compile(
    rf"""(?=[\d+(])(?:{NUMBER_START}|(?<=%[0-9A-Fa-f]{{2}}))(?:{_NOT_A_PHONE}
    | (?P<phone>\(?\+?\d++(?:(?:\)?{_GAP}{{0,3}}\(?)\d++(?!:\d\d\b)){{0,15}}+
        (?:[ ]?(?:x|ext\.?[ ]?)\d{{1,5}})?)(?![A-Za-z_]))""",
    re.VERBOSE,
)

_CUT_CARD = re.compile(
    rf"{NUMBER_START}[2-6][0-9]{{3}}(?:(?:[ -][0-9]{{1,6}}+){{1,3}}|[0-9]{{2,12}}+)[ -]?(?:{_CUT}|\Z)"
)
_CUT_IBAN = re.compile(rf"{NUMBER_START}[A-Z]{{2}}[0-9]{{2}}(?: ?[A-Z]{{4}})?(?: ?[0-9]){{4,28}}+ ?{_CUT}")
_CUT_PHONE = re.compile(
    rf"{NUMBER_START}(?:\+[1-9][0-9 ()-]{{4,16}}|\([0-9]{{3}}\) ?[0-9-]{{2,7}}|[2-9][0-9]{{2}}-[0-9]{{3}}-[0-9]{{0,3}})"
    + _CUT
)
_CARD_ENDING = re.compile(rf"(?:(?<=…)|(?<=\.\.\.))[0-9]{{0,4}}(?:[ -]?(?<![0-9])[0-9]{{4}}){{2,3}}{NUMBER_END}")


def without_contacts(text: str) -> str:
    """`text` with `[EMAIL]` and `[PHONE]` for e-mail addresses and phone numbers, and with no card or bank number.

    What an ellipsis has cut short goes too. The scanner is not loaded.
    """
    if "@" in text or "%40" in text or "\uff20" in text:
        text = _EMAIL.sub(_without_email, text)
    text = without_payment_details(text)
    text = _CUT_IBAN.sub(REDACTED, text)
    text = _CUT_CARD.sub(_without_cut_card, text)
    text = _CARD_ENDING.sub(CARD, text)
    text = _CUT_PHONE.sub(PHONE, text)
    return _NUMBER.sub(_without_phone, text)


def contacts_in(text: str) -> dict[str, str]:
    """The e-mail addresses and phone numbers in `text`, each with the mark that stands for it."""
    emails = _EMAIL.finditer(text) if "@" in text else ()
    found = {
        match[0].removeprefix(match["escape"] or ""): EMAIL for match in emails if _without_email(match) != match[0]
    }
    return found | {match[0]: PHONE for match in _NUMBER.finditer(text) if _without_phone(match) != match[0]}


def _without_email(match: re.Match[str]) -> str:
    if match["user"] == "git" or match["top"] in _FILE_TYPES:
        return match[0]
    return (match["escape"] or "") + EMAIL


def _without_phone(match: re.Match[str]) -> str:
    number = match["phone"] or ""
    if len(digits_of(number)) < _FEWEST_DIGITS or (number.isdigit() and len(number) > _MOST_DIGITS):
        return match[0]
    return f"({PHONE}" if number.startswith("(") and ")" not in number else PHONE


def _without_cut_card(match: re.Match[str]) -> str:
    digits = digits_of(match[0])
    is_grouped = re.match(r"\d{4}([ -])\d{4}\1\d", match[0]) and match.end() < len(match.string)
    is_named = len(digits) >= 6 and CARD_WORD.search(words_before(match)) and not is_named_as_id(match)
    is_whole = len(digits) >= 16 or re.fullmatch(_NOT_A_PHONE, match[0])
    return CARD if (is_grouped or is_named) and not is_whole else match[0]
