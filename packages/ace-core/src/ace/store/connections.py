"""Connections to PostgreSQL: their time-outs, and keeping a forked child off its parent's."""

import os
import time
import weakref
from contextlib import suppress
from typing import Any

import psycopg

from ace.store.urls import Address

STATEMENT_SECONDS = 30.0
# After a server has let an attempt time out, callers fail at once for this long.
_SILENT_SECONDS = 15.0

# Each only where the URL, the role and the server have set nothing. The last two free what a dead client has locked.
_LIMITS = """
    SELECT set_config(name, value, false)
    FROM (VALUES ('statement_timeout', %s), ('idle_in_transaction_session_timeout', '60s'),
                 ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '5')) AS wanted (name, value)
    JOIN pg_settings USING (name) WHERE source = 'default'
"""

_live: weakref.WeakSet[psycopg.Connection[Any]] = weakref.WeakSet()
_silent_until: dict[Address, float] = {}


def connect(address: Address, *, autocommit: bool = False) -> psycopg.Connection[Any]:
    if time.monotonic() < _silent_until.get(address, 0):
        raise psycopg.OperationalError("connection timeout expired a moment ago")
    try:
        connection = psycopg.connect(address.conninfo, autocommit=True)
    except psycopg.errors.ConnectionTimeout:
        _silent_until[address] = time.monotonic() + _SILENT_SECONDS
        raise
    _live.add(connection)
    connection.execute(_LIMITS, [f"{STATEMENT_SECONDS * 1000:.0f}"])
    connection.autocommit = autocommit
    return connection


def _disown() -> None:
    """Whatever the child does with an inherited connection now goes nowhere, and the parent's locks die with it."""
    with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
        for connection in list(_live):
            with suppress(psycopg.Error):  # closed already
                os.dup2(nowhere.fileno(), connection.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
