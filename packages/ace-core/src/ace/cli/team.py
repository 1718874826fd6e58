"""`ace sync`, `ace inherit` and `ace promote`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ace.cli.common import (
    BookOption,
    JsonFlag,
    PreviewFlag,
    StoreOption,
    YesFlag,
    confirm,
    emit_json,
    no_such_book,
    note,
    open_book,
    open_for_change,
    plural,
    say,
)
from ace.cli.review import note_pending
from ace.cli.versions import print_transfer
from ace.errors import InputError

if TYPE_CHECKING:
    from ace.skillbook import Synced


def sync(
    to: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="From now on, also keep the skills in a block of this file, as AGENTS.md."),
    ] = None,
    folder: Annotated[Path | None, typer.Option(help="The copy: the project's ace-skills by default.")] = None,
    dry_run: PreviewFlag = False,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Bring the book and its copy in the repository into agreement, in both directions.

    Run it after a pull, and before a commit. The copy has one file for each skill that agents may be given.
    """
    from ace import skillbook

    book = open_for_change(store, name, dry_run=dry_run)
    done = skillbook.sync(book, folder, to=to or (), dry_run=dry_run)
    if as_json:
        files = {"written": done.written, "deleted": done.deleted, "blocks": list(map(asdict, done.blocks))}
        elsewhere = [skill.id for skill in done.elsewhere]
        state = {"folder": done.folder, "version": book.version, "undo": done.undo, "dry_run": dry_run}
        emit_json({**state, **done.taken.to_dict(), **files, "elsewhere": elsewhere})
    else:
        _print_synced(done, dry_run)
    if changes := len(book.review.pending()):
        note(f"Agents and the copy do not get {plural(changes, 'change')} until `ace review` approves.", "yellow")
    if held := book.review.count_held():
        note(f"Held, and so not in the copy: {plural(held, 'skill')}. `ace review` shows why.", "yellow")


def _print_synced(done: "Synced", dry_run: bool) -> None:
    print_transfer(done.taken)
    for verb, files in (("Write", done.written), ("Delete", done.deleted)):
        for file in files:
            say(f"{verb} {file.parent.name}/{file.name}")
    for block in done.blocks:
        left_out = f"; {block.left_out:,} more do not fit, and pinned ones go first" if block.left_out else ""
        say(f"{block.path.name} {'gets' if block.changed else 'has'} {plural(block.skills, 'skill')}{left_out}.")
    if done.elsewhere:
        ids = ", ".join(skill.id for skill in done.elsewhere)
        say(f"Newer on another branch or in a stash, so not synced until that is merged or deleted: {ids}.")
    files_changed = len(done.written) + len(done.deleted) + sum(block.changed for block in done.blocks)
    if dry_run:
        say("This was a dry run. Nothing was changed.")
    elif done.undo is not None:
        count = len(done.taken.changes) + len(done.taken.held)
        say(f"The book took {plural(count, 'change')}. `ace rollback {done.undo}` undoes that.")
    elif not (files_changed or done.elsewhere):
        say(f"Nothing to do: the book and {done.folder} agree.")
    if files_changed and not dry_run:
        say(f"Changed {plural(files_changed, 'file')} in {done.folder.parent}, for you to commit.")


def inherit(
    parents: Annotated[
        list[str] | None, typer.Argument(metavar="[BOOK]...", help="The books to inherit from, the nearest first.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="PATH", help="Their store, if it is another file.")
    ] = None,
    every_book: Annotated[
        bool, typer.Option("--every-book", help="For all books of the store, later ones too.")
    ] = False,
    stop: Annotated[bool, typer.Option("--none", help="Inherit from no book any more.")] = False,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Also give agents the approved skills of other books. With no arguments, show which those are."""
    from ace.skillbook import Skillbook
    from ace.store.overview import has_book

    names = parents or (["default"] if source else [])
    if (stop and names) or (every_book and not (stop or names)):
        raise InputError("Give either the books to inherit from or --none.")
    other = Skillbook.open(source, create=False).database if source else None
    book = open_book(store, name, create=bool(names) or (stop and name is not None))
    books = [Skillbook(other or book.database, each) for each in names]
    for parent in books:
        if parent.name != "default" and not has_book(parent.database, parent.name):
            raise no_such_book(parent)
    book.stop_inheriting(every_book=every_book) if stop else book.inherit(*books, every_book=every_book)
    layers = [
        {"book": each.book.name, "store": each.book.database.location, "prefix": each.prefix}
        | {"skills": len(each.snapshot.lines)}
        for each in book.layers()
    ]
    if as_json:
        emit_json({"book": book.name, "inherits": layers})
        return
    if every_book:
        say(f"Every book of this store inherits from {', '.join(names) or 'only those that it names'}.")
    elif not layers:
        say(f"Book {book.name} inherits from no book.")
    for each in () if every_book else layers:
        say(f"Book {book.name} inherits from {each['book']} in {each['store']}, as {each['prefix']}ID.")


def promote(
    skill_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="The skills: all that are approved by default.")
    ] = None,
    to_book: Annotated[
        str | None, typer.Option(help="The book that gets them: the one of the same name by default.")
    ] = None,
    to_store: Annotated[
        str | None, typer.Option("--to-skillbook", metavar="PATH|URL", help="Its store, if another.")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Also remove there what was removed here.")] = False,
    cases: Annotated[bool, typer.Option("--cases", help="Also copy the solved examples, which quote users.")] = False,
    dry_run: PreviewFlag = False,
    yes: YesFlag = False,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy approved skills into another book or store, after showing the difference. No run's text goes with them."""
    from ace import skillbook

    if not (to_book or to_store):
        raise InputError("Say where to, with --to-book, --to-skillbook or both.")
    source = open_book(store, name, required=True)

    def copy(
        *, dry_run: bool, shown: "skillbook.Transfer | None" = None
    ) -> "tuple[skillbook.Skillbook, skillbook.Transfer]":
        if to_store:  # this project's ace.toml does not speak for another store
            target = open_for_change(to_store, to_book or source.name, dry_run=dry_run, configured=False)
        else:
            target = skillbook.Skillbook(source.database, to_book or source.name)
        options = {"prune": prune, "cases": cases, "dry_run": dry_run}
        return target, skillbook.promote(source, target, skill_ids or (), **options, as_shown=shown)

    target, done = copy(dry_run=True)
    if not as_json:
        print_transfer(done)
    if done.changes and not target.version:
        note(f"Book {target.name} has no skills yet. If it should have, check the name and the store.", "yellow")
    if done.changes and not dry_run:
        if not yes and confirm(f"Make {plural(len(done.changes), 'change')} to book {target.name}?") is False:
            raise typer.Exit(1)
        target, done = copy(dry_run=False, shown=done)
    if as_json:
        emit_json({"book": target.name, "version": target.version, "dry_run": dry_run, **done.to_dict()})
    elif not done.changes:
        say(f"Book {target.name} has {'the other' if done.forgotten else 'these'} skills already.")
    elif dry_run:
        say("This was a dry run. Nothing was changed.")
    else:
        say(f"Made {plural(len(done.changes), 'change')} to book {target.name}, as its version {target.version}.")
    note_pending(target)
