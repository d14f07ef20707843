"""Array types and helpers, block-wise parallel computation, and the BLAS thread limit."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal
lazy from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
lazy from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped, unused-ignore]

from nbgui.progress import ProgressCallback, ignore_progress

Array = NDArray[Any]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
ArrayOrScalar = Array | np.number[Any] | float

THREAD_COUNT = min(os.cpu_count() or 1, 4)
BLOCK_CELL_COUNT = 65_536  # 512 KiB of float64
MIN_BLOCK_ROW_COUNT = 16
MAX_BLOCKS_PER_TASK = 8


def group_row_indices(group_indices: IntArray, group_count: int) -> list[IntArray]:
    """Return the ascending row indices of each group, omitting rows whose group index is `group_count`."""
    narrow_indices = group_indices.astype(np.min_scalar_type(group_count), copy=False)  # enables radix sort
    order = np.argsort(narrow_indices, kind="stable")
    groups = np.arange(group_count, dtype=narrow_indices.dtype)
    group_ends = np.searchsorted(narrow_indices, groups, side="right", sorter=order)
    return [*np.split(order, group_ends)[:group_count]]


def gather_rows(X: Array, rows: IntArray) -> FloatArray:
    """Copy `X[rows]` to a float64 array of shape (features, rows), in which reductions over rows are fast."""
    if X.flags.f_contiguous:
        return np.asarray(X.T.take(rows, axis=1), float)
    # `take` is twice as fast as indexing, but it copies the whole of a non-contiguous array first.
    selected = X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    return np.ascontiguousarray(selected.T, float)


def select_columns(X: Array, columns: IntArray) -> Array:
    """Return `X[:, columns]` for ascending `columns`, as a view if they are consecutive."""
    if columns[-1] - columns[0] + 1 == len(columns):
        return X[:, columns[0] : columns[-1] + 1]
    return np.asarray(X.T[columns].T)


def divide_safely(numerator: ArrayOrScalar, denominator: ArrayOrScalar, default: ArrayOrScalar = 0.0) -> FloatArray:
    """Divide element-wise, returning `default` where `denominator` is not positive."""
    is_positive = np.asarray(denominator) > 0
    safe_denominator: Array = np.where(is_positive, denominator, 1)
    return np.where(is_positive, numerator / safe_denominator, default)


def compute_log(values: Array) -> FloatArray:
    """Return the natural logarithm, with log(0) = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def get_block_row_count(column_count: int) -> int:
    """Return the number of rows of `column_count` float64 values that fit in the CPU cache."""
    return max(BLOCK_CELL_COUNT // max(column_count, 1), MIN_BLOCK_ROW_COUNT)


def make_slices(length: int, block_size: int) -> list[slice]:
    """Partition `range(length)` into consecutive slices of at most `block_size` items."""
    return [slice(start, min(start + block_size, length)) for start in range(0, length, block_size)]


def map_blocks[T](
    function: Callable[[slice], T],
    length: int,
    block_size: int,
    progress: ProgressCallback = ignore_progress,
    thread_count: int = THREAD_COUNT,
) -> Iterator[T]:
    """Apply `function` to each slice of `make_slices(length, block_size)` in a thread pool, yielding in order."""
    blocks = make_slices(length, block_size)
    if len(blocks) < 2 or thread_count < 2:
        for block in blocks:
            yield function(block)
            progress(block.stop / length)
        return

    def run_task(task: slice) -> list[T]:
        return [function(block) for block in blocks[task]]

    # A task holds several blocks, which amortizes the cost of waking a thread.
    blocks_per_task = max(1, min(MAX_BLOCKS_PER_TASK, len(blocks) // (4 * thread_count)))
    tasks = make_slices(len(blocks), blocks_per_task)
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[list[T]]] = deque()
        for task_index, task in enumerate(tasks):
            pending.append(pool.submit(run_task, task))
            if len(pending) > 2 * thread_count:
                yield from pending.popleft().result()
                progress(task_index / len(tasks))
        while pending:
            yield from pending.popleft().result()


def stack_blocks(
    function: Callable[[slice], Array],
    length: int,
    block_size: int,
    progress: ProgressCallback = ignore_progress,
    order: Literal["C", "F"] = "C",
) -> Array:
    """Concatenate the results of `map_blocks` along the first axis, with the memory layout `order`."""
    if length <= block_size:
        return function(slice(0, length))
    first_row = function(slice(0, 1))
    result = np.empty((length, *first_row.shape[1:]), first_row.dtype, order=order)
    for _ in map_blocks(lambda block: np.copyto(result[block], function(block)), length, block_size, progress):
        pass
    return result


class _BlasThreadLimit:
    """A reference-counted limit on the whole process, which also covers libraries that load while it is active."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_limits = ExitStack()
        self._holder_count = 0
        self._controller: ThreadpoolController | None = None
        self._module_count = 0

    def acquire_limit(self) -> None:
        with self._lock:
            # A controller knows only the libraries loaded before it, and an import can load another, as SciPy's does.
            is_stale = len(sys.modules) != self._module_count
            if self._controller is None or is_stale:
                self._controller = ThreadpoolController()
                self._module_count = len(sys.modules)
            if is_stale or not self._holder_count:
                self._active_limits.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._holder_count += 1

    def release_limit(self) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._active_limits.close()


_BLAS_THREAD_LIMIT = _BlasThreadLimit()


@contextmanager
def limit_blas_threads() -> Generator[None]:
    """Limit BLAS to one thread until the last concurrent caller exits. It also works as a decorator.

    The engine's matrices are small and numerous. BLAS threads synchronize by spinning, which made a fit eight times
    slower on a busy machine.
    """
    _BLAS_THREAD_LIMIT.acquire_limit()
    try:
        yield
    finally:
        _BLAS_THREAD_LIMIT.release_limit()
