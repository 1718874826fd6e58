"""One task's arms, each prepared once and then answered sample by sample."""

import shutil
import sys
from dataclasses import asdict
from functools import partial
from random import Random

from ace import InputError
from ace.providers import Settings, resolve_model

from .ace_arm import PARTS, code_digest, learn_with_ace, one_part
from .agent import TaskAgent
from .arms import FIXED_ARMS
from .banking import Banking
from .formula import Formula
from .gepa_arm import PASSES, learn_with_gepa
from .results import claim, digest, kept, prepared_arms
from .table import most_ace_calls
from .tools import Tools

TASKS = {"banking77": Banking, "formula": Formula, "tools": Tools}
ARMS = [*FIXED_ARMS, "ace", *PARTS, "gepa"]  # gepa is last, since its budget depends on ACE's calls


def run(options):
    task = load_task(options)
    model = resolve_model(options.model, base_url=Settings.resolve(needs_model=False).base_url)
    agent = TaskAgent(model, task)
    size = f"-{options.topics}-topics" if options.topics else ""
    folder = options.results / f"{options.task}-{options.split}{size}-seed-{options.seed}"
    contents = digest(task.instructions, task.rules, task.training, task.held_out)
    claim(folder, {"model": options.model, "task": contents, "set of topics": task.topics})
    for arm in sorted(set(options.arms), key=ARMS.index):
        place = folder / (f"{arm}-{options.label}" if arm in ("ace", *PARTS) else arm)
        prepared = kept(place / "prepared.json", partial(prepare, arm, agent, place, options))
        if arm == "ace":
            check_label(place, prepared, options)
        samples = task.held_out[: options.size]
        for number, sample in enumerate(samples):
            kept(place / "answers" / f"{number:03}.json", partial(answer, agent, prepared["prompts"][number], sample))
            print(f"{folder.name}, {place.name}: {number + 1} of {len(samples)}", file=sys.stderr, flush=True)


def load_task(options):
    try:
        return TASKS[options.task](options.data, options.split, Random(options.seed), options.topics)
    except (OSError, KeyError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{options.data} does not hold the {options.task} data ({error}). Check --data.") from error


def prepare(arm, agent, place, options):
    if (place / "answers").exists():  # they were given with other prompts
        shutil.rmtree(place / "answers")
    if arm == "ace":
        keywords = dict(options.option)
        return asdict(learn_with_ace(agent, options.model, place, keywords)) | {"options": keywords}
    if arm in PARTS:
        if (learned := prepared_arms(place.parent).get(f"ace-{options.label}")) is None:
            raise InputError(f"The {arm} arm serves a part of what an ace arm learned. Run that with this --label.")
        return asdict(one_part(arm, learned["prompts"]))
    if arm == "gepa":
        calls = max(PASSES * len(agent.task.training), most_ace_calls(prepared_arms(place.parent)))
        return asdict(learn_with_gepa(agent, options.gepa_python, place, calls, options.seed))
    return asdict(FIXED_ARMS[arm](agent.task))


def check_label(place, prepared, options):
    if prepared["options"] != dict(options.option):
        raise InputError(f"{place} was learned with other options. It is unchanged. Give another --label.")
    if prepared["code"] != code_digest():
        print(f"{place} keeps what earlier code learned. For today's code, give another --label.", file=sys.stderr)


def answer(agent, system, sample):
    return {"question": sample.question, "ground_truth": sample.ground_truth, **agent.run(system, sample)}
