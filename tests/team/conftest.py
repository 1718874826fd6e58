import os
import subprocess
from contextlib import chdir

import pytest

from ace import Skillbook, sync


class Clone:
    """One developer's checkout, with the commands run in it."""

    def __init__(self, path, ace):
        self.path, self._ace = path, ace
        self.folder, self.store = path / "ace-skills", path / ".ace/skillbook.db"

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def ace(self, *arguments, status=0):
        with chdir(self.path):
            return self._ace(*arguments, status=status)

    @property
    def book(self):
        return Skillbook.open(self.store)

    def add(self, issue, insight="Do it"):
        return self.book.add_skill("context", issue, insight=insight)

    def find(self, issue):
        return next(skill for skill in self.book.skills(True) if skill.issue == issue)

    def edit(self, issue, insight):
        self.book.update_skill(self.find(issue).id, insight=insight)

    def file(self, issue):
        return self.folder / f"{self.find(issue).uid}.md"

    def served(self):
        return {skill.issue: skill.insight for skill in self.book.for_agents().skills() if skill.section == "context"}

    def held(self):
        return [(skill.issue, skill.insight) for skill in self.book.review.held()]

    def sync(self, *options):
        """Each sync is also checked to leave nothing for the next."""
        done = self.ace("sync", "--json", *options).json
        book = Skillbook.open(self.store, options[1] if "--book" in options else "default")
        again = sync(book, done["folder"])
        assert (book.version, again.written, again.deleted) == (done["version"], [], [])
        return done

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Skills")

    def share(self):
        sync(self.book, self.folder)
        self.commit()
        self.git("pull", "--no-rebase", "--no-edit")
        self.git("push")
        sync(self.book, self.folder)


@pytest.fixture
def clone(tmp_path, ace, isolated):
    who = {f"GIT_{role}_{part}": "dev@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    os.environ.update(who, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    top = Clone(tmp_path, ace)
    top.git("init", "-b", "main", "seed")
    Clone(tmp_path / "seed", ace).commit()
    top.git("clone", "--bare", "seed", "origin.git")

    def clone(name):
        top.git("clone", "origin.git", name)
        return Clone(tmp_path / name, ace)

    return clone


@pytest.fixture
def team(clone):
    """Two clones that share two skills."""
    one, two = clone("one"), clone("two")
    one.add("Tests", "Use make check")
    one.add("Installing", "Use pnpm")
    one.share()
    two.share()
    return one, two
