"""SQLite or PostgreSQL behind two verbs: read, and run a durable transaction."""

import fcntl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import URL, Connection, Engine, Executable, Row, Select, create_engine, event, exc, make_url

from schemas.settings import SetupError

# Long enough to outlast any healthy transaction, short enough that a caller gets a 503 rather than a hang.
LOCK_WAIT_SECONDS = 5
# A paused process must not keep its row locks from everyone else.
IDLE_TRANSACTION_SECONDS = 10
READ_CONNECTIONS = 8
WRITE_CONNECTIONS = 4

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


class UnavailableError(Exception):
    """SQL or Redis did not do what was asked. Nothing changed."""


class CommitInDoubtError(UnavailableError):
    """The commit raised, so it may or may not have taken effect."""


class Database:
    def __init__(self, database_url: str) -> None:
        try:
            url = make_url(database_url)
        except (exc.ArgumentError, ValueError):
            raise SetupError("DATABASE_URL: Not a valid URL.") from None
        self._sqlite_path = url.database if url.get_backend_name() == "sqlite" else None
        self._turn = threading.Lock()
        self._sql: dict[AnySelect, str] = {}
        connect = _sqlite_engine if self._sqlite_path else _postgresql_engine
        # Two pools, so that writers who wait for a lock never keep a replay from its read.
        self._reader = connect(url, pool_size=READ_CONNECTIONS, isolation_level="AUTOCOMMIT", pool_reset_on_return=None)
        self._writer = connect(url, pool_size=WRITE_CONNECTIONS, pool_pre_ping=not self._sqlite_path)

    def rows(self, statement: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[AnyRow]:
        # A connection that died in the pool fails once, and takes the other dead ones with it.
        for is_last_try in (False, True):
            try:
                with self._reader.connect() as connection:
                    return connection.execute(statement, parameters).all()
            except _OUTAGES as error:
                if is_last_try or not getattr(error, "connection_invalidated", False):
                    raise UnavailableError from error
        raise UnavailableError

    def row(self, statement: Executable, parameters: Mapping[str, Any] | None = None) -> AnyRow | None:
        return next(iter(self.rows(statement, parameters)), None)

    def values(self, statement: AnySelect, parameters: Mapping[str, Any]) -> Sequence[Any] | None:
        """`row`, at a fifth of the cost, for a module's constant statement. SQLite's booleans stay 0 and 1."""
        if statement not in self._sql:
            self._sql[statement] = str(statement.compile(self._reader))
        with suppress(self._reader.dialect.loaded_dbapi.Error, *_OUTAGES):
            with closing(self._reader.raw_connection()) as connection:
                found: list[Sequence[Any]] = connection.execute(self._sql[statement], parameters).fetchall()
            return found[0] if found else None
        # The general path knows which failures are outages, and replaces dead connections.
        return self.row(statement, parameters)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        turn: AbstractContextManager[None] = self._sqlite_turn() if self._sqlite_path else nullcontext()
        try:
            with turn, self._writer.connect() as connection:
                if self._sqlite_path:
                    # SQLite ignores FOR UPDATE and FOR SHARE. Holding its one write lock gives the same guarantees.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                try:
                    connection.commit()
                except Exception as error:
                    connection.invalidate()
                    raise CommitInDoubtError from error
        except _OUTAGES as error:
            raise UnavailableError from error

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    @contextmanager
    def _sqlite_turn(self) -> Iterator[None]:
        """Queue for the write lock. SQLite's own waiting is sleep and retry, which starves some writers."""
        if not self._turn.acquire(timeout=LOCK_WAIT_SECONDS):
            raise UnavailableError
        try:
            with open(f"{self._sqlite_path}-turn", "ab", buffering=0) as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                yield
        finally:
            self._turn.release()


def _sqlite_engine(url: URL, **options: Any) -> Engine:
    connect_args = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}
    set_up = ["PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL", "PRAGMA foreign_keys=ON"]
    return _engine(url, connect_args, set_up, options | {"paramstyle": "named"})


def _postgresql_engine(url: URL, **options: Any) -> Engine:
    connect_args = {
        "connect_timeout": LOCK_WAIT_SECONDS,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 10,
        "target_session_attrs": "primary",
    }
    set_up = [
        f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'",
        f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'",
        # Counting under a lock needs each statement to see what was committed before it.
        "SET default_transaction_isolation = 'read committed'",
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
    ]
    return _engine(url.set(drivername="postgresql+psycopg"), connect_args, set_up, options)


def _engine(url: URL, connect_args: dict[str, Any], set_up: list[str], options: dict[str, Any]) -> Engine:
    engine = create_engine(
        url, connect_args=connect_args, hide_parameters=True, max_overflow=0, pool_timeout=LOCK_WAIT_SECONDS, **options
    )

    @event.listens_for(engine, "connect")
    def set_up_connection(connection: Any, _: Any) -> None:
        for statement in set_up:
            connection.execute(statement)
        connection.commit()

    return engine
