"""Progress reporting. A long job is a plain function that takes a callback, which cancels it by raising."""

from collections.abc import Callable

# Takes the completed fraction of the job, from 0 to 1.
ProgressCallback = Callable[[float], None]


class JobCancelledError(Exception):
    """Raised by a progress callback to stop the job that called it."""


def ignore_progress(fraction: float) -> None:
    """Discard a progress report."""


def scale_progress(progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """Return the callback for a step that spans the fractions `start` to `stop` of the whole job."""
    return lambda fraction: progress(start + (stop - start) * fraction)
