"""What all sessions share: one store, and one client for each model."""

import os
import threading
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ace.errors import ACEError, InputError, StoreError
from ace.mcp.requests import SessionConfig
from ace.mcp.settings import Settings
from ace.project import locate_book
from ace.providers.settings import Settings as ProjectSettings, named_store
from ace.runners.options import roles_from
from ace.skillbook import Skillbook
from ace.store import Database, is_url, store_exists

if TYPE_CHECKING:
    from pydantic_ai.settings import ModelSettings

    from ace.roles import Roles

NO_MODEL = "No model is named. Set ACE_MCP_DEFAULT_MODEL in the client's `env` for this server; `local` is free."
_MOVE_STORE = "Set ACE_SKILLBOOK in the client's `env` for this server to a file in a folder that it can write to."
_MODELS_KEPT = 64


class Shared:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        project = ProjectSettings.resolve(model=settings.default_model, base_url=settings.base_url)
        self.project = replace(project, **project.permissions(vars(settings)))
        self.model = self.project.models
        location, self.book_name = locate_book(named_store(settings.store), settings.book)
        self.store = location if is_url(location) else Path(location)
        self._database: Database | None = None
        self._store_lock, self._model_lock = threading.Lock(), threading.Lock()
        self._on_model = lru_cache(_MODELS_KEPT)(self._build_on_model)
        self._tuned = lru_cache(_MODELS_KEPT)(self._build_tuned)

    def store_problem(self) -> str | None:
        """Known before anything is created. A client can start its servers in any folder, even the root."""
        if isinstance(self.store, Path) and not self.settings.safe_mode:
            folder = next(folder for folder in self.store.parents if os.path.exists(folder))  # noqa: PTH110
            if not os.access(folder, os.W_OK):
                return f"Skills cannot be kept in {self.store}, as {folder} is not writable. {_MOVE_STORE}"
        return None

    def database(self, *, create: bool) -> Database:
        """One in memory if there is no store yet and none may be made."""
        with self._store_lock:
            try:
                if self._database is None and (create or store_exists(self.store)):
                    self._database = Skillbook.open(self.store).database
            except (ACEError, OSError) as error:
                raise StoreError(self.store_problem() or f"{error} ACE_SKILLBOOK names the store.") from error
            return self._database or self._memory

    @cached_property
    def _memory(self) -> Database:
        """One for all sessions, so that they share a ledger and its limit."""
        return Skillbook().database

    def roles(self, config: SessionConfig) -> "Roles | None":
        """None if neither the session nor the server names a model."""
        model = None if config.model == self.model else config.model
        if model and (model.strip().startswith("local:") or "://" in model):
            raise InputError("A client cannot name a model's file, repository or URL. Set ACE_MCP_DEFAULT_MODEL to it.")
        if not model and self.model is None:
            return None
        with self._model_lock:
            return self._tuned(model, config.temperature, config.max_tokens)

    def _build_on_model(self, model: str | None) -> "Roles":
        return roles_from(replace(self.project, models=model or self.model))

    def _build_tuned(self, model: str | None, temperature: float | None, max_tokens: int | None) -> "Roles":
        from ace.roles import Agent, Reflector, Roles, SkillManager

        base, given = self._on_model(model), {"temperature": temperature, "max_tokens": max_tokens}
        extra = cast("ModelSettings", {name: value for name, value in given.items() if value is not None})
        return Roles(
            Agent(base.agent.client, model_settings=base.agent.model_settings | extra),
            Reflector(base.reflector.client, model_settings=base.reflector.model_settings | extra),
            SkillManager(base.skill_manager.client, model_settings=base.skill_manager.model_settings | extra),
        )
