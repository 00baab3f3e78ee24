"""The servers that all tests share."""

from types import SimpleNamespace

import pytest
from servers import Broker, Mysql, Postgres, Worker, wait_for

# These start faster, and leave more of a small machine to the rest.
JAVA_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Site(SimpleNamespace):
    @property
    def worker(self):
        return next(w for w in self.workers if w.process.poll() is None)

    def wait(self, condition, what):
        """Gives up as soon as a task fails."""
        def attempt():
            for name in self.worker.call("GET", "connectors"):
                assert self.worker.failure(name) == ""
            return condition()
        return wait_for(attempt, what, pause=0.3)

    def await_rows(self, database, sql, expected):
        self.wait(lambda: self.target.rows(database, sql) == expected, sql)

    def capture(self, name, lines):
        """Saves a fresh copy of a file of sql/captured/."""
        folder = self.home.parent / "captured"
        folder.mkdir(exist_ok=True)
        text = b"".join((line or b"null") + b"\n" for line in lines)
        (folder / name).write_bytes(text)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    home = tmp_path_factory.getbasetemp()
    broker = Broker(home / "broker", JAVA_OPTIONS)
    site = Site(broker=broker, source=Postgres(home / "source"),
                target=Postgres(home / "target"), mysql=Mysql(home / "mysql"),
                workers=[Worker(home / f"worker{n}", broker, JAVA_OPTIONS)
                         for n in (1, 2)], home=home)
    everything = [broker, site.source, site.target, site.mysql, *site.workers]
    try:
        for server in everything:
            server.launch()
        for server in everything:
            server.await_start()
        yield site
    finally:
        for server in reversed(everything):
            server.kill()


@pytest.fixture
def site(servers):
    yield servers
    servers.worker.remove_all()
