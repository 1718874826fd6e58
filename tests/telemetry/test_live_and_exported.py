"""A real agent of each framework learns live, and again from what its usual instrumentation exported."""

import json
import re
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ace import Learner, Skillbook
from ace.testing import Reply, ToolCall, learning_responder, role_of
from ace.traces import parse
from tests.support import requests_of

INSTRUCTIONS = "You answer for a shop."
TURNS = ("Please refund order 1001.", "No, that is wrong. LESSON: Late refunds => Offer store credit")
REFUSAL = "Order 1001 is past the refund window"
MODEL = "gpt-6-luna"


def respond(request):
    if role_of(request) != "agent":
        return learning_responder(request)
    last = request.messages[-1]
    if last.role == "user":
        return Reply(tool_calls=[ToolCall("credit" if "wrong" in last.text else "refund", {"order": "1001"})])
    return Reply("You have credit." if "Credit" in last.text else "Your refund is on its way.")


def credit(order: str) -> str:
    """Give store credit."""
    return f"Credit given for {order}"


def pydantic_ai_chat(learner, provider):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    from ace_pydantic_ai import ACECapability

    def refund(order: str) -> str:
        raise ModelRetry(REFUSAL)

    capabilities = [Instrumentation(InstrumentationSettings(tracer_provider=provider)), ACECapability(learner=learner)]
    agent = Agent(f"openai:{MODEL}", instructions=INSTRUCTIONS, tools=[refund, credit], capabilities=capabilities)
    history = []
    for turn in TURNS:
        history = agent.run_sync(turn, message_history=history).all_messages()


def langgraph_chat(learner, provider):
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool, ToolException
    from langgraph.checkpoint.memory import InMemorySaver
    from openinference.instrumentation.langchain import LangChainInstrumentor

    from ace_langchain import ACEMiddleware

    def refund(order: str) -> str:
        """Refund an order."""
        raise ToolException(REFUSAL)

    tools = [StructuredTool.from_function(refund, handle_tool_error=True), credit]
    middleware = [ACEMiddleware(learner=learner)]
    agent = create_agent(
        f"openai:{MODEL}", tools, system_prompt=INSTRUCTIONS, middleware=middleware, checkpointer=InMemorySaver()
    )
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        for turn in TURNS:
            agent.invoke({"messages": [("user", turn)]}, {"configurable": {"thread_id": "chat-1"}})
    finally:
        LangChainInstrumentor().uninstrument()


def openai_agents_chat(learner, provider):
    import agents
    import openai
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    from ace_openai_agents import LearningRunner

    def refund(order: str) -> str:
        raise ValueError(REFUSAL)

    tools = [agents.function_tool(refund), agents.function_tool(credit)]
    model = agents.OpenAIChatCompletionsModel(MODEL, openai.AsyncOpenAI())
    agent, session = (
        agents.Agent("Clerk", instructions=INSTRUCTIONS, model=model, tools=tools),
        agents.SQLiteSession("chat-1"),
    )
    agents.set_trace_processors([])  # its own would send each trace to OpenAI
    agents.set_tracing_disabled(False)
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    try:
        for turn in TURNS:
            LearningRunner(learner=learner).run_sync(agent, turn, session=session)
            learner.wait()
    finally:
        OpenAIAgentsInstrumentor().uninstrument()
        agents.set_trace_processors([])


def conversations(book):
    """What each turn shows the reflector of who said what, apart from the fields of an adapter's own."""
    runs = [parse(book.inbox.body(record)) for record in book.inbox.records("learned")]
    return sorted((run.task, run.instructions.strip(), run.answer) for run in runs)


def shown_to_the_reflector(server):
    """Each line of the conversation. Only the adapter can see the exception that the Agents SDK hides."""
    label = r"▸ (?:previous turn, )?(?:user|assistant|call \w+|result \w+)(?: \(ERROR\))?"
    lines = [
        line
        for each in requests_of(server, "reflector")
        for line in re.findall(rf"^({label})(?: #\d+)?: (.*)", each.text, re.MULTILINE)
    ]
    server.requests.clear()
    return sorted(lines)


@pytest.mark.parametrize("chat", [pydantic_ai_chat, langgraph_chat, openai_agents_chat])
def test_both_give_the_reflector_the_same_conversation(chat, server, ace):
    server.responder = respond
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    book = Skillbook()
    skill = book.add_skill("context", "Greeting", insight="Be polite", keywords=["greeting"])
    with Learner(MODEL, skillbook=book, users="trusted") as learner:
        chat(learner, provider)
    live = shown_to_the_reflector(server)

    Path("spans.json").write_text(json.dumps(MessageToDict(encode_spans(exporter.get_finished_spans()))))
    assert ace("learn", "spans.json", "--model", MODEL, "--trust-users", "--json").json["learned"] == 2
    exported = Skillbook.open()
    assert shown_to_the_reflector(server) == live and len(live) == 12
    assert "▸ previous turn, result refund (ERROR)" in dict(live)
    assert conversations(exported) == conversations(book)
    assert [record.skill_ids for record in exported.inbox.records("learned")] == [(skill.id,)] * 2
    assert (
        [each.insight for each in exported.skills()]
        == [each.insight for each in book.skills()[1:]]
        == ["Offer store credit"]
    )
