"""The model-backed roles. Importing this loads pydantic-ai."""

from ace.roles.agent import Agent
from ace.roles.factory import Roles, build_roles
from ace.roles.recursive_agent import AgenticConfig, AgenticDeps, RecursiveAgent
from ace.roles.reflector import Reflector
from ace.roles.skill_manager import SkillManager

__all__ = [
    "Agent",
    "AgenticConfig",
    "AgenticDeps",
    "RecursiveAgent",
    "Reflector",
    "Roles",
    "SkillManager",
    "build_roles",
]
