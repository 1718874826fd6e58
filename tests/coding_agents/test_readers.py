import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard

from ace import TraceError, read_traces
from ace.traces import ReadProblem, ToolResult, prepare, render
from ace_coding_agents import opencode
from ace_coding_agents.reader import read_transcript
from tests.claude.kit import MODEL, append
from tests.coding_agents.kit import CORRECTION, LESSON, REQUEST, SAMPLES, cursor_lines, leave_session, lines_of, runs

TEXTS = ["codex.jsonl", "gemini.jsonl", "copilot.jsonl", "opencode1.json", "opencode2.json", "atif.json"]
REPLY = f"The user's next message: {CORRECTION}"


def results(run):
    return [event.failed for event in run.events if isinstance(event, ToolResult)]


def speakers(run, text):
    assert text not in f"{run.task} {run.feedback}"
    return {event.speaker for event in run.events if text in getattr(event, "text", "")}


def saved(tmp_path, value):
    (path := tmp_path / "saved.json").write_text(json.dumps(value, indent=1))
    return path


def document(name):
    return json.loads((SAMPLES / name).read_bytes())


@pytest.mark.parametrize("name", [*TEXTS, "opencode1.db", "opencode2.db"])
def test_each_format_tells_the_same_story(name):
    first, second = runs(SAMPLES / name)
    assert (first.task, first.feedback, second.task, second.feedback) == (REQUEST, REPLY, CORRECTION, None)
    assert (results(first), results(second)) == ([True, False], [False])
    assert first.conversation == second.conversation is not None and second.previous_turn[0].text == REQUEST
    assert first.skill_ids == (() if "opencode" in name else ("context-00001",))
    shown = render(first) + render(second)
    assert not [text for text in ("type hints", "Keep changes small", "_context", "vendor text") if text in shown]
    assert all(prepare(trace).trusted for trace in read_traces([SAMPLES / name]))


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"\n", b"\r"),
        gzip.compress,
    ],
)
def test_neither_a_files_name_nor_how_it_is_saved_matters(tmp_path, name, save):
    (tmp_path / "copy").write_bytes(save((SAMPLES / name).read_bytes()))
    assert list(read_traces([tmp_path / "copy"])) == list(read_traces([SAMPLES / name]))


@pytest.mark.parametrize("name", TEXTS)
def test_damage_is_reported(tmp_path, name):
    data = (SAMPLES / name).read_bytes()
    (tmp_path / name).write_bytes(data.replace(b"\n", b"\n{broken\n", 1) if name.endswith("l") else data[:-200])
    problem, *traces = read_traces([tmp_path / name])
    assert isinstance(problem, ReadProblem) and len(traces) == (2 if name.endswith("l") else 0)


@pytest.mark.parametrize(
    "other",
    [
        {"type": "event_msg", "question": "Why?"},
        {"timestamp": 1, "type": "message", "payload": {"role": "user", "content": "Hi"}},
        {"sessionId": "1", "startTime": 1, "messages": []},
        {"info": {"id": "run_1"}, "messages": [{"role": "user", "content": "Hi"}]},
        {"type": "session.start", "data": {"sessionId": "1"}},
        {"role": "user", "message": {"content": [{"type": "text", "text": "Hi"}]}},
        {"schema_version": "1", "steps": [{"step_id": 1, "source": "user", "message": "Hi"}]},
        {"resourceSpans": [{"spans": [{"input": {"schema_version": "ATIF-v1.7"}, "type": "session_meta"}]}]},
        [[], 1],
        "text",
    ],
)
def test_other_json_is_left_to_the_core(tmp_path, other):
    for path in (saved(tmp_path, other), append(tmp_path / "log.jsonl", [other, other])):
        assert read_transcript(path, path.read_bytes()) is None


def test_an_agents_own_folder_gives_only_turns(project):
    leave_session("codex", project.root)
    home = project.root.parent / "home" / ".codex"
    append(home / "auth.json", [{"question": "DECOY"}])
    append(home / "worktrees/app/runs.jsonl", [{"question": "Ours?", "answer": "Yes."}])
    assert [run.task for run in runs(home, recursive=True)] == [REQUEST, CORRECTION, "Ours?"]


def item(kind, **fields):
    return {"timestamp": "t", "type": "response_item", "payload": {"type": kind, **fields}}


def event(kind, **fields):
    return {"timestamp": str(fields), "type": "event_msg", "payload": {"type": kind, **fields}}


def said(role, text):
    return item("message", role=role, content=[{"type": "input_text", "text": text}])


def test_codexs_interrupt_is_feedback_and_no_fault():
    first, _ = runs(SAMPLES / "codex_interrupt.jsonl")
    assert "interrupted a call" in first.feedback and "Stop polling" in first.feedback and results(first) == [False]


@pytest.mark.parametrize("version", ["with events", "without events", "bare"])
def test_older_versions_of_codex(tmp_path, version):
    def typed(text):
        return [said("user", text), *([event("user_message", message=text)] if version == "with events" else [])]

    wrapped = json.dumps({"output": "2 tests broke", "metadata": {"exit_code": 2}})
    lines = [
        said("user", "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>Round down.</INSTRUCTIONS>"),
        said("user", "<environment_context>Round down.</environment_context>"),
        *typed(f"# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\n{REQUEST}"),
        item("reasoning", summary=[{"type": "summary_text", "text": "Try it."}], encrypted_content="gAAA"),
        item("function_call", name="shell", arguments='{"command": ["make"]}', call_id="a"),
        item("function_call_output", call_id="a", output=wrapped),
        item("custom_tool_call", name="apply_patch", input="*** Begin Patch", call_id="b"),
        item("custom_tool_call_output", call_id="b", output="patch rejected by user"),
        item("function_call", name="shell_command", arguments="{", call_id="c"),
        item("function_call_output", call_id="c", output="Exit code: 0\nWall time: 1 seconds\nOutput:\nfine"),
        *typed(CORRECTION),
        said("assistant", "Understood."),
    ]
    if version == "bare":
        lines = [{"id": "s", "timestamp": "t", "instructions": None}, {"record_type": "state"}] + [
            line["payload"] for line in lines
        ]
    first, second = runs(append(tmp_path / "s.jsonl", lines))
    assert (first.task, second.task, results(first)) == (REQUEST, CORRECTION, [True, False, False])
    assert first.feedback == f"The user rejected a call of apply_patch.\n{REPLY}"
    assert speakers(first, "Open tabs") == {"host"} and "Round down" not in render(first)


def test_a_correction_that_ends_a_rollout_with_no_events_reaches_its_turn(tmp_path):
    lines = [said("user", REQUEST), said("assistant", "Done."), said("user", CORRECTION)]
    assert CORRECTION in runs(append(tmp_path / "s.jsonl", lines))[0].feedback


def test_codex_in_mid_turn(tmp_path):
    start = [
        event("task_started", turn_id="1"),
        event("user_message", message="Export it."),
        said("assistant", "On it."),
    ]
    path = append(tmp_path / "s.jsonl", [*start, said("user", "Warning: use apply_patch"), said("assistant", "Yes.")])
    assert runs(path) == []
    steering = [said("user", "As CSV."), event("user_message", message="As CSV."), said("assistant", "Done.")]
    (run,) = runs(append(path, [*steering, event("task_complete")]))
    assert "stepped in" in run.feedback and render(run).count("As CSV.") == 1 and "Warning" not in render(run)


def test_codexs_subagents_programs_and_archives(tmp_path):
    def with_meta(name, **fields):
        meta, *rest = lines_of("codex.jsonl")
        return append(tmp_path / name, [meta | {"payload": meta["payload"] | fields}, *rest])

    assert runs(with_meta("child", source={"subagent": {"thread_spawn": {"parent_thread_id": "1"}}})) == []
    first, _ = read_traces([with_meta("program", originator="codex_sdk_ts")])
    assert "ace.users" not in first and first["user_feedback"] == REPLY
    (tmp_path / "a.jsonl.zst").write_bytes(zstandard.compress((SAMPLES / "codex.jsonl").read_bytes()))
    assert runs(tmp_path / "a.jsonl.zst") == runs(SAMPLES / "codex.jsonl")


def test_geminis_older_format_files_and_refusals(tmp_path):
    def call(status, **response):
        return {"id": status, "name": "sh", "status": status, "result": [{"functionResponse": {"response": response}}]}

    calls = [call("cancelled", error="[Operation Cancelled] Reason: User denied execution."), call("error", error="No")]
    calls += [call("success", output="Output: x\nExit Code: 0\nSignal: (none)")]
    files = [{"text": "Read @a.md"}, {"text": "\n--- Content from referenced files ---"}, {"text": "Round down."}]
    messages = [
        {"id": "1", "type": "user", "content": files},
        {"id": "2", "type": "gemini", "content": "", "toolCalls": calls, "model": "m"},
        {"id": "3", "type": "user", "content": "System: Please continue."},
        {"id": "4", "type": "gemini", "content": "Read.", "model": "m"},
        {"id": "5", "type": "user", "content": "A command's long text.", "displayContent": [{"text": "/review"}]},
    ]
    (run,) = runs(saved(tmp_path, {"sessionId": "s", "projectHash": "h", "startTime": "t", "messages": messages}))
    assert run.feedback == "The user rejected a call of sh.\nThe user's next message: /review"
    assert (run.task, results(run)) == ("Read @a.md", [False, True, False]) and "Round down" not in render(run)
    assert speakers(run, "Please continue") == {"host"}


def test_what_geminis_compression_writes_again_is_no_new_turn(tmp_path):
    def message(name, kind, text, **fields):
        return {"id": name, "type": kind, "content": [{"text": text}], **fields}

    lines = [*lines_of("gemini.jsonl"), message("a", "user", "<state_snapshot>So far</state_snapshot>")]
    lines += [message("b", "gemini", "Got it."), message("c", "user", CORRECTION), message("d", "gemini", "Passes.")]
    lines += [message("ide", "user", "User has manually exited Plan Mode.")]
    lines += [message("e", "user", "Ship it."), message("f", "user", "System: Potential loop detected.")]
    lines += [message("g", "user", "User steering update:\n<user_input>\nTo staging.\n</user_input>\nRe-plan.")]
    _, second, third = runs(append(tmp_path / "s.jsonl", [*lines, message("h", "gemini", "Done.", model="m")]))
    assert second.feedback == "The user's next message: Ship it." and "Got it" not in render(second)
    assert (third.task, third.skill_ids, speakers(third, "loop detected")) == ("Ship it.", (), {"host"})
    assert speakers(third, "To staging.") == {"user"} and "Re-plan" not in render(third)


@pytest.mark.parametrize("version", [1, 2])
def test_opencodes_database_is_read_live_and_its_credentials_never(tmp_path, version):
    path = shutil.copyfile(SAMPLES / f"opencode{version}.db", tmp_path / "opencode.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE credential (token); BEGIN IMMEDIATE")
        before = path.read_bytes()
        assert list(read_traces([path])) == list(read_traces([SAMPLES / f"opencode{version}.json"]))
        assert path.read_bytes() == before
    for statement in ("SELECT * FROM credential", "DROP TABLE credential"):
        with pytest.raises(TraceError, match=r"prohibited|not authorized"), opencode.connect(path) as connection:
            connection.execute(statement)


def test_opencodes_own_text_refusals_and_forks(tmp_path):
    export = document("opencode1.json")
    export["messages"][0]["parts"].append({"type": "text", "synthetic": True, "text": "Read a.md: round down"})
    refusal = "The user rejected permission to use this specific tool call with the following feedback: Use make."
    export["messages"][1]["parts"][2]["state"] = {"status": "error", "input": {}, "error": refusal}
    first, _ = runs(saved(tmp_path, export))
    assert (
        speakers(first, "round down") == {"host"} and "rejected a call of bash. They said: Use make." in first.feedback
    )
    fork = json.loads((SAMPLES / "opencode1.json").read_text().replace("msg_2", "msg_3").replace("ses_d", "ses_e"))
    both = read_traces([SAMPLES / "opencode1.json", saved(tmp_path, fork)])
    assert len({prepare(trace).identity.uid for trace in both}) == 2


def test_copilots_own_messages_and_subagents(tmp_path):
    lines = lines_of("copilot.jsonl")
    at = next(number for number, line in enumerate(lines) if line["type"] == "tool.execution_complete")
    lines[at:at] = [
        {"type": "user.message", "id": "a", "data": {"content": "Skill: round down", "source": "skill-x"}},
        {"type": "user.message", "id": "b", "agentId": "1", "data": {"content": "Delegated"}},
        {"type": "assistant.message", "agentId": "1", "data": {"content": "Looked around."}},
        {"type": "abort", "data": {"reason": "user initiated"}},
    ]
    first, _ = runs(append(tmp_path / "events.jsonl", lines))
    assert speakers(first, "round down") == {"host"} and first.feedback == f"The user interrupted the turn.\n{REPLY}"
    assert "Looked around." in render(first) and "Delegated" not in render(first)


def test_cursors_turns_keep_their_ids_as_the_file_grows(tmp_path):
    path = append(tmp_path / "s.jsonl", cursor_lines()[:3])
    (early,) = read_traces([path])
    first, second = runs(append(path, cursor_lines()[3:]))
    assert (first.task, second.task) == (REQUEST, CORRECTION) and speakers(first, "Open files") == {"host"}
    assert first.feedback == f"The user interrupted the turn.\n{REPLY}" and "REDACTED" not in render(first)
    late = next(read_traces([path]))
    assert (prepare(early).identity, prepare(early).digest) == (prepare(late).identity, prepare(late).digest)


def test_a_harbor_job_gives_its_trials_with_their_rewards(tmp_path):
    for number, (name, reward) in enumerate({"reward.txt": "1\n", "reward.json": '{"reward": 0}'}.items()):
        trial, trajectory = tmp_path / "job" / f"trial{number}", document("atif.json")
        trajectory["steps"][-1]["message"] = f"Try {number}."
        append(trial / "agent/trajectory.json", [trajectory])
        append(trial / "config.json", [{"task": "DECOY"}])
        (trial / "verifier").mkdir()
        (trial / "verifier" / name).write_text(reward)
    append(tmp_path / "job/result.json", [{"task": "DECOY"}])
    assert [run.success for run in runs(tmp_path / "job", recursive=True)] == [None, True, None, False]
    assert len({prepare(trace).identity for trace in read_traces([tmp_path / "job"], recursive=True)}) == 4


@pytest.mark.parametrize(("agent", "served", "held"), [("codex", 1, 0), ("support-bot", 0, 1)])
def test_only_a_coding_agents_user_is_trusted_and_a_correction_counts_once(project, server, ace, agent, served, held):
    text = (SAMPLES / "atif.json").read_text(encoding="utf-8").replace(CORRECTION, LESSON)
    ace("learn", saved(project.root, json.loads(text) | {"agent": {"name": agent}}), "--model", MODEL)
    skills = project.book.skills(), project.book.review.held()
    assert tuple(map(len, skills)) == (served, held) and [each.tasks for each in skills[0]] == [1] * served


def test_a_task_that_is_all_in_tags_is_not_lost(tmp_path):
    steps = [{"source": "user", "message": "<pr_description>Fix it</pr_description>"}]
    steps += [{"source": "agent", "message": "Fixed."}, {"source": "user", "message": "Old", "is_copied_context": True}]
    (run,) = runs(saved(tmp_path, {"schema_version": "ATIF-v1.0", "steps": steps}))
    assert speakers(run, "Fix it") == {"host"} and "Old" not in render(run)


def test_a_turn_in_progress_waits_until_it_is_abandoned(tmp_path, ace):
    path = append(tmp_path / "s.jsonl", lines_of("gemini.jsonl")[:9])
    assert "has no finished turn" in ace("learn", path, "--dry-run").err
    os.utime(path, (0, 0))
    assert len(runs(path)) == 1
