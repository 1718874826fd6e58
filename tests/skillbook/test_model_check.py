"""The store against a simple model of it."""

import itertools

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from ace import InsightSource, Skillbook

texts = st.sampled_from(["alpha", "beta", "gamma", "δέλτα"])
picks = st.integers(0, 50)


class Book(RuleBasedStateMachine):
    def __init__(self, book=None):
        super().__init__()
        self.book = book or Skillbook()
        self.reader = Skillbook(self.book.database, self.book.name)
        self.state, self.votes, self.versions, self.issued = {}, {}, {0: {}}, 0

    def pick(self, number):
        return list(self.state)[number % len(self.state)]

    @rule(text=texts)
    def add(self, text):
        self.issued += 1
        assert self.book.add_skill("context", "issue", insight=text).id == f"context-{self.issued:05d}"
        self.state[f"context-{self.issued:05d}"] = (text, True)

    @precondition(lambda self: self.state)
    @rule(number=picks, text=texts)
    def edit(self, number, text):
        key = self.pick(number)
        self.book.update_skill(key, insight=text)
        self.state[key] = (text, self.state[key][1])

    @precondition(lambda self: self.state)
    @rule(number=picks)
    def remove(self, number):
        key = self.pick(number)
        self.book.remove_skill(key)
        self.state[key] = (self.state[key][0], False)

    @precondition(lambda self: self.state)
    @rule(number=picks, run=st.sampled_from("ab"), delta=st.sampled_from([1, 0, -1]))
    def tag(self, number, run, delta):
        self.book.tag_skill(self.pick(number), delta, insight_source=InsightSource(run, "t", run))
        self.votes[self.pick(number), run] = delta

    @precondition(lambda self: self.state)
    @rule(number=picks)
    def forget(self, number):
        key = self.pick(number)
        self.book.forget_skill(key)
        del self.state[key]

    @rule(number=picks)
    def rollback(self, number):
        version = number % (self.book.version + 1)
        self.book.rollback(version)
        self.state = {key: self.versions[version].get(key, (text, False)) for key, (text, _) in self.state.items()}

    @invariant()
    def agrees(self):
        self.versions.setdefault(self.book.version, dict(self.state))
        skills = self.reader.skills(True)
        assert {skill.id: (skill.insight, skill.active) for skill in skills} == self.state
        for skill in skills:
            votes = [delta for (key, _), delta in self.votes.items() if key == skill.id]
            assert [skill.helpful_count, skill.neutral_count, skill.harmful_count] == [*map(votes.count, (1, 0, -1))]
        active = [key for key, (_, on) in self.state.items() if on]
        assert list(self.reader.as_prompt().skill_ids) == active
        assert {skill.id for skill in self.reader.search("beta", 99)} == {k for k in active if "beta" in self.state[k]}
        assert [change.skill.id for change in self.reader.diff(0)] == active


TestBook = Book.TestCase
TestBook.settings = settings(max_examples=25, stateful_step_count=25, deadline=None, derandomize=True, database=None)


def test_a_durable_store_agrees_too(open_book):
    names = map(str, itertools.count())
    fewer = settings(TestBook.settings, max_examples=6)
    run_state_machine_as_test(lambda: Book(open_book(next(names))), settings=fewer)
