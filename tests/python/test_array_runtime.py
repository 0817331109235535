"""The array functions' errors, memory, threads, streams and stubs."""

import ast
import concurrent.futures
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import gemcut
from gemcut._arrays import native
from libraries import library_named
from support import run_python

X = np.arange(6.0).reshape(2, 3)


class OnlyDLPack:
    """As libraries were before DLPack 1.0."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.place = array, device

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.place


@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        ({3, 1}, TypeError, "an array or a list, not set"),
        (["a", "b"], TypeError, "dtype <U1"),
        ([[np.ma.array([1, 2], mask=[0, 1])]], TypeError, "mask"),
        (torch.ones(2, dtype=torch.complex64).conj(), ValueError, "conjugated"),
        (np.array([1, None]), TypeError, "dtype object"),
        (np.array(["a", "b"]), TypeError, "dtype <U1"),
        (np.array([b"a"]), TypeError, r"dtype \|S1"),
        (np.array([1], ">i4"), TypeError, "byte order"),
        (np.array([1], "datetime64[s]"), TypeError, "datetime64"),
        (np.ones(2, np.complex64), TypeError, "complex64"),
        (np.ones(3, "i1,f4")["f1"], TypeError, "strides"),
        (np.zeros(9, np.uint8)[1:].view(np.float32), ValueError, "aligned"),
        (np.ones([1] * 17), ValueError, "16 dimensions"),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "mask"),
        (torch.ones(2, requires_grad=True), ValueError, "gradient"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, ValueError, "negated"),
        (torch.ones(2).to_sparse(), TypeError, "DLPack can't share it"),
        (torch.ones(2, device="meta"), TypeError, "DLPack can't share it"),
        (torch.ones(2).to(torch.float8_e5m2), TypeError, "float8"),
        (OnlyDLPack(X, (8, 0)), ValueError, "device type 8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_arrays_are_refused_with_the_cause(x, error, cause):
    with pytest.raises(error, match=cause):
        gemcut.sort(x)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: gemcut.sort(X, axis=2), ValueError, "axis 2"),
        (lambda: gemcut.argmax(X, axis=-(2**40)), IndexError, "out of range"),
        (lambda: gemcut.argmin(X[:0]), ValueError, "argmin"),
        (lambda: gemcut.topk(X, 4), ValueError, r"k must be in \[0, 3\]"),
        (lambda: gemcut.topk(X, -1), ValueError, "k must be"),
        (lambda: gemcut.sort_by_key(X, X.T), ValueError, "shape of keys"),
        (lambda: gemcut.sort_by_key(X, OnlyDLPack(X, (2, 0))), ValueError, "GPU 0 .* the CPU"),
        (lambda: gemcut.quantile(X, 1.5), ValueError, r"\[0, 1\]"),
        (lambda: gemcut.quantile(X, [np.nan]), ValueError, r"\[0, 1\]"),
        (lambda: gemcut.quantile(X, "half"), TypeError, "q must be"),
        (lambda: gemcut.quantile(X, X / 9), ValueError, "one dimension"),
        (lambda: gemcut.quantile(X, 0.5, axis=(0, -2)), ValueError, "repeated"),
        (lambda: gemcut.quantile(X, 0.5, method="mean"), ValueError, "method"),
        (lambda: gemcut.quantile(X.astype(int), 0.5), TypeError, "int64"),
        (lambda: gemcut.quantile(X[:0], 0.5), ValueError, "empty"),
        (lambda: gemcut.triu(X[0]), ValueError, "2 dimensions"),
        (lambda: gemcut.sort(torch.ones(1).expand(2**50)), MemoryError, None),
        (lambda: gemcut.searchsorted(X[0], X, side="up"), ValueError, "side"),
        (lambda: gemcut.searchsorted(X[0], {1.0}), TypeError, "x2 must be an array"),
        (lambda: gemcut.searchsorted(X[0], X, sorter=X[0]), TypeError, "sorter has dtype"),
        (lambda: gemcut.searchsorted(X[0], X, sorter=np.array([0, 1, 3])), ValueError, "sorter"),
        (lambda: gemcut.permutation(-1), ValueError, "negative"),
        (lambda: gemcut.permutation(3, seed=-1), ValueError, "seed"),
        (lambda: gemcut.permutation(3, seed=0.5), TypeError, "seed"),
        (lambda: gemcut.set_num_threads(0), ValueError, "count"),
    ],
)
def test_bad_arguments_are_refused(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_an_array_with_nothing_but_dlpack_gets_numpys():
    values, indices = gemcut.topk(OnlyDLPack(X), 1)
    assert (values.tolist(), indices.tolist()) == ([[2], [5]], [[2], [2]])


def test_an_array_with_nothing_but_dlpack_on_a_gpu_gets_cupys(gpu):
    cupy = pytest.importorskip("cupy")
    ordered = gemcut.sort(OnlyDLPack(torch.arange(50_000.0, device=gpu).flip(0), (2, 0)))
    assert cupy.array_equal(ordered, cupy.arange(50_000.0))


def test_libraries_mix_on_one_device():
    keys, values = gemcut.sort_by_key(np.array([2, 1]), torch.tensor([0.5, 1.5]))
    assert (type(keys), values.tolist(), type(values)) == (np.ndarray, [1.5, 0.5], torch.Tensor)


def test_a_parameter_can_be_ranked_and_without_gradients_sorted():
    weights = torch.nn.Parameter(torch.tensor([2.0, 1.0]))
    assert gemcut.argsort(weights).tolist() == [1, 0]
    with torch.no_grad():
        assert gemcut.sort(weights).tolist() == [1, 2]


def test_no_input_is_copied_or_kept():
    x = np.ones((2000, 500))[::-1]
    references = sys.getrefcount(x)
    tracemalloc.start()
    for _ in range(50):
        gemcut.topk(x, 1)
    now, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (sys.getrefcount(x), now < 16_000, peak < x.nbytes / 50) == (references, True, True)


def test_other_threads_run_during_a_call():
    x = np.random.default_rng(0).random(2_000_000)
    steps, is_over = [], threading.Event()

    def step():
        while not is_over.wait(0.001):
            steps.append(None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The GIL then moves only when it is given up.
    thread = threading.Thread(target=step)
    try:
        thread.start()
        before = len(steps)
        for _ in range(5):
            gemcut.argsort(x)
        assert len(steps) > before
    finally:
        is_over.set()
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("threads", [1, 7])
def test_calls_from_many_threads(threads):
    arrays = [np.random.default_rng(seed).random(150_000, np.float32) for seed in range(40)]
    before = gemcut.get_num_threads()
    gemcut.set_num_threads(threads)
    try:
        with concurrent.futures.ThreadPoolExecutor(3) as callers:
            results = list(callers.map(gemcut.sort, arrays))
    finally:
        gemcut.set_num_threads(before)
    assert all(map(np.array_equal, results, map(np.sort, arrays)))


def test_without_pytorch_and_across_a_fork():
    code = """
import os, sys
sys.modules["torch"] = None
import numpy as np, gemcut
x = np.random.default_rng(0).random(300_000)
def is_right(): return np.array_equal(gemcut.sort(x), np.sort(x))
assert is_right()
if os.fork() == 0:
    os._exit(not is_right())
print(os.wait()[1], gemcut.get_num_threads())
"""
    done = run_python("-W", "ignore", "-c", code, OMP_NUM_THREADS=3)
    assert (done.stdout, done.stderr) == ("0 3\n", "")


def test_pytorch_loads_after_gemcut():
    done = run_python(
        "-c", "import gemcut, torch; print(gemcut.sort(torch.tensor([2, 1])).tolist())"
    )
    assert done.stdout == "[1, 2]\n", done.stderr


def test_the_stubs_have_each_functions_parameters():
    def parameters(function):
        arguments = function.args
        defaults = [*arguments.defaults, *arguments.kw_defaults]
        names = [each.arg for each in arguments.posonlyargs + arguments.args + arguments.kwonlyargs]
        return names, [ast.unparse(each) for each in defaults if each is not None]

    stubs = ast.parse(Path(native.__file__).with_name("native.pyi").read_text()).body
    stubbed = {each.name: each for each in reversed(stubs) if isinstance(each, ast.FunctionDef)}
    public = [name for name in dir(native) if not name.startswith("_")]
    assert set(public) <= set(gemcut.__all__)
    for name in public:
        signature = getattr(native, name).__doc__.splitlines()[0]
        assert parameters(ast.parse(f"def {signature}: ...").body[0]) == parameters(stubbed[name])


def test_work_follows_pytorchs_current_stream(gpu):
    x = torch.zeros(1 << 20, device=gpu)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x[77] = 1
        assert gemcut.argsort(x)[-1].item() == 77


def test_work_follows_cupys_current_stream_and_waits_for_another_library(gpu):
    cupy = pytest.importorskip("cupy")
    keys, values = cupy.arange(1 << 20)[::-1], torch.zeros(1 << 20, device=gpu)
    x = cupy.zeros(1 << 20)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        x[77] = 1
        assert gemcut.argsort(x)[-1].item() == 77
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            values[0] = 1
            assert gemcut.sort_by_key(keys, values).values[-1].item() == 1


def test_jax_results_follow_pending_work_and_are_ready(gpu):
    library = library_named("jax-cuda")
    x = library.array(np.full((4096, 4096), 1 / 4096, np.float32))
    for _ in range(20):
        x = x @ x
    x = x.at[5, 7].set(3.0)
    assert int(gemcut.argmax(x)) == 5 * 4096 + 7
    assert float(gemcut.sort(x.ravel())[-1]) == 3


def test_a_graph_replays_a_call(gpu):
    x = torch.randn(3, 100_000, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ordered = gemcut.sort(x)
    x.normal_()
    graph.replay()
    assert torch.equal(ordered, x.sort().values)


def test_mixed_devices_are_refused(gpu):
    with pytest.raises(ValueError, match="one device"):
        gemcut.sort_by_key(torch.ones(2, device=gpu), np.ones(2))


def test_a_forward_mode_tangent_is_not_dropped():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.tensor([2.0, 1]), torch.ones(2))
        assert gemcut.argsort(dual).tolist() == [1, 0]
        with pytest.raises(ValueError, match="gradient"):
            gemcut.sort(dual)


def test_every_function_runs_on_a_stack_of_80_kib():
    code = """
import threading, numpy as np, gemcut
gemcut.set_num_threads(1)
def run(x):
    for axis in (0, 1):
        gemcut.sort(x, axis=axis), gemcut.argsort(x, axis=axis), gemcut.argmax(x, axis=axis)
        gemcut.topk(x, min(x.shape[axis], 3), axis=axis)
        gemcut.topk(x, x.shape[axis] // 50, axis=axis)
        gemcut.median(x, axis=axis), gemcut.quantile(x.astype("f8"), [0.1, 0.9], axis=axis)
    gemcut.unique_all(x), gemcut.triu(x.T), gemcut.searchsorted(gemcut.sort(x[0]), x)
    gemcut.permutation(x.size)
    print(end=".")
threading.stack_size(80 * 1024)
for dtype in ("u1", "f2", "f4", "i8", "f8"):
    for shape in ((300, 12), (40, 200), (9, 3000), (1, 400_000)):
        x = (np.random.default_rng(0).random(shape) * 200).astype(dtype)
        thread = threading.Thread(target=run, args=[x])
        thread.start(), thread.join()
"""
    done = run_python("-c", code)
    assert (done.returncode, done.stdout) == (0, "." * 20), done.stderr
