"""Each format gives the same events, with the right speakers."""

import dataclasses
import json

import pydantic_ai
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import messages_to_dict
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.test import TestModel

from ace import Trace, TraceIdentity
from ace.traces import Other, Said, Thought, ToolCall, ToolResult, parse, prepare, render, to_plain
from tests.traces.test_rendering import ANTHROPIC, LANGCHAIN, OPENAI, RESPONSES


def turns(call, result, carrier="user", key="content", text=lambda words: {"text": words}):
    return [
        {"role": "user", key: [text("Go")]},
        {"role": "assistant", key: [call]},
        {"role": carrier, key: [result]},
        {"role": "assistant", key: [text("Done")]},
    ]


ARGUMENTS = {"x": 1}
VERCEL = {"toolCallId": "1", "toolName": "a"}
ONE_FAILED_CALL = {
    "gemini": turns(
        {"functionCall": {"name": "a", "args": ARGUMENTS}},
        {"functionResponse": {"name": "a", "response": {"error": "gone"}}},
        key="parts",
    ),
    "gemini's SDK": turns(
        {"text": None, "function_response": None, "function_call": {"id": None, "name": "a", "args": ARGUMENTS}},
        {"text": None, "function_call": None, "function_response": {"name": "a", "response": {"error": "gone"}}},
        key="parts",
    ),
    "bedrock": turns(
        {"toolUse": {"toolUseId": "1", "name": "a", "input": ARGUMENTS}},
        {"toolResult": {"toolUseId": "1", "content": [{"text": "gone"}], "status": "error"}},
    ),
    "vercel": turns(
        {"type": "tool-call", **VERCEL, "input": ARGUMENTS},
        {"type": "tool-result", **VERCEL, "output": {"type": "error-text", "value": "gone"}},
        carrier="tool",
    ),
    "vercel's interface": turns(
        {"type": "tool-a", "toolCallId": "1", "state": "output-error", "input": ARGUMENTS, "errorText": "gone"},
        {"type": "step-start"},
        carrier="assistant",
        key="parts",
    ),
    "opentelemetry": turns(
        {"type": "tool_call", "id": "1", "name": "a", "arguments": ARGUMENTS},
        {"type": "tool_call_response", "id": "1", "response": "Error: gone"},
        key="parts",
        text=lambda words: {"type": "text", "content": words},
    ),
}


@pytest.mark.parametrize("name", ONE_FAILED_CALL)
def test_a_result_is_the_tools_whatever_role_carries_it(name):
    run = parse(ONE_FAILED_CALL[name])
    task, call, result, answer = run.events
    assert (task, answer) == (Said("user", "Go"), Said("agent", "Done"))
    assert (call.name, call.arguments, result.name, result.speaker, result.failed) == (
        "a",
        ARGUMENTS,
        "a",
        "tool",
        True,
    )
    assert "gone" in result.text and (run.task, run.answer) == ("Go", "Done")


@pytest.mark.parametrize(
    ("acting", "output"),
    [
        ({}, {"role": "user", "content": "3 files", "tool_call_id": "1"}),
        ({}, {"role": "user", "content": "<tool_response>3 files</tool_response>"}),
        ({}, {"role": "user", "content": "Observation: 3 files"}),
        ({}, {"role": "observation", "content": "3 files"}),
        ({}, {"from": "function_response", "value": "3 files"}),
        ({"action": "ls\n"}, {"role": "user", "content": "3 files"}),
    ],
)
def test_output_without_tool_calling(acting, output):
    before = [{"role": "user", "content": "Observation: it is slow"}, {"role": "assistant", "content": "ls", **acting}]
    events = parse([*before, output, {"role": "user", "content": "Thanks"}]).events
    assert [event.speaker for event in events if not isinstance(event, Other)] == ["user", "agent", "tool", "user"]


@pytest.mark.parametrize(
    "messages",
    [
        messages_to_dict(LANGCHAIN),
        dumpd(LANGCHAIN),
        [{"timestamp": n, "type": "response_item", "payload": item} for n, item in enumerate(RESPONSES)],
        [{"type": each["role"], "message": each} for each in ANTHROPIC],
        [{"role": each["role"], "message": {"content": each["content"]}} for each in ANTHROPIC],
    ],
)
def test_an_envelope_changes_nothing(messages):
    assert render(to_plain(messages)) == render(OPENAI)


@pytest.mark.parametrize(
    "message",
    [
        lambda who, text: {"sender": who.replace("user", "human"), "text": text, "content": []},
        lambda who, text: {"speaker": {"user": "Customer", "assistant": "Bot"}[who], "utterance": text},
        lambda who, text: {"author": {"role": who}, "content": {"parts": [text]}},
        lambda who, text: {"role": who, "message": text},
        lambda who, text: {"type": f"{who}.message", "data": {"content": text}},
    ],
)
def test_other_words_for_the_speaker(message):
    run = parse({"chat_messages": [message("user", "Go"), message("assistant", "Done")]})
    assert (run.task, run.events[1:]) == ("Go", (Said("user", "Go"), Said("agent", "Done")))


def test_a_tree_gives_the_branch_that_was_kept():
    def node(parent, role, text, **more):
        return {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}, **more}}

    tree = {
        "end": node("result", "assistant", "120.35"),
        "root": {"parent": None, "message": None},
        "ask": node("root", "user", "Check invoice 7."),
        "call": node("ask", "assistant", "total(7)", recipient="python"),
        "result": node("call", "tool", "120.35"),
        "abandoned": node("ask", "assistant", "About 120."),
    }
    run = parse({"mapping": tree, "current_node": "end"})
    assert [event.speaker for event in run.events] == ["user", "agent", "tool", "agent"]
    assert (run.task, run.answer) == ("Check invoice 7.", "120.35") and "About" not in render(run)
    assert parse({"mapping": tree}).answer == "About 120."
    tree["root"]["parent"] = "end"  # a damaged file must not be walked for ever
    assert parse({"mapping": tree, "current_node": "end"}).answer == "120.35"


def test_pydantic_ai_messages():
    agent, calls = pydantic_ai.Agent(TestModel(custom_output_text="Shipped"), instructions="Be brief"), []

    @agent.tool_plain
    def look(order: int) -> str:
        calls.append(order)
        if len(calls) == 1:
            raise pydantic_ai.ModelRetry("unknown order")
        return "on its way"

    messages = agent.run_sync("Where is order 7?").all_messages()
    for given in (messages, json.loads(ModelMessagesTypeAdapter.dump_json(messages))):
        run = parse(prepare({"history": given}).body)
        assert (run.instructions, run.task, run.answer) == ("Be brief", "Where is order 7?", "Shipped")
        assert [(e.text, e.failed) for e in run.events if e.speaker == "tool"] == [
            ("unknown order", True),
            ("on its way", False),
        ]
        assert render(run).count("Be brief") == 1 and "tokens" not in render(run)


def test_pydantic_ai_s_own_parts_are_not_the_agent_s_words():
    agent, answers = pydantic_ai.Agent(TestModel(custom_output_text="Shipped")), []

    @agent.output_validator
    def check(answer: str) -> str:
        answers.append(answer)
        if len(answers) == 1:
            raise pydantic_ai.ModelRetry("Name the carrier")
        return answer

    messages = agent.run_sync([pydantic_ai.TextContent("Where is it?"), pydantic_ai.CachePoint()]).all_messages()
    messages[0].parts.append(pydantic_ai.messages.InstructionBaselinePart(instructions=[]))
    assert [(event.speaker, event.text, event.failed) for event in parse(to_plain(messages)).events] == [
        ("user", "Where is it?", False),
        ("agent", "Shipped", False),
        ("tool", "Name the carrier", True),
        ("agent", "Shipped", False),
    ]


def test_who_spoke_and_what_the_run_belongs_to():
    said = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "<system-reminder>It is Monday</system-reminder>Go"},
    ]
    ids = {"task_id": 7, "metadata": {"threadId": "t", "user_id": "ann"}}
    run = parse({"messages": said, "steps": [{"feedback": "from a page " * 20}], "feedback": "Wrong", **ids})
    assert [event.speaker for event in run.events[:5]] == ["owner", "host", "user", "user", "owner"]
    assert (run.instructions, run.conversation, run.user, run.group) == ("Be brief", "t", "ann", "7")


@pytest.mark.parametrize(
    "truth",
    [{"ground_truth": []}, {"ground_truth": {"actions": []}}, {"info": {"task": {"actions": [], "outputs": []}}}],
)
def test_an_empty_ground_truth_means_do_nothing(truth):
    assert render({"question": "Cancel it", "tags": [], "actions": [], **truth}).count("do nothing") == 1


BUILT = Trace(
    "Deploy it",
    "Done",
    (
        Said("user", "Deploy it"),
        Thought("Tests first?"),
        ToolCall("deploy", {"env": "prod", "password": "swordfish"}, "1", span_id="s"),
        ToolResult("deploy", "Run the tests first", "1", failed=True),
    ),
    success=False,
    feedback="Test first",
    instructions="Be careful",
    extra={"region": "eu"},
    skill_ids=("a",),
)


@pytest.mark.parametrize("run", [BUILT, Trace(), parse({"messages": ANTHROPIC, "feedback": "No", "n": [1]})])
def test_a_trace_survives_being_stored(run):
    again = parse(json.loads(json.dumps(to_plain(run))))
    assert again == run and render(again) == render(run)


def test_a_trace_is_prepared_and_shown_like_any_other():
    prepared = prepare(dataclasses.replace(BUILT, identity=TraceIdentity("app", "7")))
    assert (prepared.identity.uid, prepared.task, prepared.success) == ("app:7", "Deploy it", False)
    assert prepared.skill_ids == ("a",)
    assert render(prepared.body | {"ground_truth": 4}).split("\n") == [
        "▸ instructions: Be careful",
        "▸ user: Deploy it",
        "▸ thinking: Tests first?",
        '▸ call deploy: {"env":"prod","password":"[REDACTED]"}',
        "▸ result deploy (ERROR): Run the tests first",
        "▸ answer: Done",
        "▸ success: false",
        "▸ feedback: Test first",
        "▸ ground_truth: 4",
        '▸ extra: {"region":"eu"}',
    ]


@pytest.mark.parametrize("damage", [{"task": 1}, {"events": [1]}, {"events": [{"kind": "Said", "speaker": "x"}]}])
def test_a_damaged_stored_trace_is_still_shown(damage):
    assert "Test first" in render(to_plain(BUILT) | damage)
