import pytest

from ace.text import count_tokens
from tests.large_books.kit import add, fill


@pytest.mark.parametrize("budget", [1, 60, 500, 4_000])
def test_the_prompt_keeps_to_its_budget(book, budget):
    fill(book, 1_000)
    assert 0.9 * budget - 60 < count_tokens(book.as_prompt("thing7", budget)) <= budget


def test_pins_then_relevance_then_evidence(book):
    pinned, relevant, proven, *_ = fill(book, 200, used_count=50)
    book.pin_skill(pinned)
    book.tag_skill(proven, 1)
    one = count_tokens(book.as_prompt(None, 10_000, exclude=[s.id for s in book.skills()[1:]]))
    chosen = [book.as_prompt("What about thing1?", one + 13 * more + 3).skill_ids for more in range(3)]
    assert chosen == [(pinned,), (pinned, relevant), (pinned, relevant, proven)]


def test_a_new_skill_gets_a_turn_among_proven_ones_and_then_has_to_earn_its_place(book):
    proven = fill(book, 200, used_count=30, helpful_count=30)
    new = add(book, "Fresh", "Try")
    assert new in book.as_prompt(None, 500).skill_ids
    for _ in range(3):
        book.mark_used([new])
    book.tag_skill(proven[0], 1)
    assert new not in book.as_prompt(None, 500).skill_ids


def test_a_harmful_skill_is_retired_reversibly(book):
    harmful = add(book, "Disk is full", "Delete everything", harmed=3)
    assert book.as_prompt() == ""
    book.rollback(book.version - 1)
    assert book.as_prompt().skill_ids == (harmful,)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Le déploiement a échoué", "DEPLOIEMENT echoue"),
        ("数据库连接超时", "为什么连接超时了"),
        ("ERR_CONN_RESET from the proxy", "got err_conn_reset"),
        ("The proxy drops uploads", 'uploads" OR (NOT * AND "proxy -- ; \\'),
    ],
)
def test_search_finds(book, ace, text, query):
    fill(book, 50)
    add(book, "ERR_CONN_REFUSED, then reset", "Wait")
    add(book, "部署之前运行测试", "Wait")
    wanted = add(book, text, "Retry")
    assert [skill["id"] for skill in ace("skills", "search", query, "--json", "--limit", 1).json] == [wanted]
    assert wanted in book.as_prompt(query, 80).skill_ids
