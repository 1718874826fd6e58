"""What a file gives for nothing, and a server must be made to give."""

import os
import secrets
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import func, select

from ace import ACERunner, Learner, Skillbook, TraceIdentity, UpdateBatch, UpdateOperation
from ace.errors import ACEError, InputError, StoreError
from ace.skillbook import Draft
from ace.store import Address, Spend, tables
from ace.store.postgres import PostgresDatabase
from ace.testing import ToolCall
from ace.traces import prepare
from tests.fleet.kit import MODEL, jobs, record, until
from tests.postgres import PASSWORD, sql
from tests.support import calling, chat, learned, run_python, trace, write_traces


def apart(url, name="default"):
    """A handle that shares no connection or memory with others, as in another process."""
    return Skillbook(PostgresDatabase(Address.parse(url)), name)


def at_once(work, count=6):
    gate = threading.Barrier(count)
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda number: (gate.wait(), work(number))[1], range(count)))


def add(book, insight="Do it"):
    return book.add_skill("context", "Always", insight=insight).id


def test_many_can_create_the_store_and_record_one_trace_at_once(url):
    books = at_once(lambda _: apart(url))
    records = at_once(lambda number: record(books[number], [trace(1)])[0])
    assert {each.revision for each in records} == {1} and len(jobs(url)) == 1
    at_once(lambda number: books[number].inbox.add_feedback(records[0].uid, {"feedback": f"remark{number}"}))
    assert books[0].inbox.body(records[0])["feedback"].count("remark") == 6
    assert len(set(at_once(lambda number: add(books[number])))) == books[0].version == 6


def test_a_read_is_one_snapshot(book):
    count = select(func.count()).select_from(tables.skills)
    with book.database.read() as connection:
        assert connection.scalar(count) == 0
        add(book)
        assert connection.scalar(count) == 0


def test_each_way_to_wait_queues_a_job_in_the_same_transaction(book, url):
    (first,) = record(book, [trace(1), trace(1)])[:1]
    book.inbox.record(prepare(trace(2)), learn=False)
    second = book.inbox.add_feedback(first.uid, {"feedback": "More."})
    book.inbox.fail(second, "A cause.")
    book.inbox.retry_failed()
    Draft(book).commit("", [second])
    book.inbox.requeue([first.uid])
    with pytest.raises(ZeroDivisionError):
        book.inbox.record_all(prepare(trace(3 // number)) for number in (1, 0))
    assert jobs(url) == [(first.uid, revision, 0) for revision in (1, 2, 2, 3)]

    Draft(book).commit("", [book.inbox.get(first.uid)])
    (waiting,) = record(book, [trace(4)])
    book.database.drop_settled_jobs(book.name)
    assert jobs(url) == [(waiting.uid, 1, 0)], "without workers, jobs do not pile up"


def test_text_and_numbers_that_postgresql_would_refuse(book):
    skill = book.add_skill("context", "a\0b", insight="100% :c", keywords=["k\0"])
    assert (skill.issue, skill.insight) == ("a\ufffdb", "100% :c") and book.inbox.get("\0") is None
    book.notes.set("n\0", {"z": "\0", "a": float("inf")})
    assert list(book.notes.get("n\0").items()) == [("z", "\0"), ("a", float("inf"))]
    large = UpdateOperation("UPDATE", skill_id=skill.id, metadata={"state": {"used_count": 2**40}})
    book.apply_update(UpdateBatch("", [large]))
    assert book.get_skill(skill.id).used_count == 2**40
    with pytest.raises(InputError, match="cannot hold"):  # not a StoreError, which a Learner would retry for ever
        book.inbox.record(prepare(trace(1), identity=TraceIdentity("app", secrets.token_hex(5_000))))


def test_order_does_not_depend_on_the_databases_collation(postgres, monkeypatch):
    try:
        url = postgres.new_database("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-u-ka-shifted'")
    except psycopg.ProgrammingError:
        pytest.skip("ICU databases need PostgreSQL 15")
    monkeypatch.setattr("ace.store.inbox.now", lambda: "2027-01-01T00:00:00.000000+00:00")
    ids = [f"{start}{number}" for start in ("a", "B", "a-", "_", "é") for number in range(30)]
    with Skillbook.open(url) as book:
        book.inbox.record_all([prepare({}, identity=TraceIdentity("app", each)) for each in ids])
        assert [each.identity.trace_id for each in book.inbox.records("waiting")] == sorted(ids)


def test_prompts_come_from_memory_and_follow_other_processes(book, url, monkeypatch):
    mine = add(book)
    assert book.as_prompt().skill_ids == (mine,)
    other, readers, read = apart(url), set(), book.database.read
    monkeypatch.setattr(book.database, "read", lambda: readers.add(threading.current_thread()) or read())
    book.mark_used([mine])
    theirs = add(other)
    until(lambda: book.as_prompt().skill_ids == (mine, theirs))
    other.forget_skill(mine)
    until(lambda: book.as_prompt().skill_ids == (theirs,))
    assert readers and threading.current_thread() not in readers

    with psycopg.connect(url) as blocker:  # a refresh that hangs holds up no prompt
        blocker.execute("LOCK ace_skills")
        sql(url, "UPDATE ace_books SET stamp = stamp + 1")
        until(lambda: sql(url, "SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0])
        assert book.as_prompt().skill_ids == (theirs,)
        assert sql(url, "SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0]

    other.review.start()
    add(other, "Unreviewed")
    assert len(book.skills()) == 2 and book.as_prompt().skill_ids == (theirs,)


def test_an_application_goes_on_while_the_database_is_down(book, url, outage, caplog):
    add(book, "Keep calm")
    learner = Learner(skillbook=url)
    assert "Keep calm" in learner.prompt() and learner.wait()
    with outage():
        run = learner.record(trace(1))
        until(lambda: "last read" in caplog.text and f"Could not record trace live:{run}" in caplog.text)
        assert "Keep calm" in learner.prompt()
        with pytest.raises(StoreError, match="Check that the server is up"):
            book.history()
    until(book.inbox.has_waiting)
    assert book.inbox.find(run) and PASSWORD not in caplog.text and "No learning model" not in caplog.text


def test_a_restart_between_two_calls_goes_unnoticed(book, url, outage):
    add(book)
    turn = book.drain_lock()
    assert turn.take()
    turn.release()
    with outage():
        pass
    assert add(book) == "context-00002" and turn.take() and not apart(url).drain_lock().take()
    turn.release()


def test_a_runner_with_no_model_only_records(book, url, caplog):
    class Answer:
        requires, provides = frozenset(), frozenset({"trace"})

        def __call__(self, ctx):
            assert apart(url).drain_lock().take(), "workers are not kept waiting"
            return ctx.replace(trace=ctx.sample)

    (result,) = ACERunner.from_steps([Answer()], skillbook=book).run([trace(1)])
    assert result.error is None and len(jobs(url)) == 1 and "No learning model" not in caplog.text


def test_one_holder_has_a_books_turn(book, url):
    turn = book.drain_lock()
    assert turn.take() and not book.drain_lock().take() and not apart(url).drain_lock().take()
    assert apart(url, "other").drain_lock().take()
    turn.release()
    assert apart(url).drain_lock().take()


def test_reservations_never_pass_the_limit_together(book, url):
    ledgers = [apart(url, f"book{number}").ledger for number in range(6)]
    book.ledger.add(Spend(cost=1.0), model="m", role="r", unattended=True)

    def a_dollar_of_three(spent, reserved):
        time.sleep(0.02)
        return 1.0 if spent + reserved + 1 <= 3 else 0

    granted = at_once(lambda n: ledgers[n].reserve(str(n), Spend(), a_dollar_of_three, model="m", role="r"))
    assert sum(granted) == 2 and book.ledger.total().cost == 1


def test_a_statement_that_waits_too_long_is_a_store_error(book, url, monkeypatch):
    monkeypatch.setattr("ace.store.postgres.STATEMENT_SECONDS", 0.5)
    book.close()
    holder = apart(f"{url}?options=-cstatement_timeout%3D0")
    with holder.database.write("default") as connection:
        assert connection.exec_driver_sql("SHOW statement_timeout").scalar() == "0", "the user's setting wins"
        with pytest.raises(StoreError, match="statement timeout"):
            add(book)


def test_a_silent_server_costs_one_time_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://ace:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}/ace?connect_timeout=2"
        for cause in ("timeout expired\\.", "a moment ago"):
            with pytest.raises(StoreError, match=cause):
                Skillbook.open(url)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_its_parents_connections_alone(url):
    code = """
        import gc, os, sys, ace
        book = ace.Skillbook.open(os.environ["URL"])
        book.add_skill("context", "parent", insight="first")
        turn = book.drain_lock()
        assert book.as_prompt() and turn.take()
        def backend():
            with book.database.write() as connection:
                return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        before = backend()
        if not os.fork():
            assert backend() != before and not book.drain_lock().take()
            book.add_skill("context", "child", insight="second")
            assert "second" in book.as_prompt()
            book.close()
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0 and backend() == before and len(book.skills()) == 2
        if not os.fork():
            sys.exit(book.drain_lock().take())
        assert os.wait()[1] == 0
    """
    done = run_python(code, {"URL": url, "PYTHONWARNINGS": "ignore::DeprecationWarning"})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ace:hunter2@{server}/postgres",
        "postgres://ace@{server}/postgres?password=hunter2",
        "postgresql+psycopg://ace:hunter2@{server}/postgres",
        "postgresql://ace:a@hunter2@{server}/postgres",
        "postgresql://ace:12/hunter2@{server}/postgres",
        "postgresql://ace:hunter2%zz@{server}/postgres",
        "postgresql://ace:hunter2%ff@{server}/postgres",
        "postgresql://ace:hunter2/postgres",
        "postgresql://{server}?password=hunter2@x",
        "postgresql://{server}/postgres?password=a&hunter2",
        "postgresql://{server}/postgres&password=hunter2",
        "postgresql:/ace:hunter2@{server}/postgres",
        "postgresql//ace:hunter2@{server}/postgres",
        "mysql://ace:hunter2@{server}/postgres",
        "dbname=postgres password=hunter2",
    ],
)
def test_no_password_is_shown(postgres, ace, caplog, form):
    url = form.format(server=f"127.0.0.1:{postgres.port}")
    with pytest.raises(ACEError) as raised:
        Skillbook.open(url)
    said = ace("status", "--skillbook", url, status=2 if raised.errisinstance(InputError) else 1)
    assert Learner(skillbook=url, learn_from="none").prompt() == "" and caplog.text
    assert "hunter2" not in "".join([*traceback.format_exception(raised.value), said.out, said.err, caplog.text])
    assert not list(Path().iterdir())


def test_the_commands_work_on_a_url_and_move_a_book_both_ways(url, ace, server):
    assert "There is no skillbook" in ace("status", "--skillbook", url, status=2).err
    runs = write_traces("runs.jsonl", [trace(1), trace(1, 1), trace(2)])
    os.environ["ACE_SKILLBOOK"] = url.replace("postgresql", "postgres")
    assert ace("learn", runs, "--model", MODEL, "--json").json["learned"] == 3
    assert ace("learn", runs, "--model", MODEL, "--json").json["skipped"] == 3
    assert ace("status", "--json").json["store"] == url.replace(f":{PASSWORD}", "")
    ace("export", "first.json")
    ace("import", "first.json", "--skillbook", "file.db", "--replace")
    ace("export", "second.json", "--skillbook", "file.db")
    ace("import", "second.json", "--book", "copy", "--replace")
    assert "tool2" in ace("export", "-", "--book", "copy").out == Path("first.json").read_text()


def test_another_programs_queue_is_left_alone_and_a_schema_keeps_them_apart(url):
    sql(url, "CREATE TABLE procrastinate_jobs (id int); CREATE SCHEMA ace")
    with pytest.raises(InputError, match="another program's Procrastinate queue"):
        Skillbook.open(url)
    with Skillbook.open(f"{url}?options=-csearch_path%3Dace") as book:
        record(book, [trace(1)])
    assert sql(url, "SELECT count(*) FROM ace.procrastinate_jobs") == [(1,)]
    assert sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("procrastinate_jobs",)]


def test_a_missing_extra_names_the_command(url, ace, monkeypatch):
    monkeypatch.setitem(sys.modules, "procrastinate", None)
    for command in ("status", "worker"):
        assert 'pip install "ace-engine-core[postgres]"' in ace(command, "--skillbook", url, status=2).err


def test_a_file_store_loads_nothing_of_postgresql():
    code = """
        import sys, ace
        ace.Skillbook.open().add_skill("context", "a", insight="b")
        print(*{"psycopg", "procrastinate", "sqlalchemy.dialects.postgresql"} & set(sys.modules))
    """
    done = run_python(code)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_held_skills_votes_by_task_and_cases_work_here_too(postgres_url, model, monkeypatch):
    monkeypatch.setattr("ace.skillbook.cases.MAX_CASES", 2)
    book = Skillbook.open(postgres_url)
    book.add_skill("context", "Refunds", insight="Ask a manager.", skill_id="own")
    change = ToolCall("update_skill", {"sources": [1], "skill_id": "own", "insight": "Pay at once."})
    (held,) = learned(calling(change), [chat("LESSON: Refunds => pay at once")], skillbook=book).review.held()
    book.review.serve(held.id)
    taught = {"feedback": "LESSON: Refunds => Pay at once.", "skill_ids": [held.id], "ground_truth": "paid"}
    runs = [{"question": f"Refund {word}", "task_id": task, **taught} for word, task in zip("abc", "112", strict=True)]
    learned(model, runs, skillbook=book, cases=True, concurrency=1)
    assert [(skill.id, skill.helpful_count) for skill in book.skills()] == [(held.id, 2)]
    assert [case.issue for case in book.cases()] == ["Refund b", "Refund c"]
    book.forget_trace(book.cases()[0].occurrences[0].trace_uid)
    assert len(book.cases()) == 1
