"""The work of a host's `import`."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from ace.cli.common import note, plural
from ace.cli.learn_job import LearnJob
from ace.cli.learn_result import LearnResult
from ace.errors import InputError
from ace.hooks.environment import isolate, own_models
from ace.hooks.host import Host
from ace.hooks.installing import own_installation
from ace.hooks.project import checkouts
from ace.providers import ACEModelConfig
from ace.providers.settings import Settings


def import_sessions(host: Host, project: Path, job: LearnJob, model: str | None, base_url: str | None) -> LearnResult:
    roots = checkouts(host, project.resolve())
    if not (sessions := host.sessions(roots)):
        raise InputError(
            f"{host.title} has no sessions of {roots[0]} in {host.sessions_place}. Nothing was read. "
            "If they are elsewhere, give the files to `ace learn`."
        )
    if installed := own_installation(host, roots):
        job = replace(job, store=job.store or str(installed.store), name=job.name or installed.book)
    models: ACEModelConfig | str | None
    if installed and installed.model and not model and not base_url:
        if advice := isolate(installed):
            note(advice, "yellow")
        models, base_url = installed.model, installed.base_url
    else:
        models = own_models(roots[0], model or (installed.model if installed else None), base_url)
    note(f"Reading {plural(len(sessions), 'session')} of {roots[0]}.")
    # With a model named, no `.env` is loaded: the variables are settled.
    settings = Settings.resolve(project, model=models or "local", base_url=base_url)
    return replace(job, folder=roots[0], settings=settings).run(chain.from_iterable(sessions))
