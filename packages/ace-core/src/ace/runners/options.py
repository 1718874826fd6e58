"""The options that all runners share, and how they become roles, a book and steps."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from ace.deduplication import DeduplicationManager
from ace.protocols import DeduplicationConfig, DeduplicationManagerLike, ReflectorLike, SkillManagerLike
from ace.providers.settings import ModelChoice, Settings
from ace.skillbook import Skillbook
from ace.steps import RecordStep, Step, TailOptions, learning_tail

if TYPE_CHECKING:
    from pydantic_ai.settings import ModelSettings

    from ace.roles import Consolidator, Roles

NO_MODEL = (
    "No learning model is named, so runs are recorded but not learned from. "
    "Pass a model, set ACE_MODEL or run `ace setup`; `ace learn` learns from what waits."
)


class DedupOptions(TailOptions, total=False):
    """The tail's options, and those of consolidation.

    `dedupe` switches consolidation on with the default settings, unless `ACE_DEDUPE=off`; or off altogether.
    """

    dedupe: bool
    dedup_config: DeduplicationConfig | None


class RunnerOptions(DedupOptions, total=False):
    """The options of every runner.

    `skillbook_path` is a JSON file to start from, in memory. For a durable book, pass `Skillbook.open(path)`.

    `ace_settings` are resolved already, and stand in for the folder's, `base_url` and `redactor`.
    """

    ace_settings: Settings | None
    skillbook: Skillbook | None
    skillbook_path: str | os.PathLike[str] | None
    extra_steps: Sequence[Step] | None


class LearningOptions(RunnerOptions, total=False):
    """What a `from_model` takes besides the model."""

    base_url: str | None
    max_tokens: int | None
    temperature: float | None


class AdapterOptions(RunnerOptions, total=False):
    """What an adapter's `from_model` takes. The learning model's names begin with `ace_`, as the agent has one too."""

    ace_model: "ModelChoice | None"
    ace_base_url: str | None
    ace_max_tokens: int | None
    ace_temperature: float | None


def refuse_unknown(options: Mapping[str, object], known: type, owner: str) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"{owner} has no option {min(unknown)!r}.")


def settings_from(
    options: RunnerOptions, known: type, owner: str, model: "ModelChoice | None" = None, *, needs_model: bool = True
) -> Settings:
    """The settings of a runner that is built now, in this folder. `known` is the type of its options."""
    refuse_unknown(options, known, owner)
    given: dict[str, Any] = {name: options.get(name) for name in ("base_url", "redactor")}
    return options.get("ace_settings") or Settings.resolve(model=model, needs_model=needs_model, **given)


def roles_from(
    settings: Settings, options: LearningOptions | None = None, extra: "ModelSettings | None" = None
) -> "Roles":
    """The local model if none is named."""
    from ace.roles import build_roles

    given = {name: value for name in ("max_tokens", "temperature") if (value := (options or {}).get(name)) is not None}
    tuning = (extra or {}) | cast("ModelSettings", given)
    return build_roles(settings.models or "local", base_url=settings.base_url, model_settings=tuning)


def runner_options(options: LearningOptions, settings: Settings) -> RunnerOptions:
    """What a `from_model` hands on to `from_roles`."""
    kept = {name: value for name, value in options.items() if name in RunnerOptions.__annotations__}
    return cast("RunnerOptions", kept | {"ace_settings": settings})


def book_from(options: RunnerOptions) -> Skillbook:
    book, path = options.get("skillbook"), options.get("skillbook_path")
    if path is not None:
        return Skillbook.load_from_file(path)
    if not isinstance(book, Skillbook | None):
        raise TypeError("`skillbook` must be a Skillbook. For a path or URL, pass Skillbook.open(path).")
    return book or Skillbook()


def tail_from(
    reflector: ReflectorLike | Step,
    skill_manager: SkillManagerLike,
    book: Skillbook,
    settings: Settings,
    options: RunnerOptions,
) -> list[Step]:
    """`learning_tail()` and the `extra_steps`. This also switches review on, if the settings ask for that."""
    settings.start_review(book)
    keywords: dict[str, Any] = {name: value for name, value in options.items() if name in TailOptions.__annotations__}
    keywords |= {"redactor": settings.redactor, "dedup_manager": _manager(options, settings, skill_manager, reflector)}
    steps = learning_tail(reflector, skill_manager, book, **keywords | settings.permissions(options))
    if settings.patterns:
        cast("RecordStep", steps[0]).stored.clean = settings.without_patterns
    return [*steps, *(options.get("extra_steps") or ())]


def _manager(options: DedupOptions, settings: Settings, *roles: object) -> DeduplicationManagerLike | None:
    wanted, config = options.get("dedupe"), options.get("dedup_config")
    manager = options.get("dedup_manager") or (DeduplicationManager(config) if config else None)
    if wanted is False:
        return None
    if manager is None:
        judge = judge_on(*roles) if wanted and settings.dedupe else None
        return DeduplicationManager(judge=judge) if judge else None
    if isinstance(manager, DeduplicationManager) and manager.judge is None:
        return manager.with_judge(judge_on(*roles))
    return manager


def judge_on(*roles: object) -> "Consolidator | None":
    """A judge of similar skills, on the model of the first role that is one of ACE's."""
    for role in roles:
        if hasattr(role, "client"):  # roles of the user's own must not cost the import of pydantic-ai
            from ace.roles import Consolidator
            from ace.roles.role import Role

            if isinstance(role, Role):
                return Consolidator(role.client, max_retries=1, model_settings=role.model_settings)
    return None
