"""The command line."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from ace import ACEError, InputError
from ace.steps import TailOptions

from . import short_run
from .ace_arm import PARTS
from .environment import QUIET
from .running import ARMS, TASKS, run
from .table import report
from .task import HELD_OUT, SPLITS


def main(arguments=None):
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0].startswith("-"):
        return short_run.main(arguments)
    parser = build_parser()
    options = parser.parse_args(arguments)
    os.environ.update(QUIET)
    try:
        if options.command == "run":
            check(options)
            run(options)
        else:
            print(report(options.results, options.label))
    except ACEError as error:
        parser.exit(2 if isinstance(error, InputError) else 1, f"{error}\n")


def build_parser():
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", help="run arms of one task, or go on with them").add_argument
    add("results", type=Path, help="the folder that keeps the results")
    add("--task", choices=TASKS, required=True)
    add("--data", type=Path, help="the folder with the task's public data")
    add("--split", choices=SPLITS, default="dev")
    add("--arms", nargs="+", choices=ARMS, required=True)
    add("--label", help="the name of this variant of ACE")
    add("--option", type=keyword, action="append", default=[], metavar="NAME=JSON", help="a keyword of the runner")
    add("--gepa-python", type=Path, help="the Python of an environment that has gepa")
    add("--model", default="local")
    add("--size", type=int, default=HELD_OUT, help="how many held-out samples to answer")
    add("--topics", type=int, help="use only so many intents, formulas or quirks")
    add("--seed", type=int, default=0, help="picks the samples, never the topics")
    add = commands.add_parser("table", help="print the scores so far, and what was learned").add_argument
    add("results", type=Path)
    add("--label", help="the variant of ACE to compare with; by default, each")
    return parser


def keyword(text):
    name, _, value = text.partition("=")
    return name, json.loads(value)


def check(options):
    """Everything that can be known before an hour's run begins."""
    if options.task != "tools" and not options.data:
        raise InputError(f"The {options.task} task needs --data.")
    if "rules" in options.arms and options.task != "tools":
        raise InputError("Only the tools task has a `rules` arm.")
    if {"ace", *PARTS} & set(options.arms) and not re.fullmatch(r"\w[\w.-]*", options.label or ""):
        raise InputError("The ace arm needs a --label of letters, digits, dots and hyphens.")
    for name, _ in options.option:
        if name not in (known := [*TailOptions.__annotations__, "trial", "related"]):
            raise InputError(f"--option has no {name}. It takes {', '.join(known)}.")
    if "gepa" in options.arms and not (options.gepa_python and options.gepa_python.is_file()):
        raise InputError("The gepa arm needs --gepa-python, the Python of an environment that has gepa.")
    if options.size < 1 or (options.topics is not None and options.topics < 2):
        raise InputError("--size is 1 or more, and --topics is 2 or more.")
