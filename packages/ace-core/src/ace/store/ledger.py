"""What was spent, by day (UTC), book, model and role."""

from dataclasses import asdict, astuple, dataclass, fields

from sqlalchemy import func, select

from ace.store.database import Database, now
from ace.store.tables import ledger


@dataclass(frozen=True)
class Spend:
    """`cost` is in US dollars and leaves out `unpriced_tokens`, which went to models with no known price."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced_tokens: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        tokens = f"{self.input_tokens + self.output_tokens:,} tokens"
        if self.unpriced_tokens and not self.cost:
            return f"{tokens}, price unknown"
        unpriced = f" and {self.unpriced_tokens:,} tokens of unknown price" if self.unpriced_tokens else ""
        return f"{tokens}, ${self.cost:,.{4 if 0 < self.cost < 0.1 else 2}f}{unpriced}"


_SUMS = [func.coalesce(func.sum(ledger.c[field.name]), 0) for field in fields(Spend)]


def _spend(requests: int, inputs: int, outputs: int, cost: float, unpriced: int) -> Spend:
    return Spend(int(requests), int(inputs), int(outputs), float(cost), int(unpriced))


class Ledger:
    def __init__(self, database: Database, book: str) -> None:
        self._db = database
        self._book = book

    def add(self, spend: Spend, *, model: str, role: str, unattended: bool) -> None:
        key = {"day": now()[:10], "book": self._book, "model": model, "role": role, "unattended": unattended}
        sums = {name: ledger.c[name] + amount for name, amount in asdict(spend).items()}
        query = self._db.insert(ledger).values(**key, **asdict(spend)).on_conflict_do_update(list(key), set_=sums)
        with self._db.write() as connection:
            connection.execute(query)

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
