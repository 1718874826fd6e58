"""The three roles from a model string or a configuration."""

from dataclasses import dataclass

from pydantic_ai.settings import ModelSettings

from ace.providers.client import ModelClient, ModelLike
from ace.providers.config import ACEModelConfig, settings_from_config
from ace.roles.agent import Agent
from ace.roles.reflector import Reflector
from ace.roles.skill_manager import SkillManager


@dataclass(frozen=True)
class Roles:
    agent: Agent
    reflector: Reflector
    skill_manager: SkillManager


def build_roles(
    model: ModelLike | ACEModelConfig, *, base_url: str | None = None, model_settings: ModelSettings | None = None
) -> Roles:
    """Roles on the same model share one client, and so back off together."""
    clients: dict[tuple[str, str | None], ModelClient] = {}
    shared = None if isinstance(model, ACEModelConfig) else model
    if shared is not None and not isinstance(shared, ModelClient):
        shared = ModelClient(shared, base_url=base_url)

    def choose(role: str) -> tuple[ModelClient, ModelSettings]:
        if not isinstance(model, ACEModelConfig):
            assert isinstance(shared, ModelClient)
            return shared, model_settings or {}
        config = model.for_role(role)
        url = base_url or config.base_url
        client = clients.setdefault((config.model, url), ModelClient(config.model, base_url=url))
        return client, settings_from_config(config) | (model_settings or {})

    agent, reflector, manager = map(choose, ("agent", "reflector", "skill_manager"))
    return Roles(
        Agent(agent[0], model_settings=agent[1]),
        Reflector(reflector[0], model_settings=reflector[1]),
        SkillManager(manager[0], model_settings=manager[1]),
    )
