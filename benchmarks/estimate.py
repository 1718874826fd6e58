"""What `ace eval --runs` estimates, beside the true gain, on the quality benchmark's task of tools with quirks.

    python benchmarks/estimate.py FOLDER --size 20

The book holds the tools' true rules. The logs are the agent's runs with no skills, and the truth is its runs with them,
on the same requests. Each request's result is kept in FOLDER, so the same command goes on after an interruption.
"""

import argparse
import os
import re
from functools import partial
from pathlib import Path
from random import Random

from quality.ace_arm import as_messages
from quality.agent import TaskAgent
from quality.arms import system_prompt
from quality.environment import QUIET
from quality.results import kept
from quality.tools import Tools

from ace import Skillbook
from ace.evaluation import evaluate_runs
from ace.evaluation.intervals import paired_difference
from ace.providers import Settings, resolve_model

CALL = re.compile(r'call (\w+): \{"argument":"(.*?)"\}')


def compare(agent, book, model, sample):
    task = agent.task
    logged = agent.run(system_prompt(task), sample, is_training=True)
    helped = agent.run(system_prompt(task, book.as_prompt(sample.question)), sample)
    messages = as_messages(task.instructions, sample.question, logged["calls"])
    result = evaluate_runs([{"messages": messages, "success": logged["is_right"]}], model, skillbook=book)
    replies = [side.attempts[0].answer for side in (result.baseline, result.candidate)]
    true = [logged["is_right"], helped["is_right"]]
    return {
        "true": true,
        "estimated": result.pairs.get(0),
        "calls": [logged["calls"], helped["calls"]],
        "replies": replies,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--split", choices=("dev", "report"), default="dev")
    parser.add_argument("--model", default="local")
    options = parser.parse_args()
    os.environ.update(QUIET, ACE_EMBEDDINGS="off")
    task, book = Tools(None, options.split, Random(0)), Skillbook()
    for name, rule in zip(task.topics, task.rules.splitlines(), strict=True):
        book.add_skill("context", f"Calling {name}", insight=rule.removeprefix("- "))
    agent = TaskAgent(resolve_model(options.model, base_url=Settings.resolve(needs_model=False).base_url), task)
    rows = [
        kept(options.folder / f"{number:03}.json", partial(compare, agent, book, options.model, sample))
        for number, sample in enumerate(task.held_out[: options.size])
    ]
    for row, sample in zip(rows, task.held_out, strict=False):
        made = [CALL.findall(reply) for reply in row["replies"]]
        wanted = sample.metadata["calls"].items()
        row["estimated, with code as the judge"] = [bool(calls) and set(calls) <= wanted for calls in made]
    for kind in ("true", "estimated", "estimated, with code as the judge"):
        before, after = zip(*(row[kind] for row in rows if row["estimated"]), strict=True)
        gain = paired_difference(before, after).as_points()
        print(f"{kind}: {sum(before):.0f} to {sum(after):.0f} of {len(after)}, {gain}")


if __name__ == "__main__":
    main()
