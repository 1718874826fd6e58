"""A PostgreSQL server of the tests' own: in a temporary folder, on a free loopback port, with a password."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

PASSWORD = "s3cret-of-the-tests"
MISSING = "PostgreSQL's initdb is neither in /usr/lib/postgresql nor on PATH: apt-get install postgresql"


def binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    """Without `durable` it skips fsync, which only a crash of the machine would show."""

    def __init__(self, *, durable=False):
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": str(durable)}
        self._names = itertools.count()
        self._process = None
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as whom the server refuses to run
        self._user = {"user": 65534, "group": 65534, "extra_groups": []} if is_root else {}

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="ace-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                os.chown(path, self._user["user"], self._user["group"])
        options = ["-U", "ace", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        if self._spawn("initdb", *options).wait():
            raise RuntimeError((self._folder / "log").read_text())
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = {**self._settings, "port": self.port}
        self._process = self._spawn("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        # Its own word that it has the port, so that nothing is ever sent to another server.
        status, deadline = self._folder / "data" / "postmaster.pid", time.monotonic() + 120
        while not (status.exists() and "ready" in status.read_text().split()[-1:]):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError((self._folder / "log").read_text())
            time.sleep(0.02)

    def stop(self):
        """As in a crash: clients are cut off, and the next start recovers from the log."""
        if self._process:
            self._spawn("pg_ctl", "stop", "--no-wait", "--mode=immediate").wait()
            self._process.wait(60)
            self._process = None

    def url(self, database="postgres"):
        return f"postgresql://ace:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"store{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop(self, url):
        sql(self.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("a") as log:
            command = [binaries() / program, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)


def sql(url, query, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None
