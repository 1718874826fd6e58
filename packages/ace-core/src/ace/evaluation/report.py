"""One HTML file about a book. Its text travels as JSON and reaches the page only as text nodes."""

import base64
import hashlib
import json
import os
from collections import defaultdict
from dataclasses import asdict
from importlib.resources import files
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

from sqlalchemy import select

from ace.errors import InputError
from ace.evaluation.evidence import Outcomes, lift, skill_outcomes
from ace.evaluation.trials import SCORE_NOTES
from ace.files import write_atomically
from ace.skillbook import Skill, Skillbook
from ace.skillbook.commit import SELECT_SKILLS, skill_from
from ace.skillbook.skill import CASE
from ace.store import now
from ace.store.tables import changes, skills, versions
from ace.text import printable
from ace.traces.redaction.personal import without_contacts

_RUNS_A_SKILL = 20
_FAILURES = 1_000


def write_report(book: Skillbook, path: str | os.PathLike[str] = "ace-report.html", *, note: str = "") -> Path:
    """Only its owner can read the file, as it quotes traces. `note` is shown at the top."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name ends in .html, and {path} does not. Nothing was written.")
    script, style = _asset("plots.js") + _asset("report.js"), _asset("report.css")
    data = json.dumps(_content(book) | {"note": note}, separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; base-uri 'none'; script-src {_hash(script)}; style-src {_hash(style)}"
    page = Template(_asset("report.html")).substitute(policy=policy, style=style, script=script, data=data)
    write_atomically(target, page, private=True)
    return target


def _asset(name: str) -> str:
    return files("ace.evaluation").joinpath("page", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _content(book: Skillbook) -> dict[str, Any]:
    outcomes, measured = skill_outcomes(book), lift(book)
    return {
        "book": book.name,
        "at": now(),
        "traces": book.inbox.counts(),
        "lift": measured and {**asdict(measured), "text": str(measured)},
        "skills": [_skill(skill, outcomes[skill.id]) for skill in book.skills(include_invalid=True)],
        "versions": _versions(book),
        "scores": list(book.notes.starting_with(SCORE_NOTES).values()),
        "spend": [{"day": day, **asdict(spend)} for day, spend in book.ledger.by_day().items()],
        "failures": [
            {
                "id": printable(each.uid),
                "task": without_contacts(each.task),
                "error": without_contacts(each.error or ""),
                "at": each.changed_at,
            }
            for each in islice(book.inbox.records("failed"), _FAILURES)
        ],
    }


def _skill(skill: Skill, outcomes: Outcomes) -> dict[str, Any]:
    # The runs that wrote a skill come before those that only voted on it.
    sources = sorted(skill.occurrences, key=lambda source: source.operation_type != "TAG")[::-1]
    return {
        **skill.to_llm_dict(),
        **vars(outcomes),
        "issue": printable(skill.issue),
        "insight": printable(skill.insight or ""),
        "updated_at": skill.updated_at,
        "run_count": len(sources),
        "runs": [source.to_dict() for source in sources[:_RUNS_A_SKILL]],
    }


def _versions(book: Skillbook) -> list[dict[str, Any]]:
    """Newest first, each with its diff and the book's size, from one walk back through the change log."""
    log = select(changes.c.version, changes.c.skill_id, changes.c.before).filter_by(book=book.name)
    earlier: dict[int, dict[str, Any]] = defaultdict(dict)
    with book.database.read() as connection:
        current = map(skill_from, connection.execute(SELECT_SKILLS.where(skills.c.book == book.name)))
        state = {skill.id: _wording(skill) for skill in current}
        for row in connection.execute(log.where(changes.c.type != "TAG").order_by(changes.c.number)):
            earlier[row.version].setdefault(row.skill_id, _wording(Skill(**row.before)) if row.before else None)
        rows = connection.execute(select(versions).filter_by(book=book.name).order_by(versions.c.version.desc())).all()
    size, found = sum(map(bool, state.values())), []
    for row in rows:
        diff = [[key, before, state[key]] for key, before in earlier[row.version].items() if before != state[key]]
        about = {"number": row.version, "at": row.created_at, "source": row.source, "why": printable(row.reasoning)}
        found.append({**about, "size": size, "changes": diff})
        size += sum(bool(before) - bool(after) for _, before, after in diff)
        state |= earlier[row.version]
    return found


def _wording(skill: Skill) -> str | None:
    states = {"harness": skill.section == "harness", "pinned": skill.pinned}
    labels = [*(state for state, holds in states.items() if holds), *skill.keywords]
    return printable(f"{skill.text} [{', '.join(labels)}]") if skill.active and skill.section != CASE else None
