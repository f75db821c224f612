"""Every class in threads and in forked workers."""

import copy
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
import torch
from sturdy.zoo import CASES, answers, data_for, fit_and_answer, fitted

from boltzkit.kernels.blas import serial_blas

NAMES = [*CASES, "Annealer"]


@pytest.fixture(scope="module")
def alone():
    """On one thread of torch's, as in a forked worker: their number changes how a convolution rounds."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield list(map(fit_and_answer, NAMES))
    torch.set_num_threads(n_threads)


def test_fits_side_by_side_equal_those_made_alone(alone):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_and_answer, NAMES)) == alone


@pytest.mark.parametrize("name", CASES)
def test_one_model_answers_several_threads(name):
    model, X = copy.deepcopy(fitted(name)), data_for(name)[0]  # a copy has worked nothing out yet
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answers, [model] * 3, [X] * 3)) == [answers(model, X)] * 3


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_worker_forked_after_its_parent_has_worked_agrees_with_it(alone):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(fit_and_answer, NAMES).get(timeout=300) == alone


def blas_threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_calls_give_the_user_s_blas_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        with serial_blas():
            inside = blas_threads()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == inside
        second.__exit__(None, None, None)
        assert blas_threads() == before != inside


def blas_threads_after_a_small_job():
    with serial_blas():
        pass
    return blas_threads()


@pytest.fixture
def two_blas_threads():
    """Set by a thread that then ends: while it lived, threadpoolctl would ignore all others."""
    with ThreadPoolExecutor(1) as setter:
        limit = setter.submit(threadpoolctl.threadpool_limits, 2, "blas").result()
    yield
    with limit:
        pass


def test_the_last_thread_to_leave_gives_back_the_blas_threads_that_another_took(two_blas_threads):
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert 1 in blas_threads()  # a library that was loaded late is left alone
        assert blas_threads() == {2}


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_worker_forked_during_another_thread_s_fit_gets_its_blas_threads_back(two_blas_threads):
    with ThreadPoolExecutor(1) as other:
        other.submit((fit := serial_blas()).__enter__).result()
        try:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply_async(blas_threads_after_a_small_job).get(timeout=60) == {2}
        finally:
            other.submit(fit.__exit__, None, None, None).result()


def test_a_thread_that_outlives_the_main_one_still_gets_its_work_done():
    code = """
import threading
from boltzkit.kernels.cpu.tasks import share

def work():
    threading.main_thread().join()
    share(lambda index: iter([print(index)]), 2, 1e9)

threading.Thread(target=work).start()
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["0", "1"], result.stderr
