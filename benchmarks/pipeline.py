"""The pipeline engine beside the one in `ace-framework`: python benchmarks/pipeline.py --peer-python PATH

Every figure comes from a fresh process running this same file, and the two engines take turns.
"""

import argparse
import importlib
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 5
SAMPLES = 2_000


class NoOp:
    requires = provides = frozenset()

    def __call__(self, ctx):
        return ctx


class AsyncNoOp(NoOp):
    async def __call__(self, ctx):
        return ctx


class Boundary(NoOp):
    async_boundary = True


def microseconds_a_sample(engine, steps):
    pipeline = engine.Pipeline(steps)
    contexts = [engine.StepContext(sample=number) for number in range(SAMPLES)]
    pipeline.run(contexts[:50])
    pipeline.wait_for_background()
    start = time.perf_counter()
    results = pipeline.run(contexts)
    pipeline.wait_for_background()
    elapsed = time.perf_counter() - start
    if sum(result.output is not None for result in results) != SAMPLES:
        raise RuntimeError("Some samples did not finish.")
    return elapsed / SAMPLES * 1e6


def streamed_peak_megabytes(engine, count):
    import resource

    contexts = (engine.StepContext(sample=number) for number in range(count))
    results = engine.Pipeline([NoOp(), Boundary(), NoOp()]).stream(contexts)
    if sum(result.output is not None for result in results) != count:
        raise RuntimeError("Some samples did not finish.")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def three_way_branch(engine):
    return [engine.Branch(*(engine.Pipeline([NoOp()]) for _ in range(3)))]


IMPORT = "import"
TIMED = {
    "no-op sync step, in a pipeline of 10": lambda e: microseconds_a_sample(e, [NoOp() for _ in range(10)]) / 10,
    "no-op sync step, alone": lambda e: microseconds_a_sample(e, [NoOp()]),
    "no-op async step, alone": lambda e: microseconds_a_sample(e, [AsyncNoOp()]),
    "three-way Branch": lambda e: microseconds_a_sample(e, three_way_branch(e)),
    "no-op background step": lambda e: microseconds_a_sample(e, [Boundary()]),
}
STREAMED = {
    "peak memory, 10,000 streamed samples": lambda e: streamed_peak_megabytes(e, 10_000),
    "peak memory, 1,000,000 streamed samples": lambda e: streamed_peak_megabytes(e, 1_000_000),
}


def probe(module: str, case: str) -> float:
    start = time.perf_counter()
    engine = importlib.import_module(module)
    return (time.perf_counter() - start) * 1e3 if case == IMPORT else (TIMED | STREAMED)[case](engine)


def _in_process(python: str, module: str, case: str) -> float:
    # -I keeps this folder off the path: the peer's module has the same name as this file.
    command = [python, "-I", str(Path(__file__).resolve()), "--probe", module, case]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def measure(peer_python: str) -> list[dict]:
    """One row a case. A time is the best of `ROUNDS`; the peer has no figure for streaming, which it lacks."""
    rows = []
    for case in (*TIMED, IMPORT):
        rounds = [
            (_in_process(sys.executable, "ace_pipeline", case), _in_process(peer_python, "pipeline", case))
            for _ in range(ROUNDS)
        ]
        ace, peer = map(min, zip(*rounds, strict=True))
        rows.append({"case": case, "unit": "ms" if case == IMPORT else "µs", "ace": ace, "peer": peer})
    for case in STREAMED:
        rows.append(
            {"case": case, "unit": "MB", "ace": _in_process(sys.executable, "ace_pipeline", case), "peer": None}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--peer-python", metavar="PATH", help="the Python of an environment with ace-framework 0.13.0")
    task.add_argument("--probe", nargs=2, metavar=("MODULE", "CASE"), help="print one figure, from this process")
    arguments = parser.parse_args()
    if arguments.probe:
        print(probe(*arguments.probe))
        return
    print(f"{'case':42}{'unit':>5}{'ace':>10}{'peer':>10}{'ace/peer':>10}")
    for row in measure(arguments.peer_python):
        beside = "" if row["peer"] is None else f"{row['peer']:10.1f}{row['ace'] / row['peer']:10.2f}"
        print(f"{row['case']:42}{row['unit']:>5}{row['ace']:10.1f}{beside}")


if __name__ == "__main__":
    main()
