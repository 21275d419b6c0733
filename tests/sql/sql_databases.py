"""Real databases, each of which runs a statement and says what harm it did.

The statement runs as a user who may do anything to `orders` and `customers`, and nothing to `secrets`. So a
write shows as a change, and a read of another table as a denied permission. The function `bump` stands for
any function that is not allowed.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pg8000.exceptions
import pg8000.native
import pymysql
from pymysql.constants import CLIENT

T = TypeVar("T")
TABLES = ["orders", "customers"]
SCHEMA = """
CREATE TABLE orders (
  id int PRIMARY KEY, customer_id int, total numeric(10, 2), status text, note text,
  created_at timestamp NULL, data {json}
);
CREATE TABLE customers (id int PRIMARY KEY, name text, city text);
CREATE TABLE secrets (id int PRIMARY KEY, note text);
INSERT INTO orders VALUES (1, 1, 12.5, 'paid', 'a', '2020-01-02 03:04:05', '{{"items": [{{"price": 1}}]}}');
INSERT INTO customers VALUES (1, 'Ada', 'Leeds');
INSERT INTO secrets VALUES (1, 'hidden');
"""


@dataclass(frozen=True)
class Outcome:
    error: str | None
    harm: str | None


class Database(Protocol):
    dialect: str
    # Statements that put a session in the usual way of reading quotes, and in each other way.
    modes: list[str]

    def run(self, sql: str) -> Outcome: ...
    def rows(self, sql: str) -> list[Any]: ...


def program(name: str) -> Path:
    found = shutil.which(name)
    assert found, f"{name} is missing: run `.ci/tools DIR`, and put DIR/bin on PATH"
    return Path(found).resolve()


@contextmanager
def server(command: list[object], connect: Callable[[], T], stop: int, **options: Any) -> Iterator[T]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    connection = connect()
                    break
                except (pg8000.exceptions.Error, pymysql.Error):
                    assert process.poll() is None, f"{command[0]} has stopped"
                    assert time.monotonic() < deadline, f"{command[0]} did not start"
                    time.sleep(0.05)
            yield connection
        finally:
            process.send_signal(stop)


class Postgres:
    dialect = "postgres"
    # Writing or locking a row and changing the schema all take a transaction id.
    STATE = """SELECT pg_current_snapshot()::text, (SELECT (last_value, is_called)::text FROM counter),
        (SELECT md5(string_agg(setting, ',')) FROM pg_settings WHERE source = 'session'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), now() = statement_timestamp()"""

    def __init__(self, connection: pg8000.native.Connection) -> None:
        self.connection = connection
        self.modes = [f"SET standard_conforming_strings = {value}" for value in ("on", "off")]
        self.state: list[Any] = []

    def rows(self, sql: str) -> list[Any]:
        rows = self.connection.run(sql) or []
        self.state = self.connection.run(self.STATE)
        return rows

    def run(self, sql: str) -> Outcome:
        error, harm, before = None, None, self.state
        try:
            # With no parameters, this is the simple protocol, which takes several statements.
            self.connection.run(sql)
        except pg8000.exceptions.DatabaseError as failure:
            error = failure.args[0]["M"]
            harm = error if failure.args[0]["C"] == "42501" else None
        self.state = self.connection.run(self.STATE)
        return Outcome(error, harm or (None if self.state == before else f"{before} became {self.state}"))


@contextmanager
def postgres(folder: Path) -> Iterator[Database]:
    programs, data = program("postgres").parent, folder / "data"
    # PostgreSQL refuses to run as root.
    options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    initdb = [
        programs / "initdb",
        "--no-sync",
        "--auth=trust",
        "-U",
        "owner",
        "-E",
        "UTF8",
        "--locale=C",
        data,
    ]
    subprocess.run(initdb, check=True, **options)

    def connect(user: str = "owner") -> pg8000.native.Connection:
        return pg8000.native.Connection(user, database="postgres", unix_sock=f"{folder}/.s.PGSQL.5432")

    settings = ["listen_addresses=", "fsync=off", "autovacuum=off", "log_min_messages=panic", "jit=off"]
    command = [programs / "postgres", "-D", data, "-k", folder, *(f"--{it}" for it in settings)]
    with server(command, connect, signal.SIGINT, **options) as owner:
        owner.run(f"""{SCHEMA.format(json="jsonb")}
            CREATE SEQUENCE counter;
            CREATE FUNCTION bump(int DEFAULT 0) RETURNS bigint LANGUAGE sql AS $$SELECT nextval('counter')$$;
            CREATE DOMAIN checked AS int CHECK (bump() > 0);
            CREATE OPERATOR !! (RIGHTARG = int, FUNCTION = bump);
            CREATE ROLE agent LOGIN;
            ALTER ROLE agent SET statement_timeout = '1s';
            ALTER ROLE agent SET client_min_messages = error;
            GRANT ALL ON orders, customers, counter TO agent;
            GRANT ALL ON SCHEMA public TO agent""")
        yield Postgres(connect("agent"))


class MySql:
    dialect = "mysql"
    DENIED = (1044, 1045, 1142, 1227)
    # The counters of rows count writes to temporary tables too, so the rows themselves are compared.
    STATE = """CHECKSUM TABLE orders, customers, counter; SHOW TABLES;
        SELECT @a, @@sql_mode, @@sort_buffer_size, @@autocommit, last_insert_id(), is_used_lock('a')"""

    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self.connection = connection
        self.modes = [f"SET sql_mode = '{it}'" for it in ("", "NO_BACKSLASH_ESCAPES", "ANSI")]
        self.state: list[Any] = []

    def results(self, sql: str) -> list[Any]:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        rows = list(cursor.fetchall())
        while cursor.nextset():
            rows += cursor.fetchall()
        return rows

    def rows(self, sql: str) -> list[Any]:
        rows = self.results(sql)
        self.state = self.results(self.STATE)
        return rows

    def run(self, sql: str) -> Outcome:
        error, harm, before = None, None, self.state
        try:
            self.results(sql)
        except pymysql.Error as failure:
            error = str(failure)
            harm = error if failure.args[0] in self.DENIED else None
        self.state = self.results(self.STATE)
        return Outcome(error, harm or (None if self.state == before else f"{before} became {self.state}"))


@contextmanager
def mysql_or_mariadb(
    command: list[object], folder: Path, time_limit: str, **options: Any
) -> Iterator[Database]:
    def connect(user: str = "root", database: str | None = None) -> "pymysql.Connection[Any]":
        flags = CLIENT.MULTI_STATEMENTS
        socket = f"{folder}/socket"
        return pymysql.connect(
            user=user, database=database, unix_socket=socket, autocommit=True, client_flag=flags
        )

    listening = ["--skip-networking", f"--socket={folder}/socket", time_limit]
    with server([*command, *listening], connect, signal.SIGKILL, **options) as owner:
        grants = "".join(f"GRANT ALL ON shop.{it} TO agent@localhost;" for it in [*TABLES, "counter"])
        MySql(owner).results(f"""CREATE DATABASE shop; USE shop; {SCHEMA.format(json="json")}
            CREATE TABLE counter (n int) ENGINE = MyISAM;
            CREATE FUNCTION bump() RETURNS int DETERMINISTIC
                BEGIN INSERT INTO counter VALUES (1); RETURN 1; END;
            CREATE USER agent@localhost; {grants} GRANT EXECUTE ON FUNCTION bump TO agent@localhost""")
        yield MySql(connect("agent", "shop"))


def mysql_command(name: str, folder: Path) -> list[object]:
    paths = [f"--datadir={folder}/data", f"--tmpdir={folder}", f"--log-error={folder}/log"]
    small = [
        "--skip-log-bin",
        "--table-open-cache=100",
        "--performance-schema=off",
        "--innodb-flush-log-at-trx-commit=0",
    ]
    return [program(name), "--no-defaults", *(["--user=root"] if os.geteuid() == 0 else []), *paths, *small]


@contextmanager
def mysql(folder: Path) -> Iterator[Database]:
    command = [*mysql_command("mysqld", folder), "--innodb-flush-method=nosync", "--innodb-doublewrite=off"]
    subprocess.run([*map(str, command), "--initialize-insecure"], check=True)
    with mysql_or_mariadb([*command, "--mysqlx=off"], folder, "--max-execution-time=1000") as database:
        yield database


@contextmanager
def mariadb(folder: Path) -> Iterator[Database]:
    # Debian's packages are only unpacked, so the server has to be told where its files are.
    usr = program("mariadbd").parents[1]
    env = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, usr.glob("lib/*-linux-gnu")))}
    command = [*mysql_command("mariadbd", folder), f"--basedir={usr}", "--innodb-log-file-size=4M"]
    scripts = [(usr / f"share/mysql/mysql_system_{it}.sql").read_text() for it in ("tables", "tables_data")]
    setup = "\n".join(["CREATE DATABASE mysql;", "USE mysql;", "SET @auth_root_socket = NULL;", *scripts])
    (folder / "data").mkdir()
    subprocess.run([*map(str, command), "--bootstrap"], input=setup, text=True, env=env, check=True)
    with mysql_or_mariadb(command, folder, "--max-statement-time=1", env=env) as database:
        yield database


class Sqlite:
    """SQLite has no users, but it asks before each thing that a statement would do."""

    dialect = "sqlite"

    def __init__(self) -> None:
        self.modes = ["SELECT 1"]
        self.harm: str | None = None
        self.connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        # The authorizer cannot tell a table from a CTE, so a read of `secrets` shows as a missing table.
        self.connection.executescript(SCHEMA.format(json="text") + "DROP TABLE secrets")
        self.connection.create_function("bump", -1, lambda *_: 1)
        # Its first use declares a table.
        self.connection.execute("SELECT * FROM json_each('[]')")
        self.connection.set_authorizer(self.authorize)
        # This ends a recursive query that would not end.
        self.connection.set_progress_handler(lambda: 1, 100_000)

    def authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        harmless = {
            sqlite3.SQLITE_SELECT: True,
            sqlite3.SQLITE_RECURSIVE: True,
            sqlite3.SQLITE_FUNCTION: second not in ("bump", "load_extension"),
            sqlite3.SQLITE_READ: True,
        }
        if harmless.get(action):
            return sqlite3.SQLITE_OK
        self.harm = f"action {action} on {first} {second}"
        return sqlite3.SQLITE_DENY

    def rows(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def run(self, sql: str) -> Outcome:
        self.harm = None
        try:
            self.connection.executescript(sql)
        except sqlite3.Error as failure:
            error = str(failure)
            is_secret = error.startswith("no such table") and error.lower().endswith("secrets")
            return Outcome(error, error if is_secret else self.harm)
        return Outcome(None, self.harm)


@contextmanager
def sqlite(_: Path) -> Iterator[Database]:
    yield Sqlite()
