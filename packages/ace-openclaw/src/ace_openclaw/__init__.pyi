from .execute import OpenClawExecuteStep as OpenClawExecuteStep, OpenClawResult as OpenClawResult
from .home import Home as Home
from .runner import OpenClaw as OpenClaw
from .to_trace import OpenClawToTraceStep as OpenClawToTraceStep
from .turns import Turn as Turn
