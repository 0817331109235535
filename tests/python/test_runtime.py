"""Every family uses PyTorch's threads, streams and allocator, and never waits for the GPU."""

import concurrent.futures

import pytest
import torch

from every_operator import distinct
from support import assert_same_bits, ours, peak_bytes, run_python

# Between them these shapes reach each regime's kernels.
SHAPES = [(300, 20), (8, 3000), (3, 60_000), (1_500_000,)]
CALLS = {
    "sort": lambda x: x.sort(stable=True).indices,
    "topk": lambda x: x.topk(x.shape[-1] // 10).indices,
    "median": lambda x: x.median(-1).indices,
    "quantile": lambda x: x.quantile(0.3, -1),
    "argmax": lambda x: x.argmax(0),
    "amin": lambda x: x.amin(-1),
    "cummax": lambda x: x.cummax(-1).indices,
    "triu": lambda x: x.view(-1, 20).mT.triu(3),
}

each_call = pytest.mark.parametrize("operator", CALLS)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


@each_call
@each_shape
def test_the_result_does_not_depend_on_the_thread_count(operator, shape):
    x, threads = distinct(shape, "cpu"), torch.get_num_threads()
    expected = CALLS[operator](x)
    try:
        for count in (1, 2, 7):
            torch.set_num_threads(count)
            with ours(operator):
                assert_same_bits(CALLS[operator](x), expected)
    finally:
        torch.set_num_threads(threads)


@each_call
def test_calls_from_many_threads(device, operator):
    inputs = [distinct(shape, device) for shape in SHAPES * 3]
    expected = list(map(CALLS[operator], inputs))
    with ours(operator), concurrent.futures.ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(CALLS[operator], inputs))
    assert all(map(torch.equal, actual, expected))


def test_one_thread_means_no_other_and_a_forked_child_does_not_hang():
    done = run_python(
        "-c",
        """
import os, time, torch, gemcut
gemcut.enable()
torch.set_num_threads(1)  # First, since idle workers spin for a while.
x = torch.randn(3_000_000)
process, own = time.process_time(), time.thread_time()
expected = x.argsort()
assert time.thread_time() - own > 0.9 * (time.process_time() - process)
torch.set_num_threads(2)
x.argsort()
if os.fork() == 0:
    os._exit(int(x.argsort()[::1000].tolist() != expected[::1000].tolist()))
assert os.wait()[1] == 0
""",
        OPENBLAS_NUM_THREADS=1,
    )
    assert done.returncode == 0, done.stderr


@each_call
@each_shape
def test_work_is_queued_on_the_current_stream_without_waiting(gpu, operator, shape):
    source = distinct(shape, gpu)
    expected = CALLS[operator](source)
    x, stream = torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with ours(operator), torch.cuda.stream(stream):
        CALLS[operator](x)  # Loading a kernel and growing the memory pool may both wait.
        torch.cuda._sleep(200_000_000)
        x.copy_(source)
        actual = CALLS[operator](x)
        assert not stream.query()
    stream.synchronize()
    assert_same_bits(actual, expected)


@each_call
@each_shape
def test_a_captured_graph_replays_on_new_data(gpu, operator, shape):
    x, graph = distinct(shape, gpu), torch.cuda.CUDAGraph()
    with ours(operator), torch.cuda.graph(graph):
        actual = CALLS[operator](x)
    for _ in range(2):
        x.copy_(distinct(shape, gpu))
        graph.replay()
        assert_same_bits(actual, CALLS[operator](x))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64], ids=str
)
@pytest.mark.parametrize(
    "shape", [(4096, 4096), (600, 16_500), (64, 151_936), (12, 1_000_000), (20_000_000,)], ids=str
)
def test_sort_scratch_is_within_its_bound(gpu, dtype, shape):
    x = torch.randint(200, shape, device=gpu).to(dtype)
    results = x.numel() * (x.element_size() + 8)
    for dim in range(x.dim()):
        stocks = peak_bytes(lambda dim=dim: x.sort(dim)) - results
        with ours("sort"):
            mine = peak_bytes(lambda dim=dim: x.sort(dim)) - results
        assert mine <= max(stocks, x.nbytes / 4, 16 << 20)
