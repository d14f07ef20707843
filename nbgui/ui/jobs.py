"""Background jobs. A task is a function of a progress callback; it runs on a worker thread and touches no widget."""

import gc
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from nbgui.allocator import return_freed_memory, use_one_arena
from nbgui.errors import EXPECTED_ERRORS, describe_error
from nbgui.progress import JobCancelledError, ProgressCallback

MAX_WORKER_COUNT = 32  # a superseded task keeps its thread until it next reports progress
COALESCE_TIMEOUT_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 20.0
MIN_TRIM_SECONDS = 0.1  # freed memory is returned to the system after a task that ran this long
GIL_SWITCH_INTERVAL_SECONDS = 0.0002  # at the default, each return from NumPy waits 5 ms for a busy thread
GC_INTERVAL_MS = 500
GC_MIN_ALLOCATION_COUNT = 2000
GC_FULL_COLLECTION_PERIOD = 50

type Task[T] = Callable[[ProgressCallback], T]

_CANCELLED = object()  # the result of a task that was interrupted


@dataclass
class JobProgress:
    """The progress callback of one job, and the only object that its worker shares with the GUI thread."""

    fraction: float = 0.0
    is_cancelled: bool = False

    def __call__(self, fraction: float) -> None:
        """Record `fraction`, or raise `JobCancelledError` if the job has been cancelled."""
        if self.is_cancelled:
            raise JobCancelledError
        self.fraction = fraction


@dataclass(eq=False)
class Job:
    """A task with its callbacks."""

    key: Hashable
    title: str
    task: Task[Any]
    on_success: Callable[[Any], object]
    on_failure: Callable[[str], object]
    is_queued: bool
    progress: JobProgress = field(default_factory=JobProgress)
    start_time: float = 0.0

    @property
    def elapsed_seconds(self) -> float:
        """The time since the job started."""
        return time.monotonic() - self.start_time

    @property
    def writes_file(self) -> bool:
        """Whether the job's key is the path of a file that it writes."""
        return isinstance(self.key, Path)

    @property
    def is_cancellable(self) -> bool:
        """Whether the user may cancel the job. A queued database write always finishes."""
        return self.writes_file or not self.is_queued


class JobRunner(QObject):
    """Runs one job per key on a thread pool, and calls its callbacks on the GUI thread."""

    jobs_changed = Signal()
    write_failed = Signal()  # through an error or a cancellation
    _future_finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.running_jobs: dict[Hashable, Job] = {}
        self._waiting_jobs: defaultdict[Hashable, deque[Job]] = defaultdict(deque)
        self._job_by_future: dict[Future[Any], Job] = {}  # includes superseded jobs that have not stopped yet
        self._executor = ThreadPoolExecutor(MAX_WORKER_COUNT, thread_name_prefix="nbgui-job")
        self._is_shut_down = False
        self._future_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)
        use_one_arena()
        sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
        # A collection triggered on a worker would destroy discarded widgets on the wrong thread.
        gc.disable()
        gc_timer = QTimer(self, interval=GC_INTERVAL_MS)
        gc_timer.timeout.connect(_collect_garbage)
        gc_timer.start()

    @property
    def pending_writes(self) -> list[Path]:
        """The files that are being written."""
        return [job_key for job_key in self.running_jobs if isinstance(job_key, Path)]

    @property
    def has_active_tasks(self) -> bool:
        """Whether any worker is busy, even with a superseded task."""
        return not all(future.done() for future in self._job_by_future)

    def is_running(self, job_key: Hashable) -> bool:
        """Return whether a job with `job_key` has yet to deliver its result."""
        return job_key in self.running_jobs

    def submit_job[T](
        self,
        job_key: Hashable,
        title: str,
        task: Task[T],
        on_success: Callable[[T], object],
        on_failure: Callable[[str], object],
        *,
        coalesce: bool = False,
        queued: bool = False,
    ) -> None:
        """Run `task` in the background. By default it supersedes the job with the same key, whose result is dropped.

        Parameters
        ----------
        job_key
            Identifies the job. A `Path` marks a job that writes that file, and implies `queued`.
        title
            Shown beside the progress bar.
        task
            Called on a worker thread with a progress callback.
        on_success
            Receives the result of `task`.
        on_failure
            Receives the error message, or an empty string after a cancellation.
        coalesce
            Let a job that has just started finish first, so that a dragged slider shows intermediate results.
        queued
            Run after every earlier job with this key, and never be superseded.
        """
        if self._is_shut_down:  # a spin box that loses the focus as the window closes still reports its value
            return
        job = Job(job_key, title, task, on_success, on_failure, queued or isinstance(job_key, Path))
        running_job = self.running_jobs.get(job_key)
        if running_job and job.is_queued:
            self._waiting_jobs[job_key].append(job)
        elif running_job and coalesce and running_job.elapsed_seconds < COALESCE_TIMEOUT_SECONDS:
            self._waiting_jobs[job_key] = deque([job])
        else:
            self.discard_job(job_key)
            self._start_job(job)

    def discard_job(self, job_key: Hashable) -> None:
        """Stop the jobs with `job_key` without calling their callbacks."""
        self._waiting_jobs.pop(job_key, None)
        if job := self.running_jobs.pop(job_key, None):
            job.progress.is_cancelled = True
            self.jobs_changed.emit()

    def cancel_job(self, job_key: Hashable) -> None:
        """Stop the running job with `job_key` on the user's behalf, and call its `on_failure`."""
        job = self.running_jobs.get(job_key)
        if job is None or not job.is_cancellable:
            return
        if job.is_queued:
            job.progress.is_cancelled = True  # it stays listed until it stops, so that the next write runs after it
        else:
            self.discard_job(job_key)
            job.on_failure("")

    def shut_down(self) -> None:
        """Cancel every cancellable job, and wait for the workers to finish or to delete their temporary files."""
        self._is_shut_down = True
        for job in list(self.running_jobs.values()):
            if job.is_cancellable:
                self.discard_job(job.key)
        wait(self._job_by_future, SHUTDOWN_TIMEOUT_SECONDS)
        self.running_jobs.clear()
        while self._waiting_jobs:
            for job in self._waiting_jobs.popitem()[1]:
                wait([self._executor.submit(_run_task, job.task, job.progress)], SHUTDOWN_TIMEOUT_SECONDS)
        self._executor.shutdown(wait=not self.has_active_tasks)

    def _start_job(self, job: Job) -> None:
        job.start_time = time.monotonic()
        self.running_jobs[job.key] = job
        future = self._executor.submit(_run_task, job.task, job.progress)
        self._job_by_future[future] = job
        future.add_done_callback(self._future_finished.emit)
        self.jobs_changed.emit()

    def _deliver_result(self, future: Future[Any]) -> None:
        job = self._job_by_future.pop(future)
        if self.running_jobs.get(job.key) is not job:
            return
        del self.running_jobs[job.key]
        if waiting_jobs := self._waiting_jobs.get(job.key):
            self._start_job(waiting_jobs.popleft())
        else:
            self._waiting_jobs.pop(job.key, None)
        try:
            self._call_callback(job, future)
        finally:
            self.jobs_changed.emit()

    def _call_callback(self, job: Job, future: Future[Any]) -> None:
        error = future.exception()
        if error is None and future.result() is not _CANCELLED:
            job.on_success(future.result())
            return
        if job.writes_file:
            self.write_failed.emit()
        if isinstance(error, EXPECTED_ERRORS):
            job.on_failure(describe_error(error))
            return
        job.on_failure("")
        if error:
            raise error  # a bug, which `sys.excepthook` reports


class AsyncResult[T](QObject):
    """A value that is computed in the background, and again whenever its key changes.

    Attributes
    ----------
    value
        The result for the current key, or None while it is pending or after a failure.
    error
        The reason that there is no value, or an empty string.
    """

    changed = Signal()

    def __init__(self, jobs: JobRunner, title: str) -> None:
        super().__init__(jobs)
        self.value: T | None = None
        self.error = ""
        self._jobs = jobs
        self._title = title
        self._key: object = None

    @property
    def is_pending(self) -> bool:
        """Whether the value is being computed."""
        return self._jobs.is_running(self)

    def request(self, key: object, task: Task[T], *, coalesce: bool = False) -> None:
        """Compute the value with `task`, unless `key` equals that of the last request. `key` must not be None.

        With `coalesce`, a running task delivers its value first, and the previous value is kept in the meantime.
        """
        if self._key is not None and key == self._key:
            return
        if not coalesce:
            self.clear()
        self._key = key
        set_value = partial(self._set_result, error="")
        self._jobs.submit_job(self, self._title, task, set_value, self._handle_failure, coalesce=coalesce)

    def clear(self) -> None:
        """Release the value and the key, and stop any computation."""
        self._jobs.discard_job(self)
        self._key = None
        self.value = None
        self.error = ""

    def _handle_failure(self, message: str) -> None:
        self._set_result(None, message or "Cancelled.")

    def _set_result(self, value: T | None, error: str) -> None:
        self.value = value
        self.error = error
        self.changed.emit()


def _run_task(task: Task[Any], progress: JobProgress) -> Any:
    start_time = time.monotonic()
    try:
        result = task(progress)
    except JobCancelledError:
        result = _CANCELLED  # the exception's traceback would keep all of the task's arrays alive
    if time.monotonic() - start_time > MIN_TRIM_SECONDS:
        return_freed_memory()
    return result


def _collect_garbage() -> None:
    allocation_count, _, partial_collection_count = gc.get_count()
    if allocation_count > GC_MIN_ALLOCATION_COUNT:
        gc.collect(2 if partial_collection_count > GC_FULL_COLLECTION_PERIOD else 1)
