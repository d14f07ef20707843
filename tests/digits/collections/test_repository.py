import shutil
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nbgui.digits.collections.collection import EMPTY_TAUGHT_DIGITS, TEXTBOOK_SETTINGS, CollectionChange, Drawing
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.errors import UserError
from tests.support.fuzzing import find_unexpected_errors
from tests.support.samples import PROJECT_ROOT
from tests.support.symbols import make_collection, make_shape_collection, make_shape_drawing

PAGE_SIZE = 4096
SHAPES = make_shape_collection(settings=TEXTBOOK_SETTINGS)
RELEASED_DIRECTORY = PROJECT_ROOT / "tests/released"
CORRUPTIONS = {
    "last page missing": lambda content: content[:-PAGE_SIZE],
    "truncated": lambda content: content[:-100],
    "last page zeroed": lambda content: content[:-PAGE_SIZE] + bytes(PAGE_SIZE),
    "page overwritten": lambda content: content[: 12 * PAGE_SIZE] + b"x" * PAGE_SIZE + content[13 * PAGE_SIZE :],
}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def repository(tmp_path, warnings):
    return CollectionRepository(warnings.append, tmp_path)


def make_random_drawings(count, author=""):
    """Make drawings that compress to about the size of real ones."""
    rng = np.random.default_rng(0)
    return [Drawing(rng.bytes(200).ljust(784, b"\0"), str(index % 10), author) for index in range(count)]


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def write_version_1(directory, drawings):
    path = directory / "taught.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("CREATE TABLE drawings (label INTEGER, greys BLOB UNIQUE); PRAGMA user_version = 1;")
        rows = [(int(drawing.label), zlib.compress(drawing.pixels)) for drawing in drawings]
        database.executemany("INSERT INTO drawings VALUES (?, ?)", rows)
    return path


def apply_and_save(repository, collection, change):
    changed = collection.apply_change(change)
    repository.save_change(changed, change)
    return changed


def get_content(collection):
    return collection.name, collection.classes, collection.drawings, collection.settings


def test_reading_creates_no_file(repository, tmp_path):
    assert repository.load_headers() == {}
    assert repository.load_taught_digits() is EMPTY_TAUGHT_DIGITS
    assert repository.count_drawings("x") == 0
    assert not list(tmp_path.iterdir())


def test_every_change_is_stored(repository):
    collection = apply_and_save(repository, SHAPES, CollectionChange())
    other_collection = apply_and_save(repository, make_shape_collection(name="Other"), CollectionChange())
    for plan_change in (
        lambda collection: collection.plan_addition([make_shape_drawing("peak", 7, author="ana")], ["empty"]),
        lambda collection: collection.plan_class_rename("peak", "山"),
        lambda collection: collection.plan_removal([make_shape_drawing("ring")]),
        lambda collection: collection.plan_class_deletion("cross"),
    ):
        collection = apply_and_save(repository, replace(collection, name="Renamed"), plan_change(collection))
    assert get_content(repository.load_collection(collection.key)) == get_content(collection)
    assert (repository.count_drawings(collection.key), collection.author_counts["ana"]) == (6, 1)

    repository.delete_collection(collection.key)
    assert (list(repository.load_headers()), repository.count_drawings(collection.key)) == ([other_collection.key], 0)
    assert get_content(repository.load_collection(other_collection.key)) == get_content(other_collection)


def test_save_change_returns_previous_and_new_revision(repository):
    no_revision, first_revision = repository.save_change(SHAPES, CollectionChange())
    previous_revision, second_revision = repository.save_change(SHAPES, CollectionChange())
    assert (no_revision, previous_revision) == ("", first_revision)
    assert repository.load_headers()[SHAPES.key].revision == second_revision != first_revision


def test_changes_from_two_windows_are_merged(repository):
    repository.save_change(SHAPES, CollectionChange())
    apply_and_save(repository, SHAPES, SHAPES.plan_addition([make_shape_drawing("zigzag")], ["a"]))
    apply_and_save(repository, SHAPES, SHAPES.plan_addition([make_shape_drawing("ring", 8)], ["b"]))
    stored = repository.load_collection(SHAPES.key)
    assert (stored.classes[3:], len(stored.labels)) == (("a", "zigzag", "b"), 11)


def test_concurrent_first_writes_are_not_corruption(tmp_path, warnings):
    def teach_drawing(drawing):
        repository = CollectionRepository(warnings.append, tmp_path)
        apply_and_save(repository, repository.load_taught_digits(), EMPTY_TAUGHT_DIGITS.plan_addition([drawing]))

    for name in ("collections.sqlite", "taught.sqlite"):  # SQLite leaves a file empty until its first commit
        (tmp_path / name).touch()
    drawings = make_random_drawings(6)
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(teach_drawing, drawings))
    stored = CollectionRepository(warnings.append, tmp_path).load_taught_digits()
    assert (set(stored.drawings), warnings) == (set(drawings), [])


def test_threads_repair_corrupt_file_once(repository, warnings):
    def teach_drawing(drawing):
        apply_and_save(repository, EMPTY_TAUGHT_DIGITS, EMPTY_TAUGHT_DIGITS.plan_addition([drawing]))

    repository.path.write_bytes(b"x" * 5000)
    drawings = make_random_drawings(6)
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(teach_drawing, drawings))
    assert (set(repository.load_taught_digits().drawings), len(warnings)) == (set(drawings), 1)


def test_interrupted_write_is_rolled_back(repository, warnings):
    repository.save_change(SHAPES, CollectionChange())
    script = (
        "import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1]); database.execute('PRAGMA cache_size=1')\n"
        "database.execute('UPDATE drawings SET greys = randomblob(99999)'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, repository.path], check=False).returncode == 9
    assert (get_content(repository.load_collection(SHAPES.key)), warnings) == (get_content(SHAPES), [])


@pytest.mark.parametrize("corrupt_content", CORRUPTIONS.values(), ids=CORRUPTIONS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_corrupt_page_loses_only_its_drawings(repository, warnings, tmp_path, corrupt_content, version):
    drawings = make_random_drawings(300, "ana" if version == 3 else "")
    path = write_version_1(tmp_path, drawings) if version == 1 else repository.path
    if version > 1:
        apply_and_save(repository, EMPTY_TAUGHT_DIGITS, EMPTY_TAUGHT_DIGITS.plan_addition(drawings))
    if version == 2:
        execute_sql(path, "ALTER TABLE drawings DROP COLUMN author")
        execute_sql(path, "PRAGMA user_version = 2")
    damaged_content = corrupt_content(path.read_bytes())
    path.write_bytes(damaged_content)

    recovered = repository.load_taught_digits().drawings
    assert len(recovered) >= 280
    assert set(recovered) <= set(drawings)
    if len(recovered) < 300:
        assert f"recovered: {len(recovered)}." in warnings[0]
        assert damaged_content in [file.read_bytes() for file in tmp_path.iterdir()]
    warning_count = len(warnings)
    assert (repository.load_taught_digits().drawings, len(warnings)) == (recovered, warning_count)


def test_drawings_survive_corrupt_header(repository, warnings):
    repository.save_change(SHAPES, CollectionChange())
    execute_sql(repository.path, "UPDATE collections SET header = '{'")
    assert [header.name for header in repository.load_headers().values()] == ["Recovered drawings 1"]
    assert (repository.load_collection(SHAPES.key).drawings, len(warnings)) == (SHAPES.drawings, 1)


def test_invalid_file_is_backed_up(repository, warnings, tmp_path):
    repository.path.write_bytes(b"x" * 5000)
    repository.save_change(SHAPES, CollectionChange())
    (backup_path,) = tmp_path.glob("collections-damaged-*")
    assert (backup_path.read_bytes(), repository.count_drawings(SHAPES.key)) == (b"x" * 5000, 9)
    assert str(backup_path) in warnings[0]


def test_version_1_is_imported_once(repository, warnings, tmp_path):
    drawings = make_random_drawings(30)
    path = write_version_1(tmp_path, drawings)
    original_content = path.read_bytes()
    taught = repository.load_taught_digits()
    assert (list(taught.drawings), warnings) == (drawings, [])
    apply_and_save(repository, taught, taught.plan_removal(drawings))
    assert (repository.load_taught_digits().drawings, path.read_bytes()) == ((), original_content)


@pytest.mark.parametrize("file_name", ["9fc1f5a/user/taught.sqlite", "fc9054b/user/collections.sqlite"])
def test_released_store_loads_whole_and_accepts_authors(repository, warnings, tmp_path, file_name):
    def load_drawings():
        return [drawing for key in repository.load_headers() for drawing in repository.load_collection(key).drawings]

    rows = execute_sql(shutil.copy(RELEASED_DIRECTORY / file_name, tmp_path), "SELECT greys, label FROM drawings")
    expected = [Drawing(zlib.decompress(content), str(label)) for content, label in rows]
    assert sorted(load_drawings()) == sorted(expected) != []

    drawing = make_shape_drawing("ring", label="0", author="ana")
    apply_and_save(repository, repository.load_taught_digits(), EMPTY_TAUGHT_DIGITS.plan_addition([drawing]))
    assert (sorted(load_drawings()), warnings) == (sorted([*expected, drawing]), [])
    assert execute_sql(repository.path, "PRAGMA user_version") == [(3,)]


def test_newer_file_is_left_unchanged(repository):
    repository.save_change(SHAPES, CollectionChange())
    execute_sql(repository.path, "PRAGMA user_version = 4")
    original_content = repository.path.read_bytes()
    with pytest.raises(UserError, match="newer nbgui, in format 4"):
        repository.load_headers()
    with pytest.raises(UserError, match="newer nbgui, in format 4"):
        repository.save_change(make_collection([]), CollectionChange())
    assert repository.path.read_bytes() == original_content


@pytest.mark.slow
def test_fuzzed_store_raises_only_user_errors(repository):
    def use_store(_):
        for key in repository.load_headers():
            repository.load_collection(key)
        repository.save_change(SHAPES, CollectionChange())

    repository.save_change(SHAPES, CollectionChange())
    assert find_unexpected_errors(repository.path, repository.path.read_bytes(), use_store) == {}
