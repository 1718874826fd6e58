from contextlib import contextmanager

import pytest

from ace import Skillbook
from tests.fleet.kit import WorkerProcess


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def book(url):
    with Skillbook.open(url) as book:
        yield book


@pytest.fixture
def outage(postgres):
    @contextmanager
    def down():
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()

    return down


@pytest.fixture
def start_worker(url, server):
    started = []

    def start(*options):
        started.append(WorkerProcess(url, options, f"worker{len(started)}.log"))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        print(worker.log)
