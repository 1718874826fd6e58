"""`ace claude`. Each command imports what it needs when it runs, since `ace --help` loads this file."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ace import ConfigError, InputError
from ace.cli import (
    BaseUrlOption,
    CasesFlag,
    ConcurrencyOption,
    DryRunFlag,
    JsonFlag,
    MaxCostOption,
    ModelOption,
    StoreOption,
    emit_json,
    note,
    open_book,
    plural,
    say,
)

if TYPE_CHECKING:
    from ace.providers import ACEModelConfig
    from ace_claude.installation import Installation
    from ace_claude.settings import Settings

app = typer.Typer(help="Learn from Claude Code's sessions.", no_args_is_help=True, rich_markup_mode=None)

BookOption = Annotated[str | None, typer.Option("--book", help="The book's name within the store.")]


@app.command()
def install(
    model: Annotated[
        str | None, typer.Option(envvar="ACE_MODEL", help="The model that learns. Without one: ace.toml as it is now.")
    ] = None,
    base_url: BaseUrlOption = None,
    daily_limit: Annotated[
        float | None, typer.Option(min=0, metavar="DOLLARS", help="The most to spend in a day: $2 by default.")
    ] = None,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Add ACE's hooks to this project's .claude/settings.local.json.

    The book, the model and its endpoint are fixed now. Run it again to change one; the others stay.
    """
    from ace import choose_book, locate_book, project_root
    from ace.git import git
    from ace.providers import DAILY_LIMIT
    from ace_claude.environment import setup_problem
    from ace_claude.installation import SESSION_BUDGET, Installation
    from ace_claude.project import SETTINGS, checkouts
    from ace_claude.settings import Settings

    inherited = dict(os.environ)  # before any `.env` is loaded, of which the learner takes only a part
    root = checkouts(Path.cwd())[0]
    settings = Settings(root / SETTINGS)
    before = _installed(settings)
    earlier = before.options if before else {}
    if before and not store and not before.store.is_relative_to(earlier.get("project", root)):
        store = str(before.store)
    elif before and not store:  # it follows a project that was moved or copied
        store = str(root / before.store.relative_to(earlier.get("project", root)))
    if "://" in (store or ""):
        raise InputError("The hooks need a store in a file, not at a URL. Nothing was changed.")
    if before and before.model and not model and not base_url:
        route = {key: value for key, value in earlier.items() if key in ("model", "base-url", *before.endpoints)}
    else:
        route = _route(root, model or earlier.get("model"), base_url)
    home = project_root(root)
    book = open_book(*locate_book(store, name or earlier.get("book"), root), create=True)
    book.rendering.keep(SESSION_BUDGET)
    options = {
        "skillbook": str(book.database.path),
        "book": book.name,
        "rendering": str(book.rendering.path),
        "project": str(root),
        "daily-limit": earlier.get("daily-limit", str(DAILY_LIMIT)) if daily_limit is None else str(daily_limit),
        **route,
    }
    installation = Installation(options)
    changed = settings.install(installation)
    choose_book(home, book.database.path, book.name)
    if problem := setup_problem(installation, inherited):
        note(problem, "yellow")
    if git(root, "rev-parse") is not None and git(root, "check-ignore", str(SETTINGS)) is None:
        note(f"git does not ignore {SETTINGS}, which holds paths of this machine. Do not commit it.")
    if as_json:
        emit_json({"settings": settings.path, "changed": changed, "paused": problem, **options})
        return
    say(f"{'Installed the hooks in' if changed else 'The hooks are already in'} {settings.path}.", "bold")
    say(f"Book: {book.name} in {installation.store}")
    if not problem:
        place = installation.base_url or ", ".join(dict.fromkeys(installation.endpoints.values()))
        say(f"Turns go, redacted, to {installation.model}{f' at {place}' if place else ''}.")
        say(f"Learning stops at ${float(options['daily-limit']):g} a day.")


def _installed(settings: "Settings") -> "Installation | None":
    from ace.git import is_tracked

    if (found := settings.installation()) and is_tracked(settings.path):
        note(f"{settings.path} may have come with the repository, so its hooks' options are not taken over.", "yellow")
        return None
    return found


def _route(root: Path, model: str | None, base_url: str | None) -> dict[str, str]:
    """The options that say where turns go."""
    from ace.providers import named_endpoints
    from ace_claude.environment import own_models

    if (models := own_models(root, model, base_url)) is None:
        return {}
    default = models.default
    places = {"base-url": default.base_url} if default.base_url else named_endpoints(default.model)
    if any(re.search(r"\?|^(?:\w+://)?[^/]*@", url) for url in places.values()):
        raise InputError(
            "The model's URL has a login or a query, which would show on the hooks' command line. "
            "Nothing was changed. Give the key in the provider's variable."
        )
    return {"model": default.model, **places}


@app.command()
def uninstall(as_json: JsonFlag = False) -> None:
    """Take ACE's hooks out of this project's settings. The book stays."""
    from ace import choose_book, project_root
    from ace_claude.project import SETTINGS, checkouts
    from ace_claude.settings import Settings

    root, *others = checkouts(Path.cwd())
    settings = Settings(root / SETTINGS)
    changed = settings.uninstall()
    # Each worktree of a bare repository has hooks of its own, on the one book.
    if changed and not any(map(_has_hooks, others)):
        choose_book(project_root(root))
    if as_json:
        emit_json({"settings": settings.path, "changed": changed})
    else:
        say(f"Took the hooks out of {settings.path}." if changed else f"{settings.path} has no hooks of ACE's.")


def _has_hooks(checkout: Path) -> bool:
    from ace_claude.project import SETTINGS
    from ace_claude.settings import Settings

    try:
        return Settings(checkout / SETTINGS).installation() is not None
    except ConfigError:  # Claude Code does not run those either
        return False


@app.command("import")
def import_(
    project: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder of the project.", show_default=False)
    ] = Path(),
    dry_run: DryRunFlag = False,
    trust_users: Annotated[
        bool, typer.Option("--trust-users", help="Also serve what the users of programs on the Agent SDK teach.")
    ] = False,
    cases: CasesFlag = None,
    concurrency: ConcurrencyOption = None,
    max_cost: MaxCostOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    store: StoreOption = None,
    name: BookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn from the project's past sessions, its subfolders' and worktrees' too. A known turn costs nothing.

    If the hooks are installed, their book and model are the defaults.
    """
    import ace
    from ace.cli import LearnJob
    from ace_claude.environment import isolate, own_models
    from ace_claude.project import SETTINGS, checkouts, session_files
    from ace_claude.reader import traces_of
    from ace_claude.settings import Settings

    roots = checkouts(project.resolve())
    if not (files := session_files(roots)):
        raise InputError(
            f"Claude Code has no sessions of {roots[0]}. Nothing was read. "
            "Set CLAUDE_CONFIG_DIR if they are not under ~/.claude, or give the files to `ace learn`."
        )
    if installed := _installed(Settings(roots[0] / SETTINGS)):
        store, name = store or str(installed.store), name or installed.book
    models: ACEModelConfig | str | None
    if installed and installed.model and not model and not base_url:
        if advice := isolate(installed):
            note(advice, "yellow")
        models, base_url = installed.model, installed.base_url
    else:
        models = own_models(roots[0], model or (installed.model if installed else None), base_url)
    note(f"Reading {plural(len(files), 'session')} of {roots[0]}.")
    # With a model named, no `.env` is loaded: the variables are settled.
    resolved = ace.Settings.resolve(project, model=models or "local", base_url=base_url)
    job = LearnJob(store, name, None, None, concurrency, max_cost, dry_run, folder=roots[0], settings=resolved)
    job.users, job.cases = "trusted" if trust_users else None, cases
    job.run(trace for file in files for trace in traces_of(file)).report(as_json)
