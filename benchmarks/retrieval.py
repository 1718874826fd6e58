"""Recall of skill search: python benchmarks/retrieval.py FOLDER [--peer-python PATH]

FOLDER has documents.jsonl (id, title, content) and queries.jsonl (text, and `relevant`, a list of ids). Each document
becomes a skill. Recall@k is the share of a query's relevant documents in the top k, averaged over the queries.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

DEPTHS = (10, 50)
QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
EMBEDDER = """
import ace, json, sys
for line in sys.stdin:
    print(ace.SimilarityDetector().compute_embedding(json.loads(line)))
"""


def read(folder, name):
    with Path(folder, f"{name}.jsonl").open(encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def baseline(documents):
    """BM25 with Lucene's IDF, k1 = 1.5 and b = 0.75, with no stemming and no stop words."""

    def words(text):
        return re.findall("[a-z0-9]+", text.lower())

    counts = {each["id"]: Counter(words(f"{each['title']} {each['content']}")) for each in documents}
    holders = Counter(word for count in counts.values() for word in count)
    idf = {word: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for word, n in holders.items()}
    average = mean(count.total() for count in counts.values())

    def score(query, count):
        damping = 1.5 * (0.25 + 0.75 * count.total() / average)
        return sum(query[word] * idf[word] * n / (n + damping) for word, n in count.items() if word in query)

    def search(text):
        query = Counter(words(text))
        return sorted(counts, key=lambda key: -score(query, counts[key]))

    return search


def book_of(documents):
    from ace import Skillbook

    book = Skillbook()
    ids = {book.add_skill("context", each["title"], insight=each["content"]).id: each["id"] for each in documents}
    return book, ids


def ours(documents):
    book, ids = book_of(documents)
    if os.environ["ACE_EMBEDDINGS"] == "on" and not (
        (vectors := book.snapshot().index.vectors()) and vectors.catch_up()
    ):
        raise RuntimeError("The embedding model cannot be had.")
    return lambda text: [ids[skill.id] for skill in book.search(text, max(DEPTHS))]


def peers(documents):
    """Its search needs vectors. It gets those of ACE's local model, from a process in ACE's environment."""
    from ace import SimilarityDetector
    from ace.implementations.skill_rendering import retrieve_top_k

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    embedder = subprocess.Popen([os.environ["ACE_PYTHON"], "-Iuc", EMBEDDER], text=True, **pipes)

    class Detector(SimilarityDetector):
        def compute_embedding(self, text):
            print(json.dumps(text), file=embedder.stdin, flush=True)
            return json.loads(embedder.stdout.readline())

        def compute_embeddings_batch(self, texts):
            return [self.compute_embedding(text) for text in texts]

    book, ids = book_of(documents)
    detector = Detector()
    detector.ensure_embeddings(book)
    return lambda text: [ids[skill.id] for skill in retrieve_top_k(book, text, top_k=max(DEPTHS), detector=detector)]


def recalls(search, queries):
    found = [(search(query["text"]), set(query["relevant"])) for query in queries]
    return [mean(len(wanted & set(ranked[:depth])) / len(wanted) for ranked, wanted in found) for depth in DEPTHS]


def _in_process(python, folder, searcher, embeddings="off"):
    command = [python, "-I", str(Path(__file__).resolve()), str(folder), "--probe", searcher]
    environment = {**os.environ, **QUIET, "ACE_EMBEDDINGS": embeddings, "ACE_PYTHON": sys.executable}
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout)


def measure(peer_python: str | None, folder: str | None = None) -> list[dict]:
    """`folder` is `ACE_RETRIEVAL_SET` by default. The peer cannot search by words alone."""
    folder = folder or os.environ["ACE_RETRIEVAL_SET"]
    none = [None] * len(DEPTHS)
    peer = _in_process(peer_python, folder, "peers", "on") if peer_python else none
    figures = {
        "BM25 baseline": (_in_process(sys.executable, folder, "baseline"), none),
        "by words": (_in_process(sys.executable, folder, "ours"), none),
        "by words and meaning": (_in_process(sys.executable, folder, "ours", "on"), peer),
    }
    return [
        {"case": f"recall@{depth}, {case}", "unit": "share", "ace": ace[place], "peer": theirs[place]}
        for place, depth in enumerate(DEPTHS)
        for case, (ace, theirs) in figures.items()
    ]


def main() -> None:
    searchers = {searcher.__name__: searcher for searcher in (baseline, ours, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--peer-python", metavar="PATH", help="the Python of an environment with ace-framework 0.13.0")
    parser.add_argument("--probe", choices=searchers, help="print one searcher's figures, from this process")
    arguments = parser.parse_args()
    if arguments.probe:
        search = searchers[arguments.probe](read(arguments.folder, "documents"))
        print(json.dumps(recalls(search, read(arguments.folder, "queries"))))
        return
    for row in measure(arguments.peer_python, arguments.folder):
        print(f"{row['case']:36}{row['ace']:7.3f}" + ("" if row["peer"] is None else f"   peer {row['peer']:.3f}"))


if __name__ == "__main__":
    main()
