import json
import random
from contextlib import suppress
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from ace.errors import ACEError
from ace.text import count_tokens
from ace.traces import ReadProblem, parse, prepare, read_traces, render
from tests.telemetry.kit import read, rows_of, sample, saved, shown, text_of
from tests.traces.test_fuzzing import damaged

TASKS = {
    "A": "Please refund order 1001.",
    "B": "No, that is wrong. After 30 days you must offer store credit.",
    "C": "Where is order 2002?",
    "D": "Cancel order 9999.",
}
PHOENIX_SCORES = "phoenix/span_annotations.rest.json"
# The runs in each export, and whether it has their scores and the comments on them.
EXPORTS = {
    ("otel-genai/pydantic-ai.otlp.jsonl", "otel-genai/evaluations.otlp-logs.jsonl"): ("ABCD", "comments"),
    ("otel-genai/console-exporter.txt",): ("ABCD", None),
    ("otel-genai/pydantic-ai-v6.otlp.jsonl",): ("A", None),
    ("logfire",): ("ABCD", "comments"),
    ("openinference/openai-agents.otlp.jsonl",): ("ABCD", None),
    ("openinference/langgraph.otlp.jsonl",): ("ABC", None),
    (PHOENIX_SCORES, "phoenix/spans.rest.json"): ("ABCD", "comments"),
    ("phoenix/spans.otlpv1.json", PHOENIX_SCORES): ("ABCD", "comments"),
    ("phoenix/spans.dataframe.jsonl", PHOENIX_SCORES): ("ABCD", "comments"),
    ("phoenix",): ("ABCD", "comments"),
    ("openllmetry/langgraph.otlp.jsonl",): ("AC", None),
    ("openllmetry/legacy-openai.protojson.json",): ("ABC", None),
    ("langsmith/feedback.jsonl", "langsmith/runs.jsonl"): ("ABCD", "comments"),
    ("langsmith/root-runs.jsonl",): ("ABCD", "scores"),
    ("langsmith/cli-trace-export.jsonl",): ("A", "scores"),
    ("langsmith",): ("ABCD", "comments"),
    ("langfuse/sdk.otlp.jsonl", "langfuse/sdk-scores.json"): ("ABCD", "comments"),
    ("langfuse/observations-v2.api.json", "langfuse/scores-v3.api.json"): ("ABCD", "comments"),
    ("langfuse/blob",): ("ABCD", "comments"),
    ("langfuse/ui-trace-download.json",): ("A", "comments"),
    ("openai-agents/chat-completions.spans.jsonl",): ("ABCD", None),
    ("openai-agents/ingest-bodies.jsonl",): ("ABCD", None),
    ("mlflow/traces.jsonl",): ("ABCD", "comments"),
    ("mlflow/search_traces.records.jsonl",): ("ABCD", "comments"),
}
LINES = sorted({name for names in EXPORTS for name in names if name.endswith(".jsonl")})


@pytest.mark.parametrize("names", EXPORTS, ids=" ".join)
def test_an_export_is_read_as_its_runs(names):
    letters, judged = EXPORTS[names]
    traces = read(*map(sample, names))
    assert [trace.task for trace in traces] == [TASKS[letter] for letter in letters]
    assert len({trace.identity.uid for trace in traces}) == len(letters)
    runs = {letter: parse(trace.body) for letter, trace in zip(letters, traces, strict=True)}
    texts = {letter: render(run) for letter, run in runs.items()}
    assert "▸ result refund_order (ERROR)" in texts["A"] and runs["A"].answer == "Your refund is on its way."
    assert texts["A"].count("▸ call ") == texts["A"].count("▸ result ") == 2 and texts["A"].count("(ERROR)") == 1
    assert (runs["A"].success, runs["A"].feedback) == (None, None)
    assert ("user_feedback = 0" in texts["A"]) == bool(judged)
    assert ("▸ end user's comment: It said I was refunded" in texts["A"]) == (judged == "comments")
    if "B" in runs:
        assert "previous turn, result refund_order (ERROR)" in texts["B"] and texts["B"].count("▸ call ") == 1
        assert runs["A"].conversation == runs["B"].conversation == (None if "legacy" in names[0] else "chat-1001")
    if "C" in runs:
        assert "1001" not in texts["C"] and ("user_feedback = 1" in texts["C"]) == bool(judged)
    if "D" in runs:
        assert runs["D"].success is False and "timed out" in runs["D"].error and "Traceback" not in texts["D"]
    reference = sum(map(count_tokens, shown(sample("reference/chat-messages.json"))))
    assert sum(map(count_tokens, texts.values())) <= 1.5 * reference


@pytest.mark.parametrize(
    "names",
    [
        ("otel-genai/evaluations.otlp-logs.jsonl", "otel-genai/pydantic-ai.otlp.jsonl"),
        ("langsmith/feedback.jsonl", "langsmith/runs.jsonl"),
        ("openai-agents/chat-completions.spans.jsonl",),
    ],
)
def test_rows_come_in_any_order_and_any_file_and_more_than_once(names):
    rows = [row for name in names for row in rows_of(name)] * 2
    random.Random(1).shuffle(rows)
    files = [saved(rows[part::3], f"{part}.jsonl") for part in range(3)]
    assert read(*files) == read(*map(sample, names))


def test_a_run_has_its_sources_id_however_an_export_spells_it():
    def ids(name):
        return [(trace.identity.trace_id, trace.identity.uid) for trace in read(sample(name))]

    assert ids("otel-genai/console-exporter.txt") == ids("otel-genai/pydantic-ai.otlp.jsonl")
    assert ids("mlflow/traces.jsonl")[0][0] == rows_of("mlflow/traces.jsonl")[0]["info"]["trace_id"]
    assert {each for each, _ in ids("langsmith/runs.jsonl")} == {
        row["id"] for row in rows_of("langsmith/root-runs.jsonl")
    }


def test_an_expectation_is_a_ground_truth_and_an_end_users_correction_is_not():
    assert parse(read(sample("mlflow/traces.jsonl"))[0].body).ground_truth == "Offer store credit."
    run = parse(read(sample("langsmith"))[0].body)
    assert run.ground_truth is None and "Right answer: Offer store credit." in render(run)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("otel-genai/no-content.otlp.jsonl", "include_content"), ("openai-agents/responses.spans.jsonl", "Responses API")],
)
def test_an_export_with_no_text_costs_nothing_and_names_the_setting(ace, server, name, setting):
    assert setting in " ".join(ace("learn", sample(name), "--model", "gpt-6-luna", status=2).err.split())
    assert server.request_count == 0


@pytest.mark.parametrize("name", ["langsmith/runs.jsonl", "langfuse/blob/observations_v2/2027-01-02T11-00-00.jsonl"])
def test_parquet_is_read_as_the_same_rows(name):
    rows = [
        {key: json.dumps(each) if isinstance(each, dict | list) else each for key, each in row.items()}
        for row in rows_of(name)
    ]
    table = pyarrow.Table.from_struct_array(pyarrow.array(rows))
    starts = [text.replace(" ", "T").removesuffix("Z") + "123" for text in table["start_time"].to_pylist()]
    place = table.column_names.index("start_time")
    table = table.set_column(place, "start_time", pyarrow.array(starts).cast(pyarrow.timestamp("ns")))
    pyarrow.parquet.write_table(table, "runs.parquet")
    assert shown("runs.parquet") == shown(sample(name))


def test_parquet_without_the_extra_is_one_message(ace, monkeypatch):
    for name in ("a", "b"):
        Path(f"{name}.parquet").write_bytes(b"PAR1 and no more")
    assert "damaged" in ace("learn", "a.parquet", status=2).err
    monkeypatch.setattr("ace.traces.files.parquet.find_spec", lambda name: None)
    assert ace("learn", ".", status=2).err.count("ace-engine-core[parquet]") == 1


def test_a_file_as_windows_saves_it_or_as_one_array():
    name = "langsmith/runs.jsonl"
    Path("a.jsonl").write_bytes(text_of(name).replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    Path("b.json").write_text(json.dumps({"runs": rows_of(name)}, indent=1), encoding="utf-16")
    assert read("a.jsonl") == read("b.json") == read(sample(name))


@pytest.mark.parametrize("name", LINES)
def test_damaged_exports_give_runs_or_problems(name):
    dice, rows = random.Random(name), rows_of(name)[:6]
    for _ in range(25):
        Path("log.jsonl").write_bytes(damaged(rows, dice))
        with suppress(ACEError):
            for item in read_traces(["log.jsonl"]):
                assert isinstance(item, ReadProblem) or render(prepare(item).body)
