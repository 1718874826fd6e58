from .contract import IntegrationContract as IntegrationContract, Outcome as Outcome, RunnerContract as RunnerContract
from .learning import learning_responder as learning_responder, role_of as role_of
from .scripted import ScriptedModel as ScriptedModel
from .server import ModelServer as ModelServer
from .stage import Script as Script, Stage as Stage, ToolUse as ToolUse
from .wire import Message as Message, Reply as Reply, Request as Request, Responder as Responder, ToolCall as ToolCall
