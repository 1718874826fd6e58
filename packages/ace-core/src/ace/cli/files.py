"""`ace import` and `ace export`."""

import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ace.cli.common import (
    BookOption,
    JsonFlag,
    PreviewFlag,
    StoreOption,
    emit_json,
    open_book,
    open_for_change,
    plural,
    say,
)
from ace.cli.review import note_pending
from ace.cli.versions import print_transfer
from ace.errors import InputError


class Format(StrEnum):
    json = "json"
    markdown = "markdown"
    agent_skills = "agent-skills"


_BY_SUFFIX = {".json": Format.json, ".md": Format.markdown, ".markdown": Format.markdown, "": Format.agent_skills}


def import_(
    file: Annotated[Path, typer.Argument(help="Skillbook JSON of any release, or a text playbook.")],
    replace: Annotated[bool, typer.Option("--replace", help="Also remove the skills that the file lacks.")] = False,
    dry_run: PreviewFlag = False,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Take a file's new skills, with their counters and provenance, and its newer changes, as one version."""
    from ace.skillbook.importing import read_file
    from ace.skillbook.transfer import import_as_version

    offered = read_file(file)  # before the store is made, so that a bad file changes nothing
    book = open_for_change(store, name, dry_run=dry_run)
    with book.committing(dry_run=dry_run) as commit:
        done = import_as_version(commit, offered, file.name, replacing=replace)
        imported = sum(after.active or not (before and before.active) for before, after in commit.touched())
    skipped = max(len(offered.skills) - imported - len(done.forgotten), 0)
    if as_json:
        counts = {"imported": imported, "skipped": skipped, "version": book.version}
        emit_json({**counts, "dry_run": dry_run, **done.to_dict()})
        return
    # What is only added needs no second look, unless that is what was asked for.
    print_transfer(
        done if dry_run else dataclasses.replace(done, changes=[each for each in done.changes if each.before])
    )
    counted = f"{plural(imported, 'skill')}; {skipped} were there already."
    say(f"Would import {counted} Nothing was changed." if dry_run else f"Imported {counted} Version {book.version}.")
    note_pending(book)


def export(
    file: Annotated[Path, typer.Argument(help="A .json or .md file, a folder for Agent Skills, or - to print.")],
    kind: Annotated[Format | None, typer.Option("--format", help="By default, what the name suggests.")] = None,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the skills as JSON, as Markdown or as an Agent Skills folder."""
    from ace.skillbook.export import to_markdown, write_agent_skill, write_markdown

    printing = str(file) == "-"
    kind = kind or (Format.json if printing else _BY_SUFFIX.get(file.suffix.lower()))
    if kind is None:
        raise InputError(f"Cannot tell the format from the name {file.name}. Use .json or .md, or give --format.")
    book = open_book(store, name)
    # JSON is the book's backup. The other two are read by agents, who get only what review has approved.
    skills = (book if kind is Format.json else book.approved()).skills(occurrences=False)
    if kind is Format.agent_skills:
        file = write_agent_skill(file, skills)
    elif printing:
        typer.echo(book.dumps() if kind is Format.json else to_markdown(skills), nl=False)
        return
    elif kind is Format.json:
        book.save_to_file(file)
    else:
        write_markdown(file, skills)
    if kind is not Format.json:
        note_pending(book)
    if as_json:
        emit_json({"path": str(file), "format": kind.value, "skills": len(skills)})
    else:
        say(f"Wrote {plural(len(skills), 'skill')} to {file}.")
