import threading
from functools import partial
from pathlib import Path

import pytest

from nbgui.errors import UserError
from nbgui.ui.controller import Controller
from nbgui.ui.jobs import AsyncResult
from tests.support.driving import run_event_loop, wait_until


def make_blocked_task(event, result="first"):
    """Return a task that reports progress until `event` is set."""

    def run_task(progress):
        while not event.wait(0.002):
            progress(0.5)
        return result

    return run_task


def raise_error(error, progress):
    raise error


def wait_until_idle(jobs):
    wait_until(lambda: not jobs.running_jobs and not jobs.has_active_tasks)
    run_event_loop()


@pytest.fixture
def events():
    return []


@pytest.fixture
def submit_job(jobs, events):
    def submit_recorded_job(job_key, task, **options):
        jobs.submit_job(job_key, "Job", task, events.append, lambda text: events.append(("failed", text)), **options)

    return submit_recorded_job


def test_task_runs_on_worker_and_callback_on_gui_thread(jobs):
    threads = []
    jobs.submit_job(
        "key",
        "Job",
        lambda _: threading.current_thread(),
        lambda worker: threads.extend([worker, threading.current_thread()]),
        print,
    )
    wait_until_idle(jobs)
    assert [thread is threading.main_thread() for thread in threads] == [False, True]


def test_new_job_supersedes_finished_but_undelivered_job(jobs, submit_job, events):
    submit_job("key", lambda _: "stale")
    while jobs.has_active_tasks:
        threading.Event().wait(0.001)
    submit_job("key", lambda _: "current")
    wait_until_idle(jobs)
    assert events == ["current"]


def test_coalescing_keeps_running_and_latest_job(jobs, submit_job, events, monkeypatch):
    monkeypatch.setattr("nbgui.ui.jobs.COALESCE_TIMEOUT_SECONDS", 60)
    event = threading.Event()
    submit_job("key", make_blocked_task(event))
    submit_job("key", lambda _: "second", coalesce=True)
    submit_job("key", lambda _: "third", coalesce=True)
    event.set()
    wait_until_idle(jobs)
    assert events == ["first", "third"]


def test_cancelled_write_is_reported_and_queued_writes_run_in_order(jobs, submit_job, events):
    path = Path("out.csv")
    submit_job(path, make_blocked_task(threading.Event()))
    submit_job(path, lambda _: "second")
    submit_job(path, lambda _: "third")
    jobs.cancel_job(path)
    wait_until_idle(jobs)
    assert events == [("failed", ""), "second", "third"]


def test_queued_jobs_cannot_be_cancelled_and_finish_at_shutdown(jobs, submit_job):
    event = threading.Event()
    results = []
    submit_job("database", lambda progress: results.append(make_blocked_task(event)(progress)), queued=True)
    submit_job("database", lambda _: results.append("second"), queued=True)
    jobs.cancel_job("database")
    threading.Timer(0.02, event.set).start()
    jobs.shut_down()
    assert results == ["first", "second"]


def test_shutdown_delivers_nothing_and_refuses_new_jobs(jobs, submit_job, events):
    submit_job("key", make_blocked_task(threading.Event()))
    jobs.shut_down()
    submit_job("key", lambda _: "late")
    run_event_loop(5)
    assert (events, jobs.running_jobs, jobs.has_active_tasks) == ([], {}, False)


def test_user_error_is_reported_and_bug_is_raised(jobs, submit_job, events, slot_errors):
    submit_job("key", partial(raise_error, UserError("Bad file.")))
    wait_until_idle(jobs)
    submit_job("key", partial(raise_error, ZeroDivisionError()))
    wait_until_idle(jobs)
    assert events == [("failed", "Bad file."), ("failed", "")]
    assert isinstance(slot_errors.pop(), ZeroDivisionError)


def test_async_result_computes_once_per_key(jobs, events):
    result = AsyncResult(jobs, "Computing")
    result.changed.connect(lambda: events.append((result.value, result.error)))
    result.request(1, lambda _: "one")
    assert (result.is_pending, result.value) == (True, None)
    wait_until_idle(jobs)
    result.request(1, lambda _: "repeated")
    wait_until_idle(jobs)
    result.request(2, partial(raise_error, UserError("No rows.")))
    assert result.value is None
    wait_until_idle(jobs)
    assert events == [("one", ""), (None, "No rows.")]


def test_write_file_proceeds_only_after_success_and_names_file(jobs, events):
    controller = Controller(jobs, None)
    controller.message_posted.connect(lambda message: events.append(message.text))
    for task in (partial(raise_error, OSError(28, "No space left on device")), lambda _: None):
        controller.write_file(Path("cells.tsv"), task, lambda: events.append("proceeded"))
    wait_until_idle(jobs)
    assert events == ["cells.tsv was not saved. No space left on device.", "Saved cells.tsv.", "proceeded"]


def test_coalesced_request_keeps_previous_value(jobs):
    result = AsyncResult(jobs, "Computing")
    result.request(1, lambda _: "one")
    wait_until_idle(jobs)
    result.request(2, lambda _: "two", coalesce=True)
    assert (result.value, result.is_pending) == ("one", True)
    wait_until_idle(jobs)
    assert result.value == "two"
