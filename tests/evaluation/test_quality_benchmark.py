"""The script's plumbing, against a stand-in. These scores say nothing about ACE."""

import json

from ace.providers.client import ModelClient
from ace.testing import Message, Request, ScriptedModel, ToolCall
from benchmarks import quality


def test_it_resumes_and_learns_from_no_test_sample(model, capsys):
    quality.main(["--train", "2", "--test", "2"], model)
    table, requests = capsys.readouterr().out, model.request_count
    assert table.count("| demo |") == 4
    learning = [request.text for request in model.requests if "final_answer" not in request.text]
    assert learning and not any(s.question in text for s in quality.demo_samples("test") for text in learning)
    quality.main(["--train", "2", "--test", "2"], model)
    assert (capsys.readouterr().out, model.request_count) == (table, requests)


def test_tool_calls_become_constrained_json():
    model = ScriptedModel([json.dumps({"call": {"tool": "add", "arguments": {"n": 2}}})], tools=False)
    history = [Message("user", "Go."), Message("assistant", "", [ToolCall("add", {"n": 1})]), Message("tool", "ok")]
    tools = {"add": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    assert quality.Bridge(ModelClient(model))(Request(messages=history, tools=tools)).tool_calls == [
        ToolCall("add", {"n": 2})
    ]
    (seen,) = model.requests
    assert not seen.tools and '"const": "add"' in json.dumps(seen.output_schema) and "returned: ok" in seen.text
