"""The `ace` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import io
import logging
import re
import sys
from importlib.metadata import entry_points, version
from itertools import pairwise
from typing import Annotated

import typer

from ace.cli.common import note, say
from ace.errors import ACEError, InputError

from . import (
    dedupe,
    demo,
    evaluate,
    failures,
    files,
    learn,
    mcp,
    models,
    report,
    review,
    setup,
    skills,
    status,
    team,
    traces,
    train,
    versions,
    worker,
)

_STORE_WITH_PASSWORD = re.compile(r"postgres(?:ql)?(?:\+\w+)?:\S*(?::\S*@|password=)", re.IGNORECASE)


def _show_version(asked: bool) -> None:
    if asked:
        say(version("ace-engine-core"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Agentic Context Engine: agents that learn from their own runs.

    Exit status: 0 done, 1 some work failed, 2 bad usage or input.
    """


def build_app() -> typer.Typer:
    """Adapters add a Typer of their own through the entry-point group `ace.commands`."""
    app = typer.Typer(callback=_root, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    for command in (
        demo.demo,
        learn.learn,
        train.train,
        evaluate.eval_,
        skills.prompt,
        status.status,
        failures.failures,
        traces.feedback,
        report.report,
        status.books,
        files.import_,
        files.export,
        team.sync,
        team.inherit,
        team.promote,
        versions.history,
        versions.diff,
        versions.rollback,
        review.review,
        versions.forget,
        dedupe.dedupe,
        worker.worker,
        setup.setup,
        models.models,
        models.providers,
        models.validate,
        mcp.mcp,
    ):
        app.command(command.__name__.rstrip("_"))(command)
    app.add_typer(skills.app, name="skills")
    app.add_typer(traces.app, name="traces")
    for entry in sorted(entry_points(group="ace.commands"), key=lambda entry: entry.name):
        try:
            app.add_typer(entry.load(), name=entry.name)
        except ImportError as error:
            note(f"`ace {entry.name}` is not available: {error}")
    return app


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def _refuse_stray_store(arguments: list[str]) -> None:
    """Taken for a file or an extra argument, the URL would be echoed with its password."""
    for before, argument in pairwise(["", *arguments]):
        if before not in ("--skillbook", "--to-skillbook") and _STORE_WITH_PASSWORD.match(argument):
            raise InputError("A store's URL goes after --skillbook, or in ACE_SKILLBOOK. Nothing was done.")


def _set_output_encoding() -> None:
    """Pipes and files get UTF-8 whatever the locale. A terminal keeps its encoding, with escapes for what it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def main(arguments: list[str] | None = None) -> None:
    _set_output_encoding()
    logger, handler = logging.getLogger("ace"), _Notes()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        _refuse_stray_store(sys.argv[1:] if arguments is None else arguments)
        build_app()(arguments, prog_name="ace")
    except ACEError as error:
        note(str(error), "red")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        note(f"{error.filename}: {error.strerror}." if error.filename else str(error), "red")
        sys.exit(2 if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError) else 1)
    finally:
        logger.removeHandler(handler)
        logger.level, logger.propagate = level, propagate
