"""Learn from an agent's sessions, into the book that `ace openclaw` uses: python import_sessions.py MODEL [AGENT]"""

import sys

from ace import Learner
from ace_openclaw import Home

model, agent = sys.argv[1], sys.argv[2] if sys.argv[2:] else "main"
home = Home.find()

with Learner(model, skillbook=home.store, book=agent) as learner:  # spends at most $2 a day
    for turn in home.turns(agent, on_problem=print):
        if turn.kind == "owner":
            learner.record(turn.to_trace())

print(learner.skillbook.as_prompt())
print(f"Skills that wait for `ace review`: {len(learner.skillbook.review.held())}")
