"""Storage of the user's collections in one SQLite file, with migration and recovery from corruption.

Each change is one transaction, so several windows can share the file. `PRAGMA user_version` holds the format version.
"""

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
lazy import hashlib
lazy import shutil

import msgspec

from nbgui.digits.collections.collection import (
    EMPTY_TAUGHT_DIGITS,
    TAUGHT_KEY,
    Collection,
    CollectionChange,
    CollectionSettings,
    Drawing,
    extend_classes,
)
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.features import PIXEL_COUNT
from nbgui.errors import UserError
from nbgui.paths import USER_DIRECTORIES, write_atomically
from nbgui.serialization import Record

DATABASE_VERSION = 3
VERSION_1_FILE_NAME = "taught.sqlite"
# The statements that produce each format version from the previous one. Version 1 was a different file.
SCHEMA_MIGRATIONS = {
    2: (
        "CREATE TABLE collections (key TEXT PRIMARY KEY, header TEXT)",
        "CREATE TABLE drawings (collection TEXT, digest BLOB, label TEXT, greys BLOB, UNIQUE (collection, digest))",
    ),
    3: ("ALTER TABLE drawings ADD COLUMN author TEXT DEFAULT ''",),
}
RECOVERED_NAME = "Recovered drawings"
LOCK_TIMEOUT_SECONDS = 20  # for another window's write
CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
PAGE_SIZE_FIELD = slice(16, 18)  # in the SQLite file header
PAGE_COUNT_FIELD = slice(28, 32)
MAX_MISSING_BYTES = 2**28  # at the end of a truncated file
MAX_UNREADABLE_ROW_COUNT = 5000  # consecutive rows, after which recovery abandons the table

type Row = tuple[Any, ...]


class CorruptDatabaseError(UserError):
    """The content of the file is invalid, as opposed to a disk, permission or locking error."""


class CollectionHeader(Record, frozen=True):
    """A collection without its drawings. The field names are stored keys."""

    name: str
    classes: tuple[str, ...]
    settings: CollectionSettings
    revision: str = ""  # changes at each write, so that another window knows when to reload

    @classmethod
    def from_collection(cls, collection: Collection) -> CollectionHeader:
        """Create the header of `collection`, with a new revision."""
        return cls(collection.name, collection.classes, collection.settings, os.urandom(6).hex())


class CollectionRepository:
    """Loads and saves collections. Any thread may call it; calls are serialized.

    Parameters
    ----------
    warn
        Receives a message, on the calling thread, after a corrupt file has been backed up and rebuilt.
    directory
        The directory of the database. The default is the user's data directory.
    """

    def __init__(self, warn: Callable[[str], object], directory: Path | None = None) -> None:
        self.path = (directory or USER_DIRECTORIES.user_data_path) / "collections.sqlite"
        self._warn = warn
        self._lock = threading.RLock()  # a repair replaces the file, which SQLite's own locks do not cover

    def load_headers(self) -> dict[str, CollectionHeader]:
        """Load the header of every collection by its key, oldest first."""
        version_1_path = self.path.with_name(VERSION_1_FILE_NAME)
        with self._lock:
            headers: dict[str, CollectionHeader] = self._run_query(_select_headers, {})
            if TAUGHT_KEY in headers or not version_1_path.exists():
                return headers
            self._import_version_1(version_1_path)
            return self._run_query(_select_headers, {})

    def load_collection(self, key: str) -> Collection | None:
        """Load the collection with this `key`, or return None if there is none."""
        return self._run_query(lambda database: _select_collection(database, key), None)

    def load_taught_digits(self) -> Collection:
        """Load the collection of corrections, which is empty if none has been stored."""
        collection = self.load_collection(TAUGHT_KEY) if TAUGHT_KEY in self.load_headers() else None
        return collection or EMPTY_TAUGHT_DIGITS

    def count_drawings(self, key: str) -> int:
        """Count the drawings of a collection without loading them."""
        query = "SELECT count(*) FROM drawings WHERE collection = ?"
        return self._run_query(lambda database: int(database.execute(query, (key,)).fetchone()[0]), 0)

    def save_change(self, collection: Collection, change: CollectionChange) -> tuple[str, str]:
        """Store a `change` that has been applied to `collection`, and return the previous and the new revision."""
        return self._run_update(lambda database: _write_change(database, collection, change))

    def delete_collection(self, key: str) -> None:
        """Delete a collection and its drawings."""

        def delete_rows(database: sqlite3.Connection) -> None:
            database.execute("DELETE FROM drawings WHERE collection = ?", (key,))
            database.execute("DELETE FROM collections WHERE key = ?", (key,))

        self._run_update(delete_rows)

    def _run_query[T](self, query: Callable[[sqlite3.Connection], T], default: T) -> T:
        def run_transaction() -> T:
            with _open_transaction(self.path, DATABASE_VERSION) as (database, version):
                return query(database) if version else default  # version 0: another window's first write is pending

        return self._retry_after_repair(run_transaction) if self.path.exists() else default

    def _run_update[T](self, update: Callable[[sqlite3.Connection], T]) -> T:
        def run_transaction() -> T:
            with _open_transaction(self.path, DATABASE_VERSION, write=True) as (database, version):
                _migrate_schema(database, version)
                return update(database)

        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self._retry_after_repair(run_transaction)

    def _retry_after_repair[T](self, operation: Callable[[], T]) -> T:
        with self._lock:
            try:
                return operation()
            except CorruptDatabaseError:
                self._repair_database()
                return operation()

    def _repair_database(self) -> None:
        backup_path = self.path.with_name(f"collections-damaged-{time.time_ns()}.sqlite")
        shutil.copyfile(self.path, backup_path)
        collections = _recover_collections(backup_path)
        with (
            write_atomically(self.path) as temporary_path,
            _open_transaction(temporary_path, DATABASE_VERSION, write=True) as (database, version),
        ):
            _migrate_schema(database, version)
            for collection in collections:
                _write_change(database, collection, CollectionChange())
        self._warn_of_corruption(sum(len(collection.labels) for collection in collections), backup_path)

    def _import_version_1(self, path: Path) -> None:
        """Copy the taught digits of format version 1, and leave their file unchanged."""
        try:
            with _open_transaction(path, max_version=1) as (database, version):
                rows = database.execute("SELECT * FROM drawings ORDER BY rowid").fetchall() if version else []
            is_intact = True
        except CorruptDatabaseError:
            rows = _recover_rows(path, "drawings")
            is_intact = False
        drawings = tuple(
            Drawing(pixels, str(row[0]))
            for row in rows
            if str(row[0]) in DIGIT_CLASSES and (pixels := _decompress_pixels(row[-1]))
        )
        self.save_change(EMPTY_TAUGHT_DIGITS, CollectionChange(added=drawings))
        if not is_intact or len(drawings) < len(rows):
            self._warn_of_corruption(len(drawings), path)

    def _warn_of_corruption(self, recovered_count: int, corrupt_path: Path) -> None:
        self._warn(
            f"The file of your drawings was damaged. Drawings recovered: {recovered_count:,}. "
            f"The damaged file is {corrupt_path}."
        )


@contextmanager
def _open_transaction(
    path: Path, max_version: int, *, write: bool = False
) -> Generator[tuple[sqlite3.Connection, int]]:
    """Yield a connection in a transaction, and the format version, which is 0 for an empty file."""
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as database, database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > max_version:
                raise UserError(f"{path} was saved by a newer nbgui, in format {version}. Update nbgui to open it.")
            yield database, version
    except (sqlite3.Error, UnicodeError) as error:
        primary_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        error_type = CorruptDatabaseError if primary_code in CORRUPTION_ERROR_CODES else UserError
        raise error_type(f"The drawings in {path} could not be {'saved' if write else 'read'}: {error}.") from None


def _migrate_schema(database: sqlite3.Connection, version: int) -> None:
    for target_version, statements in SCHEMA_MIGRATIONS.items():
        if version < target_version:
            for statement in statements:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {target_version}")


def _select_headers(database: sqlite3.Connection) -> dict[str, CollectionHeader]:
    headers = {}
    for key, text in database.execute("SELECT key, header FROM collections ORDER BY rowid"):
        if not (header := _decode_header(text)):
            raise CorruptDatabaseError(f"The header of the collection {key!r} is damaged.")
        headers[key] = header
    return headers


def _select_collection(database: sqlite3.Connection, key: str) -> Collection | None:
    if not (header := _select_headers(database).get(key)):
        return None
    rows = database.execute("SELECT * FROM drawings WHERE collection = ? ORDER BY rowid", (key,)).fetchall()
    collection = _build_collection(key, header, rows)
    if damaged_count := len(rows) - len(collection.labels):
        raise CorruptDatabaseError(f"{damaged_count:,} drawings of the collection {key!r} are damaged.")
    return collection


def _write_change(database: sqlite3.Connection, collection: Collection, change: CollectionChange) -> tuple[str, str]:
    key = collection.key
    header = CollectionHeader.from_collection(collection)
    if stored_header := _select_headers(database).get(key):
        header = msgspec.structs.replace(header, classes=change.apply_to_classes(stored_header.classes))
    database.execute(
        "INSERT INTO collections VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET header = excluded.header",
        (key, msgspec.json.encode(header).decode()),
    )
    database.executemany(
        "DELETE FROM drawings WHERE collection = ? AND digest = ?",
        ((key, _compute_digest(drawing)) for drawing in change.deleted),
    )
    # A collection that is new, or that another window has deleted, is written whole.
    added = change.added if stored_header else (*collection.drawings, *change.added)
    database.executemany(
        "INSERT INTO drawings VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (collection, digest) DO UPDATE SET label = excluded.label",
        (
            (key, _compute_digest(drawing), drawing.label, zlib.compress(drawing.pixels), drawing.author)
            for drawing in dict.fromkeys(added)
        ),
    )
    return stored_header.revision if stored_header else "", header.revision


def _compute_digest(drawing: Drawing) -> bytes:
    return hashlib.blake2b(drawing.pixels, digest_size=12).digest()


def _decode_header(text: object) -> CollectionHeader | None:
    try:
        return msgspec.json.decode(str(text), type=CollectionHeader)
    except msgspec.DecodeError:
        return None


def _decompress_pixels(content: object) -> bytes | None:
    """Return the pixels, or None if their checksum or length is wrong."""
    try:
        pixels = zlib.decompress(content) if isinstance(content, bytes) else b""
    except zlib.error:
        return None
    return pixels if len(pixels) == PIXEL_COUNT else None


def _build_collection(key: str, header: CollectionHeader, rows: Iterable[Row]) -> Collection:
    """Build a collection from the valid `rows` of the table `drawings`. Rows of format version 2 have no author."""
    labels = {}
    authors = {}
    for row in rows:
        match row:
            case (_, _, str(label), content, *author) if pixels := _decompress_pixels(content):
                if key != TAUGHT_KEY or label in DIGIT_CLASSES:
                    labels[pixels] = label
                    if author and author[0]:
                        authors[pixels] = str(author[0])
    if key == TAUGHT_KEY:
        return replace(EMPTY_TAUGHT_DIGITS, labels=labels, authors=authors)
    return Collection(header.name, extend_classes(labels, header.classes), labels, header.settings, key, authors)


def _recover_collections(path: Path) -> list[Collection]:
    """Rebuild the collections from the readable rows. Drawings whose header is lost get a new one."""
    headers = {str(row[0]): _decode_header(row[-1]) for row in _recover_rows(path, "collections")}
    rows_by_key: dict[str, list[Row]] = {key: [] for key in headers}
    for row in _recover_rows(path, "drawings"):
        rows_by_key.setdefault(str(row[0]), []).append(row)
    collections = []
    for ordinal, (key, rows) in enumerate(rows_by_key.items(), 1):
        header = headers.get(key) or CollectionHeader(f"{RECOVERED_NAME} {ordinal}", (), CollectionSettings())
        collections.append(_build_collection(key, header, rows))
    return collections


def _recover_rows(path: Path, table: str) -> list[Row]:
    """Read the rows of `table` that are on intact pages, in order, from an in-memory copy of the file."""
    rows: list[Row] = []
    content = _pad_truncated_database(path.read_bytes())
    if not content:
        return rows
    query = f"SELECT rowid, * FROM {table} NOT INDEXED WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        try:
            database.execute(f"SELECT * FROM {table} LIMIT 0")
        except sqlite3.Error, UnicodeError:  # the schema is lost
            return rows
        rowid = 0
        unreadable_count = 0
        while unreadable_count < MAX_UNREADABLE_ROW_COUNT:
            try:
                row = database.execute(query, (rowid,)).fetchone()
            except sqlite3.Error, UnicodeError, OverflowError:
                rowid += 1
                unreadable_count += 1
                continue
            if row is None:
                break
            rows.append(row[1:])
            rowid = max(row[0], rowid) + 1
            unreadable_count = 0
    return rows


def _pad_truncated_database(content: bytes) -> bytes:
    """Pad `content` with zeros to the length in its header, because SQLite rejects a shorter file entirely."""
    length = int.from_bytes(content[PAGE_SIZE_FIELD]) * int.from_bytes(content[PAGE_COUNT_FIELD])
    return content.ljust(length, b"\0") if length <= len(content) + MAX_MISSING_BYTES else content
