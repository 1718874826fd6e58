"""Memory, threads and open files while one `Learner` records and learns 20,000 traces. Linux only: it reads /proc."""

import os
import sys
import tempfile
import threading
from pathlib import Path

from ace import Learner
from ace.testing import ModelServer, learning_responder


def sample():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    ours = [thread for thread in threading.enumerate() if "process_request" not in thread.name]
    files = [path for path in Path("/proc/self/fd").iterdir() if path.exists()]
    return {"MB": pages * os.sysconf("SC_PAGE_SIZE") / 2**20, "threads": len(ours), "open files": len(files)}


def measure(peer_python=None, traces=20_000):
    rows = []
    with ModelServer(learning_responder, keep_requests=False) as server, tempfile.TemporaryDirectory() as folder:
        learner = Learner("stand-in", base_url=server.base_url, skillbook=Path(folder, "book.db"), daily_limit=1e6)
        for number in range(1, traces + 1):
            lesson = f"LESSON: topic{number % 500} => tool{number % 500}" if number % 10 == 0 else "Fine."
            learner.record({"question": f"Task {number}", "feedback": lesson}, prompt=learner.prompt("Task"))
            if number % 1_000 == 0:
                learner.wait()
            if number in (traces // 10, traces // 2, traces):
                case = f"after {number:,} traces"
                rows += [{"case": case, "unit": unit, "ace": value, "peer": None} for unit, value in sample().items()]
        learned = learner.skillbook.inbox.counts()["learned"]
    return [*rows, {"case": "at the end", "unit": "traces learned", "ace": learned, "peer": None}]


if __name__ == "__main__":
    for row in measure(traces=int(sys.argv[1]) if sys.argv[1:] else 20_000):
        print(row)
