import copy
import os

import pytest
from anthropic import Anthropic
from claude_agent_sdk import ClaudeAgentOptions

from ace import Sample, Skillbook
from ace.testing import Reply, ToolCall, learning_responder, role_of
from ace.testing.contract import RunnerContract
from ace_claude import ClaudeCode, ClaudeSDK
from tests.claude.kit import MODEL, ace, reflections

AGENT = "claude-sonnet-4-6"


class TestClaudeCode(RunnerContract):
    def build(self, stage):
        os.environ.update(ANTHROPIC_BASE_URL=stage.server.url, ANTHROPIC_API_KEY="dummy-loopback-key")
        return ClaudeCode.from_roles(working_dir=stage.folder, model=AGENT, allowed_tools=["Bash"], **stage.options)

    def tool_reply(self, stage, use):
        (stage.folder / use.argument).write_text(use.output)
        return Reply(tool_calls=[ToolCall("Bash", {"command": f"cat {use.argument}; exit {int(use.fails)}"})])


class TestClaudeSDK(RunnerContract):
    def build(self, stage):
        return ClaudeSDK.from_roles(
            model=AGENT, client=Anthropic(base_url=stage.server.url, api_key="x"), **stage.options
        )

    def make_input(self, stage, script):
        """The caller runs the tools, and sends the conversation so far."""
        messages = [{"role": "user", "content": script.task}]
        for use in script.uses:
            call = {"type": "tool_use", "id": use.argument, "name": "look_up", "input": {"key": use.argument}}
            result = {"type": "tool_result", "tool_use_id": use.argument, "content": use.output, "is_error": use.fails}
            messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        return messages


@pytest.fixture
def book():
    book = Skillbook()
    book.add_skill("context", "Testing", insight="Use make.")
    return book


def test_the_system_prompt_and_its_cache_marks_are_kept(server, book):
    reply = Reply("Looking.", [ToolCall("find", {"name": "x"})])
    server.responder = lambda request: reply if role_of(request) == "agent" else learning_responder(request)
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    before, tools = copy.deepcopy(system), [{"name": "find", "input_schema": {"type": "object"}}]
    runner = ClaudeSDK.from_model(
        AGENT, ace_model=MODEL, system_prompt=system, tools=tools, temperature=0, skillbook=book
    )
    (done,) = runner.run(Sample("Find x.", ground_truth="On the shelf"))
    request, result = server.requests[0], done.output.metadata["result"]
    assert request.body["system"] == [*before, {"type": "text", "text": book.as_prompt()}] and system == before
    assert (request.body["temperature"], request.body["tools"]) == (0, tools)
    assert (result.stop_reason, result.tool_calls[0].input, result.cited_skill_ids) == (
        "tool_use",
        {"name": "x"},
        ["context-00001"],
    )
    assert (result.input_tokens, result.output_tokens) == (request.input_tokens, reply.output_tokens)
    assert "call find" in reflections(server)[0] and "On the shelf" in reflections(server)[0]


def test_a_key_is_no_option():
    with pytest.raises(TypeError, match="api_key"):
        ClaudeSDK.from_model(AGENT, api_key="x")


def test_claude_code_gets_no_permission_and_leaves_nothing_to_learn_twice(project, server, book):
    def respond(request):
        return (
            "Done."
            if request.messages[-1].role == "tool"
            else Reply(tool_calls=[ToolCall("Bash", {"command": "touch made"})])
        )

    server.responder = respond
    ace("claude", "install")
    options = ClaudeAgentOptions(system_prompt="Be brief.")
    (done,) = ClaudeCode.from_model(working_dir=project.root, model=AGENT, options=options, skillbook=book).run(
        tasks="Go."
    )
    assert "(ERROR)" in done.output.metadata["result"].execution_trace and not (project.root / "made").exists()
    assert f"Be brief.\n\n{book.as_prompt()}" in server.requests[0].system
    assert not list(project.installation.folder.glob("*.session")) and not list(
        project.root.parent.rglob("projects/*/*.jsonl")
    )


def test_a_run_that_takes_too_long_is_a_failed_run(server, book, tmp_path):
    server.responder = lambda request: Reply("Late.", delay=100)
    ClaudeCode.from_model(working_dir=tmp_path, model=AGENT, timeout=1, skillbook=book).run(tasks="Go.")
    (record,) = book.inbox.records("waiting")
    assert record.success is False and "after 1 seconds" in book.inbox.body(record)["error"]
