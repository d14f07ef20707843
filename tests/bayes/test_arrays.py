import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nbgui.bayes.arrays import gather_rows, group_row_indices, limit_blas_threads, map_blocks, stack_blocks
from nbgui.bayes.classifier import ClassifierConfig, ModelKind, fit_classifier
from tests.support.engine import make_training_set


def get_blas_thread_count():
    return min((pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"), default=1)


def test_group_row_indices_omits_excluded_rows():
    groups = group_row_indices(np.array([2, 0, 3, 2, 0]), 3)
    assert [rows.tolist() for rows in groups] == [[1, 4], [], [0, 3]]


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, lambda X: X[:, ::2]])
def test_gather_rows_transposes_any_layout(convert):
    X = convert(np.arange(24).reshape(6, 4))
    assert gather_rows(X, np.array([4, 1])).tolist() == X[[4, 1]].T.tolist()


@pytest.mark.parametrize("thread_count", [1, 3])
def test_map_blocks_yields_in_order(thread_count):
    fractions = []
    starts = list(map_blocks(lambda block: block.start, 1001, 5, fractions.append, thread_count))
    assert starts == list(range(0, 1001, 5))
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-1] <= 1


def test_stack_blocks_concatenates_results():
    X = np.arange(200).reshape(100, 2)
    assert stack_blocks(lambda block: 2 * X[block], 100, 7).tolist() == (2 * X).tolist()


def test_blas_limit_lasts_until_last_holder_exits():
    with threadpool_limits(2):
        initial_count = get_blas_thread_count()
        first = limit_blas_threads()
        second = limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_count() == 1
        second.__exit__(None, None, None)
        assert get_blas_thread_count() == initial_count


def test_fit_runs_under_blas_limit():
    thread_counts = []
    training = make_training_set(np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) % 2)
    with threadpool_limits(2):
        fit_classifier(training, ClassifierConfig(), lambda _: thread_counts.append(get_blas_thread_count()))
    assert thread_counts[-1] == 1


@pytest.mark.slow
def test_blas_limit_covers_library_loaded_while_active():
    script = """
from threadpoolctl import threadpool_info
from nbgui.bayes.arrays import limit_blas_threads
with limit_blas_threads():
    import scipy.linalg
    with limit_blas_threads():
        print(*{pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True)
    assert result.stdout.split() == ["1"]


def test_prediction_runs_under_blas_limit():
    thread_counts = []
    training = make_training_set(np.zeros((600, 300)), np.arange(600) % 2)
    classifier = fit_classifier(training, ClassifierConfig(ModelKind.GAUSSIAN))
    with threadpool_limits(2):
        samples = training.samples.take_rows(np.arange(600).repeat(10))
        classifier.compute_log_posterior(samples, progress=lambda _: thread_counts.append(get_blas_thread_count()))
    assert set(thread_counts) == {1}
