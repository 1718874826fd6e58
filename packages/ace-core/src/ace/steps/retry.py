"""`Retry`: a failed sample, run again with other skills to see whether they mend it."""

import logging

from ace.errors import LearningPausedError, StoreError
from ace.protocols import ACEStepContext
from ace.related import Run
from ace.skillbook.views import SkillSet, on_trial
from ace.traces import Redactor, prepare, redact
from ace_pipeline import PipelineCancelled

TRIAL_STEPS = "ace.trial_steps"
"""In a context's metadata: the steps that answer and judge its sample, if they may be run again."""


class Retry:
    """One sample that has `TRIAL_STEPS`. `solved` is the run that passed, once one has."""

    def __init__(self, ctx: ACEStepContext, redactor: Redactor | None) -> None:
        self._ctx, self._redactor = ctx, redactor
        self.solved: Run | None = None

    def __call__(self, skills: SkillSet) -> Run:
        """The new run, which is not recorded. It has no outcome if the agent raised, which says nothing of a skill."""
        ctx, token = self._ctx, on_trial.set(skills)
        try:
            for step in ctx.metadata[TRIAL_STEPS]:
                ctx = step(ctx)
        except (LearningPausedError, StoreError, PipelineCancelled):
            raise
        except Exception as error:  # noqa: BLE001 - the user's agent or scorer
            logging.getLogger("ace").warning("A new skill could not be tried on its sample. %s", redact(str(error)))
            return Run({})
        finally:
            on_trial.reset(token)
        run = Run(prepare(ctx.trace, redactor=self._redactor).body)
        if run.trace.success:
            self.solved = run
        return run
