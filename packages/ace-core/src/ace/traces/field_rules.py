"""`FieldRules`: what the owner of a log says about its fields."""

import math
import operator
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

from ace.errors import InputError
from ace.traces.formats.names import column_name
from ace.traces.model import BATCH, EARLIER, LOGGED_SUCCESS, SCORES, STORED
from ace.traces.parsing import marked
from ace.traces.plain import Json, as_text, decoded, is_empty

_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(?:(<=|>=|==|!=|<|>|=)\s*([^<>=\s].*?))?\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# The file has no such keys: ACE puts fields under them. So a path leads through them without naming them.
_ADDED = (BATCH, EARLIER, SCORES, "trace")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d?$)")


class FieldRules:
    """The user's rules for a log's fields.

    Which runs succeeded, and which fields must not be stored or sent. They never change a trace's id or digest.

    Args:
        outcome: What holds of a run that succeeded, such as `stars>=4`, `status=resolved` or just `solved`.
            A run without that field keeps the outcome that it has.
        ignore: Dotted paths, such as `info.task.actions`. A list on the way stands for each of its items.

    Raises:
        InputError: `outcome` is not such a condition.
    """

    def __init__(self, outcome: str | None = None, ignore: Iterable[str] = ()) -> None:
        self._ignored = [ignore] if isinstance(ignore, str) else list(ignore)
        self._unseen = set(self._ignored)
        self.has_judged = self._has_seen_runs = self._awaits_scores = False
        self._field = self._sign = self._bound = ""
        if outcome is not None:
            if match := _CONDITION.fullmatch(outcome):
                self._field, self._sign, self._bound = match[1], match[2] or "", (match[3] or "").strip("\"'")
            if not match or (self._sign in _ORDERS and _number(self._bound) is None):
                raise InputError(
                    f"Cannot use {outcome!r} as the outcome. Give a field, a sign and a value, "
                    'such as "stars>=4" or "status=resolved".'
                )

    def apply(self, trace: Json) -> Json:
        """A copy with its `success`, and without the ignored fields. Applying the rules again changes nothing."""
        self._has_seen_runs = True
        # Telemetry's scores come late, so a day's export may rightly have none of that name.
        self._awaits_scores |= isinstance(trace, dict) and STORED in trace and SCORES in trace
        logged = self._last_value(trace) if self._field else ""
        success = self._success(logged) if logged else None
        for path in self._ignored:
            if any(True for _ in _values(trace, _steps(path))):
                self._unseen.discard(path)
                trace = _without(trace, _steps(path))
        if success is None:
            return trace
        self.has_judged = True
        outcome: dict[str, Json] = {"success": success}
        if _steps(self._field) == ["success"] and self._success(as_text(success)) is not success:
            outcome[LOGGED_SUCCESS] = logged  # or the rule would next be applied to its own result
        return marked(trace, outcome)

    def check(self) -> None:
        """Raises `InputError` if a rule held for none of the runs so far, as when its field is misspelled."""
        if self._has_seen_runs and self._unseen:
            raise InputError(
                f"No run has the field `{min(self._unseen)}`, which was to be ignored. Nothing was stored or sent. "
                "Give its path within a run or a row, with dots, such as `info.answer`."
            )
        if self._has_seen_runs and self._field and not (self.has_judged or self._awaits_scores):
            wanted = "a number" if self._sign in _ORDERS else "a value" if self._sign else "true or false"
            raise InputError(
                f"No run has {wanted} in the field `{self._field}`, which was to give the outcome. "
                "Nothing was stored or sent. Give its path within a run or a row, with dots, such as `info.score`."
            )

    def _last_value(self, trace: Json) -> str:
        path = _steps(self._field)
        if path == ["success"] and isinstance(trace, dict) and LOGGED_SUCCESS in trace:
            return as_text(trace[LOGGED_SUCCESS])
        values = [value for value in _values(trace, path) if not is_empty(value)]
        return as_text(values[-1]).strip() if values else ""

    def _success(self, value: str) -> bool | None:
        if self._sign in _ORDERS and value.lower() in _TRUTHS and _steps(self._field) == ["success"]:
            return bool(_TRUTHS[value.lower()])  # among scores, it is an outcome already
        number, bound = _number(value), _number(self._bound)
        if not self._sign:
            return bool(number) if number in (0, 1) else None
        if self._sign in _ORDERS:
            return None if number is None or bound is None else bool(_ORDERS[self._sign](number, bound))
        is_equal = value.casefold() == self._bound.casefold() or (number is not None and number == bound)
        return is_equal != (self._sign == "!=")


def _number(text: str) -> float | None:
    with suppress(ValueError):
        number = float(_DECIMAL_COMMA.sub(".", text))
        return None if math.isnan(number) else number
    return _TRUTHS.get(text.lower())


def _steps(path: str) -> list[str]:
    return [column_name(step) for step in path.split(".")]


def _rests(key: str, path: list[str]) -> list[list[str]]:
    """What may be left of `path` below `key`, which may itself have dots."""
    steps = _steps(key[:200])
    rests = [path[len(steps) :]] if path[: len(steps)] == steps else []
    return [*rests, path] if key in _ADDED else rests


def _values(value: Json, path: list[str]) -> Iterator[Json]:
    """In the log's order, so that a run's own value comes after its wrapper's."""
    value = decoded(value)
    if isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif isinstance(value, dict):
        for key in sorted(value, key=lambda key: (key != BATCH, key not in _ADDED)):
            for rest in _rests(key, path):
                yield from _values(value[key], rest) if rest else [value[key]]


def _without(value: Json, path: list[str]) -> Json:
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(fields := decoded(value), dict):
        return value
    kept = {
        key: reduce(_without, rests, item) for key, item in fields.items() if [] not in (rests := _rests(key, path))
    }
    if kept == fields:
        return value
    return kept if isinstance(value, dict) else as_text(kept)
