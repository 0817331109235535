"""Every operator among threads, across a fork, at exit and out of memory."""

import concurrent.futures
import contextlib
import itertools
import threading
from pathlib import Path

import pytest
import torch

import gemcut
from every_operator import (
    CALLS,
    RANDOM,
    SIZED_BY_DATA,
    assert_equal,
    distinct,
    each_operator,
    results_of,
    seeded_results_of,
)
from support import counting, ours, run_python

PRELUDE = f"""
import os, sys, warnings, torch, gemcut
warnings.filterwarnings("ignore", ".* is in beta")
sys.path.insert(0, {str(Path(__file__).parent)!r})
from every_operator import *
"""


def run_program(text, **environment):
    done = run_python("-c", PRELUDE + text, **environment)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-200:]
    return done.stdout


@each_operator
def test_calls_from_many_threads_while_another_toggles(device, operator):
    x = distinct((20, 2000), device)
    expected = results_of(operator, x)
    settings = itertools.cycle(
        [{}, {"only": ()}, {"strict": True}, {"check": operator not in RANDOM}]
    )
    is_over = threading.Event()

    def toggle():
        while not is_over.wait(1e-4):
            gemcut.enable(**next(settings))

    def call_until_ours_ran(_):
        for count in itertools.count():
            actual = results_of(operator, x)
            if operator in RANDOM:  # The threads share a generator, but all draw each index once.
                assert_equal(actual[0].sort().values.diff().all().item(), True)
            else:
                assert all(map(torch.equal, actual, expected))
            if count >= 5 and gemcut.stats()[operator]["calls"] > calls_before:
                return

    calls_before = gemcut.stats()[operator]["calls"]
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        toggling = pool.submit(toggle)
        try:
            list(pool.map(call_until_ours_ran, range(4)))
        finally:
            is_over.set()
        toggling.result()


def test_a_child_forked_after_use_has_every_operator():
    run_program(
        """
x = distinct((40, 20_000), "cpu")
gemcut.enable()
torch.set_num_threads(2)
expected = {name: [r.numpy() for r in seeded_results_of(name, x)] for name in CALLS}
if os.fork() == 0:
    gemcut.disable()
    gemcut.enable()
    torch.set_num_threads(1)  # As DataLoader does, for stock's own kernels.
    for name in CALLS:
        pairs = zip(seeded_results_of(name, x), expected[name])
        assert all((a.numpy() == b).all() for a, b in pairs)
        assert gemcut.stats()[name]["calls"] == 2
    os._exit(0)
assert os.wait()[1] == 0
""",
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )


def test_the_interpreter_exits_while_enabled_and_calls_work_to_the_last(device):
    printed = run_program(f"""
import atexit, logging
x = distinct((20, 300), {device!r})

class Late:
    def __del__(self, calls=list(CALLS.values()), x=x, write=os.write):
        write(1, b"%d " % len([call(x) for call in calls]))

atexit.register(Late)  # Runs after gemcut's own handlers.
last = Late()
logging.getLogger("gemcut").setLevel(logging.DEBUG)
gemcut.enable(check=True)
Late()
""")
    assert printed.split() == [str(len(CALLS))] * 3


def test_running_out_of_host_memory():
    printed = run_program(
        """
import resource

def mapped():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

gemcut.enable(exclude="memory")  # It would serve these calls from what it holds.
x = distinct((2, 600_000), "cpu")
for name in CALLS:
    expected = seeded_results_of(name, x)
    seeded_results_of(name, x.mT.contiguous().mT)
    for source in x, x.mT.contiguous().mT:
        before = mapped()
        for spare in range(1 << 20, 1 << 30, 3 << 20):
            resource.setrlimit(resource.RLIMIT_AS, (before + spare, resource.RLIM_INFINITY))
            try:
                seeded_results_of(name, source)
                break
            except RuntimeError as error:
                assert "DefaultCPUAllocator" in str(error) or "bad_alloc" in str(error), error
                print(name)
            finally:
                resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        assert mapped() - before < 1 << 20, name
    assert_equal(seeded_results_of(name, x), expected)
""",
        MALLOC_MMAP_THRESHOLD_=1 << 17,  # So that what is freed is unmapped.
        MALLOC_ARENA_MAX=1,
        PYTHONMALLOC="malloc",  # Python's own allocator maps a MiB at a time.
    )
    assert set(printed.split()) >= {"sort", "median", "quantile", "cummax", "triu"}


@each_operator
def test_running_out_of_gpu_memory(gpu, operator):
    x = distinct((4, 3_000_000), gpu)
    expected = seeded_results_of(operator, x)
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(x.device).total_memory
    reserved, filling = torch.cuda.memory_reserved(), []
    try:
        torch.cuda.set_per_process_memory_fraction(reserved / total)
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:  # The gaps in what is reserved already.
                filling.append(x.new_empty(1 << 20))
        allocated = torch.cuda.memory_allocated()
        for spare in range(0, 4 << 30, 32 << 20):
            torch.cuda.set_per_process_memory_fraction((reserved + spare) / total)
            try:
                with gemcut.enabled():
                    results_of(operator, x)
                break
            except torch.OutOfMemoryError:
                pass
            assert torch.cuda.memory_allocated() == allocated
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert spare > 0 or max(result.nbytes for result in expected) < 4 << 20
    with ours(operator):
        assert_equal(seeded_results_of(operator, x), expected)


@each_operator
def test_a_side_stream(gpu, operator):
    source = distinct((20, 2000), gpu)
    expected = seeded_results_of(operator, source)
    x, stream = torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with ours(operator), torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)
        x.copy_(source)
        actual = seeded_results_of(operator, x)
    stream.synchronize()
    assert_equal(actual, expected)


@pytest.mark.parametrize("operator", sorted(set(CALLS) - SIZED_BY_DATA))
@pytest.mark.parametrize("check", [False, True])
def test_a_cuda_graph(gpu, operator, check):
    x, graph = distinct((20, 2000), gpu), torch.cuda.CUDAGraph()
    with gemcut.enabled(check=check), counting() as counted, torch.cuda.graph(graph):
        actual = results_of(operator, x)
    counted.pop(("any", "calls") if operator in RANDOM else None, None)  # Stock's own check.
    assert counted == {(operator, "capture" if operator in RANDOM else "calls"): 1}
    x.copy_(distinct(x.shape, gpu))
    torch.manual_seed(1)
    graph.replay()
    assert_equal(actual, seeded_results_of(operator, x))


def test_a_rocm_build_keeps_its_gpu_and_lends_us_its_cpu(device):
    printed = run_program(f"""
x = distinct((20, 300), {device!r})
expected = [seeded_results_of(name, x) for name in CALLS]
torch.version.hip = "6.4"
gemcut.enable()
torch.version.hip = None
actual = [seeded_results_of(name, x) for name in CALLS]
print(sum(gemcut.stats()[name]["calls"] for name in CALLS))
assert_equal(actual, expected)
""")
    assert int(printed) == (len(CALLS) if device == "cpu" else 0)


def test_another_vendors_device_keeps_its_own_kernels():
    run_program("""
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
_setup_privateuseone_for_python_backend("musa")
library = torch.library.Library("aten", "IMPL")
seen = []

def tensor(sizes, dtype):
    return torch._C._acc.create_empty_tensor(tuple(sizes), dtype)

def sort(x, **_):
    seen.append("sort")
    return tensor(x.shape, x.dtype), tensor(x.shape, torch.int64)

library.impl("sort.stable", sort, "PrivateUse1")
library.impl("amax", lambda x, *_: seen.append("amax") or tensor((), x.dtype), "PrivateUse1")
gemcut.enable(check=True)
x = tensor((3, 4), torch.float32)
x.sort(), x.argsort(), x.msort(), x.amax()
assert seen == ["sort", "sort", "sort", "amax"]
assert all(counts == {"calls": 0, "fallbacks": {}} for counts in gemcut.stats().values())
""")


@pytest.mark.parametrize("call", ["gemcut.enable(); x.argmax(0)", "gemcut.argmax(x)"])
def test_a_forked_child_may_be_the_first_to_load_gemcut(call):
    code = f"""
import os, signal, torch
torch.set_num_threads(2)
x = torch.arange(2_000_000.0) + 1  # Starts OpenMP's threads, which the child lacks.
if os.fork() == 0:
    signal.alarm(200)
    import gemcut
    {call}
    os._exit(0)
print(os.wait()[1])
"""
    assert run_python("-c", code).stdout == "0\n"


def test_a_draw_holds_no_generator_while_a_python_topk_waits(device):
    run_program(
        f"""
import faulthandler, threading, warnings
faulthandler.dump_traceback_later(200, exit=True)
warnings.simplefilter("ignore")
x = torch.ones(3, 40, device={device!r}).bfloat16()
x[:, 1:] = 0  # The winners then tie.
state_of = torch.cuda.get_rng_state if x.is_cuda else torch.get_rng_state

def topk_in_python(keys, k, dim=-1, largest=True, sorted=True, *, values, indices):
    reader = threading.Thread(target=state_of)
    reader.start(), reader.join()
    order = keys.argsort(dim, descending=True)[..., :k]
    return values.resize_(order.shape), indices.resize_(order.shape).copy_(order)

library = torch.library.Library("aten", "IMPL")
library.impl("topk.values", topk_in_python, {device.upper()!r})
gemcut.enable()
assert x.multinomial(4)[:, 0].tolist() == [0, 0, 0]
assert gemcut.stats()["multinomial"]["calls"] == 1
"""
    )


def test_every_byte_but_zero_is_the_same_true(device):
    raw = torch.randint(256, (7, 5003), device=device).to(torch.uint8)
    raw[raw < 100] = 0
    raw[3] |= 2  # A row with no false.
    for part in (lambda x: x, lambda x: x.T[1::2], lambda x: x[:1, :9].expand(4, 9)):
        for name in (
            "max",
            "min",
            "cummax",
            "cummin",
            "amin",
            "mode",
            "sort",
            "unique",
            "unique_consecutive",
        ):
            options = {"sort": {"stable": True}}.get(name, {})
            options = {"return_counts": True} if name.startswith("unique") else options
            with ours(name):
                actual, expected = (
                    getattr(torch, name)(part(x), dim=1, **options)
                    for x in (raw.view(torch.bool), raw != 0)
                )
            for own, other in zip(actual, expected, strict=True):
                assert_equal(own.long(), other.long())


def test_a_gpu_stays_in_bounds_while_another_thread_writes_the_input(gpu):
    run_program("""
import threading, time
gemcut.enable()
for dtype in (torch.float32, torch.bfloat16, torch.int64):
    bell = torch.randn(5_000_000, device="cuda")
    versions = [each.to(dtype) for each in (bell * 1e9, bell * 0, (bell * 9).round(), bell.log())]
    x, is_over = versions[0].clone(), threading.Event()

    def write():
        with torch.cuda.stream(torch.cuda.Stream()):
            while not is_over.is_set():
                for each in versions:
                    x.copy_(each)
                torch.cuda.current_stream().synchronize()

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    for rows in (x[None], x.view(50, -1), x.view(1000, -1)):
        for name in ("sort", "topk", "median", "max", "cummax", "mode", "unique", "searchsorted"):
            print(dtype, rows.shape, name, flush=True)
            for _ in range(8):
                results_of(name, rows)
            torch.cuda.synchronize()
    is_over.set(), writer.join()
""")
