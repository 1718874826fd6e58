"""One measured job, run by either side's Python: both packages offer these names. Prints one line of JSON."""

import json
import resource
import sys
import time
from pathlib import Path

job = json.loads(Path(sys.argv[1]).read_text())

from ace import (  # noqa: E402
    ACE,
    ACEStepContext,
    Agent,
    Reflector,
    Sample,
    SimpleEnvironment,
    Skillbook,
    SkillbookView,
    SkillManager,
    TraceAnalyser,
)

model = job["model"]
roles = {"reflector": Reflector(model), "skill_manager": SkillManager(model)}
# Each side loads its libraries before the clock starts; start-up is a case of its own.
TraceAnalyser.from_roles(**roles).run([{"question": "WARM-UP", "answer": "", "feedback": ""}])
book = Skillbook.from_dict(job["book"])
if "samples" in job:
    runner = ACE.from_roles(agent=Agent(model), environment=SimpleEnvironment(), skillbook=book, **roles)
    view = SkillbookView(book)
    contexts = [ACEStepContext(sample=Sample(**sample), skillbook=view) for sample in job["samples"]]
    started = time.perf_counter()
    results = runner.pipeline.run(contexts, workers=job["workers"])  # the peer's runners take no `workers`
    runner.wait_for_background()
else:
    runner = TraceAnalyser.from_roles(skillbook=book, **roles)
    started = time.perf_counter()
    results = runner.run(job["traces"])
outcome = {
    "seconds": time.perf_counter() - started,
    "failed": sum(result.error is not None for result in results),
    "skills": [(skill.issue, skill.insight) for skill in book.skills()],
    "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
}
print(json.dumps(outcome))
