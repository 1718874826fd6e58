from .attaching import attach as attach, trace_id as trace_id
from .result import BrowserResult as BrowserResult
from .runner import BrowserExecuteStep as BrowserExecuteStep, BrowserToTrace as BrowserToTrace, BrowserUse as BrowserUse
from .running import Judge as Judge
