from dataclasses import replace
from typing import Any

from ace import ACEStepContext, SkipSample, TraceIdentity
from ace.traces import declared_identity, to_plain
from ace_openclaw.execute import OpenClawResult
from ace_openclaw.turns import SOURCE, Turn, turns_of


class OpenClawToTraceStep:
    """Make the standard trace of an `OpenClawResult`, a `Turn`, a session's entries or what `LoadTracesStep` read.

    A sample carries one trace, so several turns become one, named by their session. A session with no finished turn
    of the owner's is skipped.
    """

    requires = frozenset({"trace"})
    provides = frozenset({"trace"})

    def __call__(self, ctx: ACEStepContext) -> ACEStepContext:
        given = ctx.trace
        if isinstance(given, OpenClawResult):
            truth = getattr(ctx.sample, "ground_truth", None)
            return ctx.replace(trace={**_of_run(given), "skill_ids": [*ctx.injected_skill_ids], "ground_truth": truth})
        if isinstance(given, Turn):
            return ctx.replace(trace=given.to_trace(), mode="offline")
        if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
            raise TypeError(f"OpenClawToTraceStep takes an OpenClawResult or a session, not {type(given).__name__}.")
        traces: list[dict[str, Any]] = given
        if not all("ace.revision" in item for item in traces):
            if not any(item.get("type") in ("session", "message") for item in traces):
                raise TypeError("OpenClawToTraceStep was given a list that is not an OpenClaw session.")
            traces = [turn.to_trace() for turn in turns_of(given, "unknown") if turn.is_over and turn.kind == "owner"]
        if not traces:
            raise SkipSample
        return ctx.replace(trace=traces[0] if len(traces) == 1 else _joined(traces), mode="offline")


def _of_run(result: OpenClawResult) -> dict[str, object]:
    turn = result.turn or Turn(SOURCE, "", result.task)
    trace = replace(turn, kind="owner", is_trusted=True).to_trace()  # the runner sent it, whatever it looks like
    if result.turn is None:  # so it is named like any other live run
        del trace["ace.trace_identity"], trace["ace.revision"]
    failure = {} if result.success else {"error": result.error, "success": False}
    return {**trace, "question": result.task, "answer": result.output, **failure}


def _joined(traces: list[dict[str, Any]]) -> dict[str, object]:
    messages = []
    for trace in traces:
        messages += [{"role": "user", "content": trace["question"]}, *trace["messages"]]
        if trace.get("success") is False:
            messages.append({"role": "assistant", "content": f"The run failed: {trace['error']}"})
    first = declared_identity(to_plain({"ace.trace_identity": traces[0]["ace.trace_identity"]}))
    assert first is not None
    is_trusted = all("ace.users" in trace for trace in traces)
    return {
        **({"ace.users": "trusted"} if is_trusted else {}),
        "ace.trace_identity": TraceIdentity(SOURCE, first.trace_id.rpartition(":")[0]),
        "ace.revision": [trace["ace.revision"] for trace in traces],
        **{key: traces[0][key] for key in ("ace.conversation",) if key in traces[0]},
        "question": traces[0]["question"],
        "reasoning": "",
        "messages": messages,
        "answer": next((trace["answer"] for trace in reversed(traces) if trace["answer"]), ""),
        "skill_ids": [],
        **{key: traces[-1][key] for key in ("feedback", "user_feedback") if key in traces[-1]},
        "ground_truth": None,
    }
