"""Large books and large files beside `ace-framework`: python benchmarks/large_books.py --peer-python PATH [--full]

Each book is measured in a fresh process running this same file. Books hold the skills of domain.py, one
in fifty a near copy. To compare like with like and call no hosted model, both sides get the same ready 384-number
vectors for search and for finding duplicates; the peer's default model has 1,536. The rows for `as_prompt` use the
real local model. `--full` adds the peer's duplicates at 1,000 skills, and files of 20 and 200 MB for 2 and 20.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import tracemalloc
import zlib
from functools import cache, partial
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parent))  # last, as the peer has a module with the name of pipeline.py

from domain import make_rules

SIZES = (100, 1_000, 10_000)
QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
chance = random.Random(0)


def skill_texts(size):
    texts = make_rules(size, chance)
    for number in range(49, size, 50):
        texts[number] = (texts[number - 1][0], f"{texts[number - 1][1]} Always.")
    return texts


def requests(amount):
    return [f"Request {chance.randrange(10**5)}: {when}. What now?" for when, _ in make_rules(amount, chance)]


@cache
def word_vector(word):
    import numpy as np

    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(384, np.float32)


def vector(text):
    """The sum of a random vector for each word, so that near copies are near."""
    total = sum(map(word_vector, sorted(set(text.split()))))
    return total / (total @ total) ** 0.5


def milliseconds(action, inputs=(None,), clock=time.perf_counter):
    """The median time of `action` on each input."""
    times = []
    for each in inputs:
        start = clock()
        action(each)
        times.append((clock() - start) * 1e3)
    return median(times)


def checked(pairs, size):
    if len(pairs) < size // 50:
        raise RuntimeError("Some of the near copies were not found.")


def add_skill(book, rule):
    book.add_skill("context", rule[0], insight=rule[1])


class ReadyVectors:
    name = "ready"

    def load(self, *, download):
        return True

    def embed(self, texts):
        import numpy as np

        return np.array([vector(text) for text in texts])


def our_book(size):
    from ace import Skillbook, UpdateBatch, UpdateOperation

    book = Skillbook.open("book.db")
    book.apply_update(UpdateBatch("", [UpdateOperation("ADD", "context", a, [], b) for a, b in skill_texts(size)]))
    return book


def our_figures(size):
    from unittest.mock import patch

    from ace import DeduplicationConfig, SimilarityDetector

    book, embedder = our_book(size), ReadyVectors()
    detector = SimilarityDetector(DeduplicationConfig(similarity_threshold=0.85), embedder=embedder)
    detector.ensure_embeddings(book)
    with patch("ace.skillbook.index.default_embedder", lambda: embedder):
        figures = {"prompt": len(book.as_prompt(*requests(1)))}
        figures["search"] = milliseconds(book.search, requests(50), time.process_time)
    figures["finding duplicates"] = milliseconds(lambda _: checked(detector.detect_similar_pairs(book), size))
    tracemalloc.start()
    detector.detect_similar_pairs(book)
    figures["peak memory of finding duplicates"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    figures["one commit"] = milliseconds(partial(add_skill, book), skill_texts(30))
    return figures


def add_most_cases(book):
    from ace.identity import InsightSource
    from ace.skillbook.cases import MAX_CASES, Case, case_id
    from ace.skillbook.draft import Draft

    solved = zip(requests(MAX_CASES), skill_texts(MAX_CASES), strict=True)
    source = InsightSource("live:1", "live", "1")
    Draft(book).commit(cases=[Case(case_id(task, ""), task, answer, "", source) for task, (_, answer) in solved])


def warm_prompt(book, *, has_cases):
    """Each task is new, so each is embedded."""
    snapshot = book.snapshot()
    if not all((vectors := index.vectors()) and vectors.catch_up() for index in (snapshot.index, snapshot.case_index)):
        raise RuntimeError("The embedding model cannot be had.")
    if bool(book.as_prompt(*requests(1)).cases) != has_cases:
        raise RuntimeError("The prompt's cases are not those of the book.")
    return milliseconds(book.as_prompt, requests(100), time.thread_time)


def our_injection(size):
    book = our_book(size)
    figures = {"as_prompt, warm": warm_prompt(book, has_cases=False)}
    add_most_cases(book)
    return figures | {f"as_prompt, warm, with {len(book.cases()):,} cases": warm_prompt(book, has_cases=True)}


def peer_figures(size, pairs_up_to):
    from ace import SimilarityDetector, Skillbook
    from ace.implementations.skill_rendering import retrieve_top_k

    class Detector(SimilarityDetector):
        def compute_embedding(self, text):
            return vector(text).tolist()

        def compute_embeddings_batch(self, texts):
            return [self.compute_embedding(text) for text in texts]

    book, detector = Skillbook(), Detector()
    for rule in skill_texts(size):
        add_skill(book, rule)

    def commit(rule):
        add_skill(book, rule)
        book.save_to_file("book.json")

    figures = {"prompt": len(book.as_prompt())}
    figures["one commit"] = milliseconds(commit, skill_texts(3))  # before it has vectors to write
    detector.ensure_embeddings(book)
    figures["search"] = milliseconds(partial(retrieve_top_k, book, detector=detector), requests(3), time.process_time)
    if size <= pairs_up_to:
        figures["finding duplicates"] = milliseconds(lambda _: checked(detector.detect_similar_pairs(book), size))
    return figures


def our_intake(megabytes):
    """What `ace learn` does before its first request, on traces of 100 kB."""
    import resource
    from unittest.mock import patch

    from ace import Skillbook, read_traces
    from ace.cli.learn_job import LearnJob
    from ace.traces import warm_up

    sentences = [f"{when}: {do}" for when, do in skill_texts(10_000)]
    with Path("traces.jsonl").open("w") as file:
        for _ in range(10 * megabytes):
            texts = (" ".join(chance.sample(sentences, 14)) for _ in range(50))
            messages = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
            file.write(json.dumps({"messages": messages}) + "\n")
    warm_up()
    with patch.object(LearnJob, "_learn", lambda *_: None):
        LearnJob(model="local", dry_run=True).run([{"question": "Load the libraries."}])
        elapsed = milliseconds(lambda _: LearnJob("book.db", model="local", max_cost=0).run(read_traces([file.name])))
    if Skillbook.open("book.db").inbox.counts()["waiting"] != 10 * megabytes:
        raise RuntimeError("Some traces were not stored.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return {"reading, redacting and storing": elapsed, "peak memory of storing": peak}


PROBES = {probe.__name__: probe for probe in (our_figures, our_injection, our_intake, peer_figures)}


def _in_process(python, probe, *numbers):
    command = [python, "-I", str(Path(__file__).resolve()), "--probe", probe.__name__, *map(str, numbers)]
    environment = {**os.environ, **QUIET, "ACE_EMBEDDINGS": "on"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, stdout=subprocess.PIPE, cwd=folder, env=environment, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _unit(case):
    if case.startswith(("as_prompt", "search")):
        return "CPU ms"
    return "characters" if case == "prompt" else "MB" if "memory" in case else "ms"


def _rows(where, ours, peers):
    return [{"case": f"{c}, {where}", "unit": _unit(c), "ace": ours[c], "peer": peers.get(c)} for c in ours]


def measure(peer_python: str, full: bool = False) -> list[dict]:
    """One row a case and size. Times of short actions are medians."""
    rows = []
    for size in SIZES:
        ours = _in_process(sys.executable, our_figures, size)
        if size <= 1_000 or full:  # 10,000 real vectors take a minute or two to compute
            ours |= _in_process(sys.executable, our_injection, size)
        rows += _rows(f"{size:,} skills", ours, _in_process(peer_python, peer_figures, size, 1_000 if full else 100))
    for megabytes in (20, 200) if full else (2, 20):
        rows += _rows(f"{megabytes} MB of traces", _in_process(sys.executable, our_intake, megabytes), {})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--peer-python", metavar="PATH", help="the Python of an environment with ace-framework 0.13.0")
    task.add_argument("--probe", nargs="+", metavar="ARGUMENT", help="print one probe's figures, from this process")
    parser.add_argument("--full", action="store_true", help="also the cases that take minutes")
    arguments = parser.parse_args()
    if arguments.probe:
        print(json.dumps(PROBES[arguments.probe[0]](*map(int, arguments.probe[1:]))))
        return
    print(f"{'case':52}{'unit':>11}{'ace':>12}{'peer':>12}{'peer/ace':>10}")
    for row in measure(arguments.peer_python, arguments.full):
        beside = "" if row["peer"] is None else f"{row['peer']:12.1f}{row['peer'] / row['ace']:10.1f}"
        print(f"{row['case']:52}{row['unit']:>11}{row['ace']:12.1f}{beside}")


if __name__ == "__main__":
    main()
