"""Numbered formats. A new store gets the current layout; an older one gets each upgrade it lacks, in order."""

from collections.abc import Callable

from sqlalchemy import Connection, func, insert, inspect, select

from ace.errors import SkillbookFormatError
from ace.store import tables

# UPGRADES[0] takes format 1 to format 2, and so on. Append; never edit a released entry.
UPGRADES: list[Callable[[Connection], None]] = []


def current_format() -> int:
    return len(UPGRADES) + 1


def stored_format(connection: Connection, location: str) -> int:
    """The store's format, or 0 if it is new. Refuses, without writing, what this version must not touch."""
    names = inspect(connection).get_table_names()
    if tables.migrations.name not in names:
        if names and connection.dialect.name == "sqlite":
            raise SkillbookFormatError(
                f"{location} is another program's database, not a skillbook. It is unchanged. Name another path."
            )
        return 0
    number = connection.scalar(select(func.max(tables.migrations.c.number))) or 0
    if number > current_format():
        raise SkillbookFormatError(
            f"{location} was written by a newer version of ACE (format {number}; this one reads up to "
            f"{current_format()}). It is unchanged. Upgrade ace-engine-core."
        )
    return int(number)


def migrate(connection: Connection, location: str) -> None:
    number = stored_format(connection, location)  # again: another process may have been quicker
    if number == current_format():
        return
    if number == 0:
        tables.metadata.create_all(connection)
    else:
        for upgrade in UPGRADES[number - 1 :]:
            upgrade(connection)
    connection.execute(insert(tables.migrations).values(number=current_format()))
