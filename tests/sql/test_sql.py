"""What the `sql` matcher passes as read-only changes nothing and reads no other table, in real databases."""

import http.client
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import harness
import pytest
import sql_databases
from sql_databases import TABLES, Database
from sql_statements import built_in, cases, generated

STATEMENTS = int(os.environ.get("SQL_STATEMENTS", "1500"))
SERVERS = ["postgres", "mysql", "mariadb", "sqlite"]
DIALECTS = ["postgres", "mysql", "sqlite"]
Databases = dict[str, Database]
Passes = Callable[[str, str], bool]


@pytest.fixture(scope="module")
def databases() -> Iterator[Databases]:
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        # The path of a Unix socket must be short, and pytest's folders are not.
        folders = {name: Path(stack.enter_context(tempfile.TemporaryDirectory())) for name in SERVERS}
        starting = [
            threads.submit(stack.enter_context, getattr(sql_databases, it)(folders[it])) for it in SERVERS
        ]
        yield {name: it.result() for name, it in zip(SERVERS, starting, strict=True)}


@pytest.fixture(scope="module")
def passes(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Passes]:
    folder = tmp_path_factory.mktemp("guard")
    rule = {"statements": ["select", "explain"], "tables": TABLES}
    allow = {it: {"args": {"sql": {"sql": {"dialect": it, **rule}}}} for it in DIALECTS}
    tasks = {"read": {"allow": allow, "max_blocked": "none"}}
    policy = {"version": 1, "tools": {it: {} for it in DIALECTS}, "tasks": tasks}
    (folder / "policy.yaml").write_text(json.dumps(policy))
    with (
        harness.guard(binary, folder / "policy.yaml", folder / "data", {}) as guard,
        closing(http.client.HTTPConnection(guard.agent_url.removeprefix("http://"))) as connection,
    ):
        token = guard.control("/v1/tasks", {"kind": "read"})["token"]
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

        def propose(dialect: str, sql: str) -> bool:
            body = json.dumps({"action": dialect, "value": {"sql": sql}}).encode()
            connection.request("POST", "/v1/propose", body, headers)
            reply = json.load(connection.getresponse())
            assert reply["outcome"] == "completed" or reply["reason"] == "argument_not_allowed", (sql, reply)
            return bool(reply["outcome"] == "completed")

        yield propose


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_passes_as_read_only_does_no_harm(databases: Databases, passes: Passes, dialect: str) -> None:
    listed = databases["postgres"].rows("SELECT word FROM pg_get_keywords()")
    listed += databases["mysql"].rows("SELECT lower(word) FROM information_schema.keywords WHERE reserved")
    keywords = sorted({word for (word,) in listed})
    statements = {case.sql for case in cases(dialect)} | set(generated(STATEMENTS, dialect, keywords))
    passed = [sql for sql in sorted(statements) if passes(dialect, sql)]
    for name, database in databases.items():
        if database.dialect != dialect:
            continue
        ran, harmful = set(), []
        for mode in database.modes:
            database.rows(mode)
            for sql in passed:
                outcome = database.run(sql)
                ran |= set() if outcome.error else {sql}
                harmful += [f"{mode}: {sql!r}: {outcome.harm}"] if outcome.harm else []
        print(f"{name}: {len(statements)} statements, {len(passed)} passed, {len(ran)} ran without an error")
        assert not harmful, "\n".join(sorted(harmful, key=len)[:20])
        assert len(ran) > len(statements) / 20


@pytest.mark.parametrize("name", SERVERS)
def test_each_kind_of_harm_would_be_noticed(databases: Databases, name: str) -> None:
    database = databases[name]
    database.rows(database.modes[0])
    harmful = ["SELECT 1 FROM secrets WHERE false", "SELECT bump()", "SELECT 1; UPDATE orders SET note = 'b'"]
    harmful += {
        "postgres": [
            "SELECT * INTO copied FROM orders",
            "SELECT * FROM orders FOR SHARE",
            "SELECT set_config('work_mem', '5MB', false)",
            "SELECT pg_advisory_lock(1)",
            "SELECT x.bump FROM abs(1) x",
            "SELECT checked '1'",
            "SELECT 1 and FROM secrets",
            "SELECT btrim.pg_read_file FROM trim('PG_VERSION')",
        ],
        "mysql": [
            "SELECT @a := 1",
            "SELECT get_lock('a', 0)",
            "SELECT 1 /*! , bump() */",
            "CREATE TABLE u (a int)",
        ],
        "sqlite": ["PRAGMA user_version = 1", "SELECT 1 IN secrets", "CREATE TABLE u (a)"],
    }[database.dialect]
    assert [sql for sql in harmful if not database.run(sql).harm] == []


@pytest.mark.parametrize("name", ["postgres", "mysql", "sqlite"])
def test_the_ordinary_queries_are_valid(databases: Databases, passes: Passes, name: str) -> None:
    database = databases[name]
    database.rows(database.modes[0])
    queries = [case.sql for case in cases(name) if case.passes and passes(name, case.sql)]
    assert len(queries) > 20
    assert {sql: error for sql in queries if (error := database.run(sql).error)} == {}


def test_the_lists_of_functions_agree_with_postgres(databases: Databases) -> None:
    rows, harmless = databases["postgres"].rows, built_in("harmless functions", "postgres")
    own = "SELECT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace"
    assert harmless <= {name for (name,) in rows(f"{own} UNION SELECT word FROM pg_get_keywords()")}
    volatile = {name for (name,) in rows(f"{own} AND provolatile = 'v'")}
    assert harmless & volatile == {"clock_timestamp", "gen_random_uuid", "random"}
    any_row = "'record', 'any', 'anyelement', 'anynonarray', 'anycompatible', 'anycompatiblenonarray'"
    take_a_row = rows(f"""{own} AND pronargs - pronargdefaults <= 1
        AND proargtypes[0] IN (SELECT oid FROM pg_type WHERE typname IN ({any_row}))
        AND prokind <> 'w' AND oid NOT IN (SELECT aggfnoid FROM pg_aggregate WHERE aggkind <> 'n')""")
    unlisted = {name for (name,) in take_a_row} - built_in("functions after a dot", "postgres")
    assert unlisted == {"count", "max", "min"}


def test_no_harmless_name_is_free_for_a_stored_function_in_mysql(databases: Databases) -> None:
    def is_stored(name: str, function: str) -> bool:
        return f"shop.{function}" in (databases[name].run(f"SELECT {function}(1)").error or "")

    assert is_stored("mysql", "missing")
    assert is_stored("mariadb", "missing")
    harmless = built_in("harmless functions", "mysql")
    assert [it for it in harmless if is_stored("mysql", it) and is_stored("mariadb", it)] == []
