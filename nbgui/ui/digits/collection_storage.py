"""The collections' database as the window uses it: every read and write runs on a worker, in order."""

from collections import deque
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from nbgui.digits.collections.collection import TAUGHT_KEY, Collection, CollectionChange
from nbgui.digits.collections.repository import CollectionRepository
from nbgui.progress import ProgressCallback
from nbgui.ui.jobs import JobRunner

STORAGE_JOB = "collection storage"


@dataclass(frozen=True)
class StorageSnapshot:
    """The result of a read."""

    names: dict[str, str]  # of the custom collections, by key
    collections: dict[str, Collection]  # the requested ones that have changed since they were last seen
    revisions: dict[str, str]


@dataclass(eq=False)
class _Write:
    key: str
    execute: Callable[[], tuple[str, str] | None]  # returns the revisions before and after, or None for a deletion
    revisions: tuple[str, str] | None = None
    is_done: bool = False


class AsyncRepository(QObject):
    """A queue of operations on a `CollectionRepository`.

    A write that fails stays in the queue, with those behind it, and is tried again with the next one.
    """

    error_occurred = Signal(str)  # in a read, or in a damaged file that has been repaired
    write_failed = Signal(str)
    conflict_detected = Signal()  # another window has changed a collection that this one has just written

    def __init__(self, jobs: JobRunner) -> None:
        super().__init__(jobs)
        self._jobs = jobs
        self._repository = CollectionRepository(self.error_occurred.emit)
        self._revisions: dict[str, str] = {}
        self._pending_writes: deque[_Write] = deque()
        self.has_failed = False

    @property
    def unsaved_keys(self) -> set[str]:
        """The collections whose state in the window is ahead of the database."""
        return {write.key for write in self._pending_writes}

    def read_snapshot(self, keys: Set[str], name: str | None, on_success: Callable[[StorageSnapshot], object]) -> None:
        """List the collections, and load those in `keys` or with `name` unless their last revision has been seen."""
        known_revisions = dict(self._revisions)

        def read(progress: ProgressCallback) -> StorageSnapshot:
            headers = self._repository.load_headers()
            collections = {}
            for key, header in headers.items():
                is_outdated = (key in keys or header.name == name) and header.revision != known_revisions.get(key)
                if is_outdated and (collection := self._repository.load_collection(key)):
                    collections[key] = collection
            names = {key: header.name for key, header in headers.items() if key != TAUGHT_KEY}
            return StorageSnapshot(names, collections, {key: headers[key].revision for key in collections})

        def deliver_snapshot(snapshot: StorageSnapshot) -> None:
            for key in self.unsaved_keys:
                snapshot.collections.pop(key, None)
                snapshot.revisions.pop(key, None)
            self._revisions |= snapshot.revisions
            on_success(snapshot)

        title = "Opening the collections"
        self._jobs.submit_job(STORAGE_JOB, title, read, deliver_snapshot, self.error_occurred.emit, queued=True)

    def save_change(self, collection: Collection, change: CollectionChange) -> None:
        """Store a `change` that has already been applied to `collection`, which may be new."""
        self._pending_writes.append(_Write(collection.key, partial(self._repository.save_change, collection, change)))
        self.flush_writes()

    def delete_collection(self, key: str) -> None:
        """Delete a collection with its drawings."""
        self._pending_writes.append(_Write(key, partial(self._repository.delete_collection, key)))
        self.flush_writes()

    def flush_writes(self, on_success: Callable[[], object] | None = None) -> None:
        """Run the pending writes, and then `on_success` if all of them succeeded."""
        writes = list(self._pending_writes)

        def execute_writes(progress: ProgressCallback) -> None:
            for write in writes:
                if not write.is_done:
                    write.revisions = write.execute()
                    write.is_done = True

        def handle_success(_: None) -> None:
            self.has_failed = False
            self._confirm_writes(writes)
            if on_success:
                on_success()

        def handle_failure(message: str) -> None:
            self.has_failed = True
            self._confirm_writes(writes)
            self.write_failed.emit(message)

        title = "Saving the drawings"
        self._jobs.submit_job(STORAGE_JOB, title, execute_writes, handle_success, handle_failure, queued=True)

    def _confirm_writes(self, writes: list[_Write]) -> None:
        has_conflict = False
        while self._pending_writes and self._pending_writes[0].is_done and self._pending_writes[0] in writes:
            write = self._pending_writes.popleft()
            known_revision = self._revisions.pop(write.key, None)
            if write.revisions and write.revisions[0] in ("", known_revision):
                self._revisions[write.key] = write.revisions[1]
            elif write.revisions:
                has_conflict = True
        if has_conflict:
            self.conflict_detected.emit()
