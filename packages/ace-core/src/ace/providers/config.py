"""Which model plays each role: `ace.toml`. Cheap to import."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import tomli_w

from ace.errors import ConfigError, InputError
from ace.files import write_atomically
from ace.git import is_repository
from ace.project import CONFIG_FILE, project_root

ROLES = ("agent", "reflector", "skill_manager")


StrPath = str | os.PathLike[str]

_MAX_FILE_BYTES = 1_000_000
_SECRET_NAME = re.compile(r".*api[-_]?key|authorization|.*secret_access_key|.*(?:session|auth|ad)_token", re.IGNORECASE)


class Rules(TypedDict):
    """What `ace.toml` says above its tables."""

    review: bool
    redact: tuple[str, ...]
    users: Literal["trusted", "strangers"] | None
    cases: bool | None


class ConfigNotFoundError(ConfigError, FileNotFoundError):
    """There is no `ace.toml`."""


@dataclass
class ModelConfig:
    """A model and how to call it. It never holds a key."""

    model: str
    temperature: float | None = None
    max_tokens: int | None = None
    extra_params: dict[str, Any] | None = None
    base_url: str | None = None

    def __post_init__(self) -> None:
        temperature, max_tokens = self.temperature, self.max_tokens
        _require(isinstance(self.model, str) and bool(self.model.strip()), 'model must be a name, as in "gpt-6-luna"')
        _require(
            temperature is None or (type(temperature) is not bool and isinstance(temperature, int | float)),
            f"temperature must be a number, not {temperature!r}",
        )
        _require(temperature is None or 0 <= temperature < float("inf"), "temperature must be 0 or more")
        _require(
            max_tokens is None or (type(max_tokens) is int and max_tokens > 0),
            f"max_tokens must be a count above 0, not {max_tokens!r}",
        )
        _require(isinstance(self.extra_params, dict | None), "extra_params must be a table, as in { top_p = 0.9 }")
        _require(isinstance(self.base_url, str | None), 'base_url must be a URL, as in "http://localhost:4000/v1"')
        _refuse_secrets(self.extra_params)

    def to_dict(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        values = asdict(self)
        return {field.name: values[field.name] for field in fields(self) if values[field.name] != field.default}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        _refuse_secrets(data)
        _refuse_unknown(data, [field.name for field in fields(cls)], "key")
        _require("model" in data, 'the key model is missing. Add a line such as model = "gpt-6-luna"')
        return cls(**data)


@dataclass
class ACEModelConfig:
    """A model for each role. A role's own entry replaces the default whole.

    `review` holds changes for approval, and what the regular expressions in `redact` match is removed from traces.
    `users` and `cases` are those of `learning_tail`.
    """

    default: ModelConfig
    agent: ModelConfig | None = None
    reflector: ModelConfig | None = None
    skill_manager: ModelConfig | None = None
    review: bool = False
    redact: tuple[str, ...] = ()
    users: Literal["trusted", "strangers"] | None = None
    cases: bool | None = None

    @classmethod
    def of(cls, tables: Mapping[str, ModelConfig], rules: Rules) -> Self:
        return cls(**tables, **rules)

    def for_role(self, role: str) -> ModelConfig:
        if role not in ("default", *ROLES):
            raise InputError(f"There is no role {role!r}. The roles are {', '.join(ROLES)}.")
        return getattr(self, role) or self.default

    def tables(self) -> dict[str, ModelConfig]:
        """The default, and the roles that have a model of their own."""
        return {name: config for name in ("default", *ROLES) if (config := getattr(self, name))}

    def to_dict(self) -> dict[str, Any]:
        rules = {name: value for name, value in {"review": self.review, "redact": list(self.redact)}.items() if value}
        rules |= {name: value for name in ("users", "cases") if (value := getattr(self, name)) is not None}
        return rules | {name: config.to_dict() for name, config in self.tables().items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        tables, rules = _parse(data)
        _require("default" in tables, "the table [default] is missing. Run `ace setup` to choose a model")
        return cls.of(tables, rules)


def find_config(start: StrPath = ".") -> Path | None:
    """The nearest `ace.toml`, from `start` upward. A worktree that has none takes that of the project's root."""
    folder = Path(start).resolve()
    root = project_root(folder)
    # The root comes before the folders around a worktree, which are no part of the project.
    inside = [] if folder.is_relative_to(root) else [*_up_to_checkout(folder), root]
    places = (*inside, folder, *folder.parents)
    return next((path for place in places if (path := place / CONFIG_FILE).is_file()), None)


def _up_to_checkout(folder: Path) -> list[Path]:
    places = [folder, *folder.parents]
    return places[: next((index for index, place in enumerate(places, 1) if is_repository(place)), 0)]


def load_config(directory: StrPath = ".") -> ACEModelConfig:
    """Read `ace.toml` in `directory`, or the file that `directory` names."""
    path = Path(directory) if Path(directory).is_file() else Path(directory, CONFIG_FILE)
    if not path.is_file():
        raise ConfigNotFoundError(f"There is no {path}. Run `ace setup` to make one.")
    tables, rules = read_tables(path)
    if not tables:
        raise ConfigError(f"{path} names no model. Add a [default] table, or run `ace setup`.")
    return ACEModelConfig.of(tables, rules)


def save_config(config: ACEModelConfig, directory: StrPath = ".") -> Path:
    path = Path(directory, CONFIG_FILE)
    heading = "# The models that ACE uses. Keys belong in .env, so this file can be committed.\n"
    try:
        write_atomically(path, heading + tomli_w.dumps(config.to_dict()))
    except (OSError, TypeError) as error:
        raise ConfigError(f"Cannot write {path}: {error}. The file is unchanged.") from error
    return path


def read_tables(path: Path | None) -> tuple[dict[str, ModelConfig], Rules]:
    """The model tables of a file, which may have none, and its rules."""
    if path is None:
        return _parse({})
    text = read_text(path)
    try:
        return _parse(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Fix that line.") from error
    except ConfigError as error:
        raise ConfigError(f"In {path}: {error}") from None


def read_text(path: Path) -> str:
    """A small settings file, with its line endings as they are."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ConfigError(f"{path} is larger than 1 MB, so it is not a settings file. Move it away.")
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    _require("\0" not in text, f"{path} is not UTF-8 text. Save it as UTF-8")
    return text


def _parse(data: Mapping[str, Any]) -> tuple[dict[str, ModelConfig], Rules]:
    _refuse_secrets(data)
    for field in fields(ModelConfig):
        _require(field.name not in data, f"{field.name} must be under a table. Put the line [default] above it")
    _refuse_unknown(data, ["default", *ROLES, *Rules.__annotations__], "table or key")
    review = data.get("review", False)
    _require(isinstance(review, bool), f"review must be true or false, not {review!r}")
    users, cases = data.get("users"), data.get("cases")
    _require(users in (None, "trusted", "strangers"), f'users must be "trusted" or "strangers", not {users!r}')
    _require(isinstance(cases, bool | None), f"cases must be true or false, not {cases!r}")
    tables = {}
    for name in ("default", *ROLES):
        if (table := data.get(name)) is not None:
            _require(isinstance(table, Mapping), f"{name} must be a table: write [{name}], with model = … under it")
            for rule in Rules.__annotations__:
                _require(rule not in table, f"{rule} is under [{name}]. Move it above the first table")
            try:
                tables[name] = ModelConfig.from_dict(table)
            except ConfigError as error:
                raise ConfigError(f"under [{name}], {error}") from None
    _require(not tables or "default" in tables, "the table [default] is missing. Add it, with the other roles' model")
    return tables, {"review": review, "redact": _patterns(data.get("redact", [])), "users": users, "cases": cases}


def _patterns(given: object) -> tuple[str, ...]:
    if not isinstance(given, list) or not all(isinstance(pattern, str) for pattern in given):
        raise ConfigError("redact must be a list of regular expressions, as in redact = ['CUST-\\d+'].")
    for pattern in given:
        try:
            _require(not re.fullmatch(pattern, ""), f"the pattern {pattern!r} of redact matches empty text. Narrow it")
        except re.error as error:
            raise ConfigError(f"the pattern {pattern!r} of redact is not a regular expression: {error}.") from None
    return tuple(given)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigError(f"{message}.")


def _refuse_unknown(names: Iterable[str], known: list[str], kind: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches("base_url" if name == "api_base" else name.lower(), known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(known)}."
            raise ConfigError(f"the {kind} {name!r} is unknown. {advice}")


def _refuse_secrets(data: object) -> None:
    if isinstance(data, Mapping):
        for name, value in data.items():
            _require(
                not _SECRET_NAME.fullmatch(str(name)),
                f"{name} is a secret, and this configuration is meant to be committed. "
                "Remove it, and put the key in .env or the environment (`ace providers` lists the variables)",
            )
            _refuse_secrets(value)
