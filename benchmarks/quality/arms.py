"""The arms that need no learning, and what every arm hands over."""

from dataclasses import dataclass, field

from ace import Skillbook

NEAREST = 3


@dataclass
class Prepared:
    """The system prompt for each held-out sample, and what it took to get them.

    They are all fixed before the first answer, so a change to ACE's code cannot reach an arm that is under way.
    """

    prompts: list[str]
    served: list[str] = field(default_factory=list)
    agent_calls: int = 0
    tokens: int = 0
    not_learned: int = 0
    code: str = ""
    held: list[str] = field(default_factory=list)
    cases: int = 0


def system_prompt(task, guidance=""):
    return f"{task.instructions}\n\n{guidance}".strip()


def no_skills(task):
    return Prepared([system_prompt(task)] * len(task.held_out))


def true_rules(task):
    return Prepared([system_prompt(task, task.rules)] * len(task.held_out))


def all_examples(task):
    return Prepared([with_examples(task, task.training)] * len(task.held_out))


def nearest_examples(task):
    """Found with ACE's own search, and shown with the nearest last."""
    book = Skillbook()
    examples = {book.add_skill("context", each.question, insight=each.question).id: each for each in task.training}
    found = [book.search(sample.question, NEAREST) for sample in task.held_out]
    return Prepared([with_examples(task, [examples[skill.id] for skill in reversed(each)]) for each in found])


def with_examples(task, samples):
    """A sample with no ground truth is shown as its request alone."""
    lines = ["Examples:"] if samples else []
    for sample in samples:
        lines.append(f"Task: {sample.question}")
        if sample.ground_truth is not None:
            lines.append(f"{task.answer_name}: {sample.ground_truth}")
    return system_prompt(task, "\n".join(lines))


FIXED_ARMS = {"none": no_skills, "examples": all_examples, "nearest": nearest_examples, "rules": true_rules}
