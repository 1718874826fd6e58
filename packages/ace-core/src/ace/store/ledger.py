"""What was spent, by day (UTC), book, model and role."""

import os
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, fields
from weakref import WeakKeyDictionary

from sqlalchemy import Insert, func, select

from ace.store.database import Database, now
from ace.store.tables import ledger

UNPRICED_TOKENS_PER_DOLLAR = 1_000_000
_RESERVED = ""  # in place of a book's name, so that no book's totals show it


@dataclass(frozen=True)
class Spend:
    """`cost` is in US dollars and leaves out `unpriced_tokens`, which went to models with no known price."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced_tokens: int = 0

    @property
    def dollars(self) -> float:
        """What counts against a limit."""
        return self.cost + self.unpriced_tokens / UNPRICED_TOKENS_PER_DOLLAR

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        tokens = f"{self.input_tokens + self.output_tokens:,} tokens"
        if self.unpriced_tokens and not self.cost:
            return f"{tokens}, price unknown"
        unpriced = f" and {self.unpriced_tokens:,} tokens of unknown price" if self.unpriced_tokens else ""
        return f"{tokens}, ${self.cost:,.{4 if 0 < self.cost < 0.1 else 2}f}{unpriced}"


_in_flight: WeakKeyDictionary[Database, dict[int, list[float]]] = WeakKeyDictionary()
_SUMS = [func.coalesce(func.sum(ledger.c[field.name]), 0) for field in fields(Spend)]


def _spend(requests: int, inputs: int, outputs: int, cost: float, unpriced: int) -> Spend:
    return Spend(int(requests), int(inputs), int(outputs), float(cost), int(unpriced))


class Ledger:
    def __init__(self, database: Database, book: str) -> None:
        self._db = database
        self._book = book

    @property
    def in_flight(self) -> list[float]:
        """The estimates of this process's unattended requests, on any book of the store, that are not counted yet."""
        return _in_flight.setdefault(self._db, {}).setdefault(os.getpid(), [])  # a parent's never end in its child

    def add(self, spend: Spend, *, model: str, role: str, unattended: bool) -> None:
        query = self._adding(spend, day=now()[:10], book=self._book, model=model, role=role, unattended=unattended)
        with self._db.write() as connection:
            connection.execute(query)

    def reserve(self, dollars: float, fits: Callable[[Spend], bool]) -> str | None:
        """Count a request as unattended spend before it is sent, if it `fits` beside all that is counted so far.

        Returns the day to `release` it from. What a dead process reserved stays, as it was probably billed.
        """
        day = now()[:10]
        with self._db.write() as connection:
            connection.execute(self._reserving(day, 0))  # locks the row, so that reservations take turns
            counted = connection.execute(select(*_SUMS).select_from(ledger).filter_by(day=day, unattended=True)).one()
            if not fits(_spend(*counted)):
                return None
            connection.execute(self._reserving(day, dollars))
        return day

    def release(self, dollars: float, day: str) -> None:
        with self._db.write() as connection:
            connection.execute(self._reserving(day, -dollars))

    def _reserving(self, day: str, dollars: float) -> Insert:
        return self._adding(Spend(cost=dollars), day=day, book=_RESERVED, model="", role="", unattended=True)

    def _adding(self, spend: Spend, **key: str | bool) -> Insert:
        sums = {name: ledger.c[name] + amount for name, amount in asdict(spend).items()}
        return (
            self._db.insert(ledger)
            .values(**key, **asdict(spend))
            .on_conflict_do_update(index_elements=list(key), set_=sums)
        )

    def total(self) -> Spend:
        return self._sum(book=self._book)

    def today(self) -> Spend:
        return self._sum(book=self._book, day=now()[:10])

    def unattended_today(self) -> Spend:
        """Over every book of the store: this is what the daily limit counts."""
        return self._sum(day=now()[:10], unattended=True)

    def by_day(self) -> dict[str, Spend]:
        query = select(ledger.c.day, *_SUMS).filter_by(book=self._book).group_by(ledger.c.day).order_by(ledger.c.day)
        with self._db.read() as connection:
            return {day: _spend(*sums) for day, *sums in connection.execute(query)}

    def _sum(self, **where: str | bool) -> Spend:
        with self._db.read() as connection:
            return _spend(*connection.execute(select(*_SUMS).select_from(ledger).filter_by(**where)).one())
