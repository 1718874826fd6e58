from .learning import learning_responder as learning_responder, role_of as role_of
from .scripted import ScriptedModel as ScriptedModel
from .server import ModelServer as ModelServer
from .wire import Message as Message, Reply as Reply, Request as Request, Responder as Responder, ToolCall as ToolCall
