from .comparison import Comparison as Comparison, evaluate as evaluate, evaluate_async as evaluate_async
from .datasets import read_samples as read_samples
from .evidence import Lift as Lift, Outcomes as Outcomes, lift as lift, skill_outcomes as skill_outcomes
from .failures import FailureKind as FailureKind, Failures as Failures, recurring_failures as recurring_failures
from .intervals import Estimate as Estimate
from .judge import ModelJudge as ModelJudge
from .replay import evaluate_runs as evaluate_runs
from .report import write_report as write_report
from .scoring import ExactMatch as ExactMatch, NumericMatch as NumericMatch
from .training import Epoch as Epoch, Training as Training, train as train, train_async as train_async
from .trials import Attempt as Attempt, Side as Side
