"""Column types that take, in PostgreSQL, what they take in SQLite, and sort the same way."""

import json
from typing import Any

import sqlalchemy as sa

from ace.text import storable


class _PostgresText(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class _PostgresJSON(sa.TypeDecorator[Any]):
    """As text, since `json` has no equality and refuses NaN, and `jsonb` also reorders keys and refuses NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


Text = sa.Text().with_variant(_PostgresText(collation="C"), "postgresql")
JSON = sa.JSON(none_as_null=True).with_variant(_PostgresJSON(), "postgresql")
Integer = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
