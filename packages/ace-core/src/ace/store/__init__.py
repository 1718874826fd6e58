"""Tables, transactions and migrations, and the parts of a store that are not skills."""

from ace.store.database import DEFAULT_STORE, Database, now, store_exists
from ace.store.inbox import Inbox, TraceRecord, TraceState
from ace.store.ledger import Ledger, Spend
from ace.store.notes import Notes
from ace.store.turn import Turn

__all__ = [
    "DEFAULT_STORE",
    "Database",
    "Inbox",
    "Ledger",
    "Notes",
    "Spend",
    "TraceRecord",
    "TraceState",
    "Turn",
    "now",
    "store_exists",
]
