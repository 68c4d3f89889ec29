"""PostgreSQL, which forks a process for each connection, against pgbench and its own log."""
import re
import secrets
import statistics
from collections import Counter

import pytest

from field.sandbox import LOOPBACK, Sandbox, free_port
from field.tracing import choose, recipe, recording

CLIENTS = 4
STATEMENTS_PER_TRANSACTION = 7
SETTINGS = {
    "listen_addresses": LOOPBACK, "unix_socket_directories": "", "fsync": "off", "jit": "off",
    "dynamic_shared_memory_type": "mmap",
    # Its workers would connect and run transactions that no log line tells of.
    "autovacuum": "off",
    "log_connections": "on", "log_disconnections": "on", "log_statement": "all",
}


class PostgreSQL:
    """A new cluster with pgbench's tables."""

    def __init__(self, sandbox: Sandbox, **settings: str) -> None:
        self.sandbox = sandbox
        root = sandbox.unpack("postgresql-15", "postgresql-client-15")
        self.programs = root / "usr/lib/postgresql/15/bin"
        password = secrets.token_hex()
        (sandbox.folder / "password").write_text(password)
        sandbox.environment |= {"PGDATA": "data", "PGHOST": LOOPBACK, "PGPORT": str(free_port()),
                                "PGUSER": "postgres", "PGPASSWORD": password}
        self.run("initdb", "--no-sync", "--username=postgres", "--auth=md5", "--pwfile=password")
        self.server = sandbox.start(self.programs / "postgres",
                                    *(f"--{name}={value}"
                                      for name, value in (SETTINGS | settings).items()))
        self.server.wait_until(lambda: self.logged("database system is ready"), "its start")
        self.run("pgbench", "--initialize", "--quiet")

    def run(self, program: str, *arguments: object) -> str:
        return self.sandbox.run(self.programs / program, *arguments)

    def logged(self, message: str) -> int:
        return self.server.log().count(f" LOG:  {message}")

    def wait_until_idle(self) -> None:
        self.server.wait_until(
            lambda: self.logged("disconnection") == self.logged("connection authorized"),
            "the last session to end")


@pytest.mark.parametrize("options, transactions", [
    pytest.param([], 2000, id="lasting connections"),
    pytest.param(["--connect"], 200, id="a connection for each transaction")])
def test_counts_are_exact(sandbox: Sandbox, options: list[str], transactions: int) -> None:
    postgres = PostgreSQL(sandbox)
    postgres.wait_until_idle()
    statements, connections = postgres.logged("statement"), postgres.logged("connection authorized")
    with recording(sandbox, postgres.server,
                   *choose("InitPostgres", "PortalRun", "EndTransactionBlock")) as trace:
        summary = postgres.run("pgbench", "--no-vacuum", f"--client={CLIENTS}",
                               f"--transactions={transactions // CLIENTS}", *options)
        postgres.wait_until_idle()
    statements = postgres.logged("statement") - statements
    connections = postgres.logged("connection authorized") - connections
    (processed,) = re.findall(r"actually processed: (\d+)/", summary)
    stored = postgres.run("psql", "-XAtc", "select count(*) from pgbench_history")
    postgres.server.stop()

    counts = trace.call_counts()
    print(f"PostgreSQL: {connections} connections, {statements} statements, {processed} "
          f"transactions; traced: {counts}")
    assert int(processed) == int(stored) == transactions
    assert statements >= transactions * STATEMENTS_PER_TRANSACTION
    assert connections >= (transactions if options else CLIENTS)
    assert counts == {"InitPostgres": connections, "PortalRun": statements,
                      "EndTransactionBlock": transactions}
    trace.assert_nothing_is_missing()


def test_the_slowest_texts_and_their_durations_are_those_of_its_log(sandbox: Sandbox) -> None:
    postgres = PostgreSQL(sandbox, log_statement="none", log_min_duration_statement="0")
    postgres.wait_until_idle()
    slow = ["select pg_sleep(0.6)", "select 'café \"au lait\"', pg_sleep(0.2)",
            "select count(distinct md5(aid::text)) from pgbench_accounts",
            f"select pg_sleep(0.4), '{'long ' * 150}'"]
    record, report = recipe("Which SQL texts")
    before = len(postgres.server.log())
    with recording(sandbox, postgres.server, *record) as trace:
        postgres.run("pgbench", "--no-vacuum", f"--client={CLIENTS}", "--transactions=100")
        postgres.run("psql", "-X", *(f"--command={text}" for text in slow))
        postgres.wait_until_idle()
    logged: dict[str, list[float]] = {}
    for milliseconds, text in re.findall(r"LOG:  duration: ([\d.]+) ms  statement: (.*)",
                                         postgres.server.log()[before:]):
        logged.setdefault(text, []).append(float(milliseconds) * 1e6)
    postgres.server.stop()

    groups = trace.by_value(report)
    ratios = [groups[text]["total_ns"] / sum(logged[text]) for text in slow]
    print(f"PostgreSQL: {len(logged)} texts; the slowest took {min(ratios):.4f} to "
          f"{max(ratios):.4f} times what its log says")
    assert ratios == pytest.approx([1] * len(slow), abs=0.05)
    assert next(iter(groups)) == max(logged, key=lambda text: max(logged[text]))
    # A query that is short enough to be only counted would put the later texts in one row.
    assert len(logged) > 1000
    assert {text: group["calls"] for text, group in groups.items()} == {
        text: len(durations) for text, durations in logged.items()}
    trace.assert_nothing_is_missing()


def test_prepared_statements_are_those_of_its_log(sandbox: Sandbox) -> None:
    postgres = PostgreSQL(sandbox)
    postgres.wait_until_idle()
    record, report = recipe("Which prepared statements")
    with recording(sandbox, postgres.server, *record) as trace:
        postgres.run("pgbench", "--no-vacuum", "--protocol=prepared", "--transactions=200")
        postgres.wait_until_idle()
    logged = Counter(re.findall(r"LOG:  execute \S+: (.*\$1.*)", postgres.server.log()))
    postgres.server.stop()

    assert list(logged.values()) == [200] * 5
    assert {text: group["calls"] for text, group in trace.by_value(report).items()
            if "$1" in text} == logged
    trace.assert_nothing_is_missing()


def test_transactions_as_spans_are_those_of_pgbench(sandbox: Sandbox) -> None:
    postgres = PostgreSQL(sandbox)
    postgres.wait_until_idle()
    (sandbox.folder / "script").write_text(r"""
        \set account random(1, 100000)
        \set pause random(10, 30)
        begin;
        update pgbench_accounts set abalance = abalance + 1 where aid = :account;
        \sleep :pause ms
        select abalance from pgbench_accounts where aid = :account;
        commit;""")
    record, report = recipe("How long do its transactions take?")
    connections = postgres.logged("connection authorized")
    with recording(sandbox, postgres.server, *record) as trace:
        postgres.run("pgbench", "--no-vacuum", f"--client={CLIENTS}", "--transactions=100",
                     "--file=script", "--log", "--log-prefix=latencies")
        postgres.wait_until_idle()
    connections = postgres.logged("connection authorized") - connections
    postgres.server.stop()

    (log,) = sandbox.folder.glob("latencies.*")
    own = [int(line.split()[2]) * 1000 for line in log.read_text().splitlines()]
    (row,) = trace.query("report", *report)["trace"]["functions"]
    print(f"PostgreSQL: median {row['median_ns'] / statistics.median(own):.4f} and total "
          f"{row['total_ns'] / sum(own):.4f} times pgbench's")
    # Each connection begins with a transaction of the server's own.
    assert (row["name"], row["calls"]) == ("transaction", len(own) + connections)
    assert row["total_ns"] == pytest.approx(sum(own), rel=0.1)
    assert row["median_ns"] == pytest.approx(statistics.median(own), rel=0.1)
    trace.assert_nothing_is_missing()


def test_a_wait_for_a_row_lock_is_explained_by_the_backend_that_held_it(sandbox: Sandbox) -> None:
    postgres = PostgreSQL(sandbox, log_lock_waits="on", deadlock_timeout="100ms")
    postgres.wait_until_idle()
    update = "update pgbench_branches set bbalance = 1 where bid = 1"
    # It holds the row for 1.5 s from when the other backend is seen to wait.
    hold = f"""do $$ begin {update}; raise log 'holding';
               while not exists (select from pg_locks where not granted) loop end loop;
               perform pg_sleep(1.5); end $$"""
    with recording(sandbox, postgres.server, "--explain", "-f", "PortalRun") as trace:
        sandbox.start(postgres.programs / "psql", "-Xc", hold)
        postgres.server.wait_until(lambda: postgres.logged("holding"), "the row to be locked")
        postgres.run("psql", "-Xc", update)
        postgres.wait_until_idle()
    log = postgres.server.log()
    postgres.server.stop()

    (holder, waiter), = re.findall(r"Process holding the lock: (\d+)\. Wait queue: (\d+)", log)
    (call,) = trace.query("explain", "--pid", waiter, "--slowest", 1)["calls"]
    share = sum(step["duration_ns"] for step in call["path"] if step["pid"] == int(holder)
                and "pg_sleep" in step["stack"] and "XactLockTableWait" in step["blocked"]["stack"]
                ) / call["duration_ns"]
    print(f"PostgreSQL: {share:.1%} of the update is put on the backend that its log names")
    assert share > 0.9


def test_its_idle_processes_do_not_hide_the_waits_for_locks(sandbox: Sandbox) -> None:
    postgres = PostgreSQL(sandbox)
    postgres.wait_until_idle()
    (sandbox.folder / "script").write_text(r"""begin;
        update pgbench_branches set bbalance = 1 where bid = 1;
        select pg_sleep(0.01);
        commit;""")
    with recording(sandbox, postgres.server, "--clock", "wall") as trace:
        postgres.run("pgbench", "--no-vacuum", "--client=2", "--transactions=100", "--file=script")
    postgres.server.stop()

    waits = {kind["kind"]: kind for kind in trace.query("report")["sampling"]["waits"]}
    assert next(iter(waits)) == "lock" and waits["poll"]["samples"] > waits["lock"]["samples"]
    assert "XactLockTableWait" in waits["lock"]["places"][0]["stack"]
    # While one client sleeps with the row, the other waits for it.
    assert waits["lock"]["samples"] == pytest.approx(waits["sleep"]["samples"], rel=0.3)
