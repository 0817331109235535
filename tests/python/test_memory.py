"""The allocator that keeps CPU tensors' memory."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gemcut
from gemcut._switch import memory
from support import counting, run_python

MIB = 1 << 20


def mapped():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * resource.getpagesize()


def block(mib):
    return torch.ones(mib * MIB, dtype=torch.uint8)


def test_freed_pages_serve_later_tensors_of_any_size_with_no_fault():
    with gemcut.enabled(only="memory"), counting("memory") as counted:
        block(60)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for mib in 50, 7, 60, 33:
            block(mib)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 40
        torch.ones(100)
    assert counted == {("memory", "calls"): 5}


@pytest.mark.parametrize("choice", [{"only": "sort"}, {"exclude": "memory"}])
def test_it_obeys_its_switch(choice):
    with gemcut.enabled(**choice), counting("memory") as counted:
        block(8)
    assert counted == {}


def test_it_holds_back_no_more_than_its_limit_and_nothing_once_disabled():
    gemcut.enable(only="memory")
    before = mapped()
    kept = block(4)
    torch.empty(memory.limit() + 200 * MIB, dtype=torch.uint8)
    assert memory.limit() / 2 < mapped() - before <= memory.limit() + 8 * MIB
    gemcut.disable()
    assert mapped() - before <= 8 * MIB
    assert kept.resize_(9 * MIB)[: 4 * MIB].all()


def test_the_kernel_may_take_back_what_is_held_and_not_in_constant_use():
    def lazily_free():
        with open("/proc/self/smaps_rollup") as file:
            return next(int(line.split()[1]) << 10 for line in file if line.startswith("LazyFree"))

    with gemcut.enabled(only="memory"):
        for _ in range(50):
            block(40)
        assert lazily_free() < 2 * MIB
        block(110)
        assert lazily_free() >= 30 * MIB


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 400 * MIB}, 20 * MIB),
        ("0::/elsewhere", {"memory.max": 200 * MIB}, 10 * MIB),
        ("5:cpu:/\n4:memory:/a", {"memory/a/memory.limit_in_bytes": 100 * MIB}, 5 * MIB),
    ],
)
def test_the_limit_follows_the_control_group(tmp_path, membership, files, limit):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **named}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.limit(tmp_path) == limit


def test_a_failed_allocation_empties_it_and_raises_stocks_error():
    def fail():
        with pytest.raises(RuntimeError, match="DefaultCPUAllocator"):
            torch.empty(1 << 60, dtype=torch.uint8)

    fail()  # The first failure makes the C library map another arena.
    with gemcut.enabled(only="memory"):
        before = mapped()
        block(64)
        fail()
        assert mapped() - before < 8 * MIB


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_share_batches_and_a_fork_keeps_its_tensors():
    with gemcut.enabled():
        rows = torch.arange(8.0)[:, None].repeat(1, MIB // 4)
        loader = torch.utils.data.DataLoader(
            rows, batch_size=2, num_workers=2, multiprocessing_context="fork"
        )
        assert torch.cat(list(loader)).equal(rows)
        assert rows.clone().share_memory_().equal(rows)


def test_pinned_memory(gpu):
    with gemcut.enabled():
        x = block(8)
        assert x.pin_memory().is_pinned()
        assert x.pin_memory().to(gpu, non_blocking=True).cpu().equal(x)


def test_the_profilers_memory_view_sees_our_blocks():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with (
        gemcut.enabled(),
        torch.profiler.profile(activities=activities, profile_memory=True) as profile,
    ):
        block(8)
    sizes = [event.self_cpu_memory_usage for event in profile.events()]
    assert (max(sizes), min(sizes)) == (8 * MIB, -8 * MIB)


def test_an_allocator_that_the_user_has_preloaded_stays_in_charge(tmp_path):
    source, library = tmp_path / "own.c", tmp_path / "libownmalloc.so"
    source.write_text(
        "void* __libc_malloc(unsigned long);\n"
        "void* malloc(unsigned long n) { return __libc_malloc(n); }"
    )
    assert os.spawnlp(os.P_WAIT, "cc", "cc", "-shared", "-fPIC", source, "-o", library) == 0
    code = "import torch, gemcut; gemcut.enable(); torch.ones(1 << 22)"
    code += "; print(gemcut.stats()['memory'])"
    assert run_python("-c", code, LD_PRELOAD=library).stdout == "{'calls': 0, 'fallbacks': {}}\n"


def test_small_blocks_are_reused_and_pass_between_threads():
    def numbered():
        return [torch.full([size], size % 256, dtype=torch.uint8) for size in [*range(1, 600)] * 2]

    with gemcut.enabled(only="memory"):
        address = torch.empty(100, dtype=torch.uint8).data_ptr()
        assert torch.empty(128, dtype=torch.uint8).data_ptr() == address
        with ThreadPoolExecutor(2) as threads:
            made = [threads.submit(numbered) for _ in range(4)]
        del made[::2]
        tensors = [*numbered(), *(x for each in made for x in each.result())]
    assert all(x.eq(len(x) % 256).all() and x.data_ptr() % 64 == 0 for x in tensors)
