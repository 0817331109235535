"""enable, disable, enabled and stats."""

import asyncio
import concurrent.futures

import pytest
import torch

import gemcut
from gemcut import _operators
from support import counting, run_python

SORTS = {"sort", "argsort", "msort"}


def sorts_that_are_on():
    x = torch.tensor([2.0, 1.0], requires_grad=True)
    with counting() as counted:
        assert x.sort().values.tolist() == x.msort().tolist() == [1, 2]
        assert x.argsort().tolist() == [1, 0]
    assert set(counted.values()) <= {1}
    return {operator for operator, _ in counted}


def test_enable_and_disable():
    assert sorts_that_are_on() == set()
    gemcut.enable()
    gemcut.enable()
    assert sorts_that_are_on() == SORTS
    gemcut.disable()
    assert sorts_that_are_on() == set()


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"only": ["sort"]}, SORTS),
        ({"only": ["argsort"]}, {"argsort"}),
        ({"only": "msort"}, {"msort"}),
        ({"only": []}, set()),
        ({"exclude": ["sort"]}, set()),
        ({"only": ["select"]}, set()),
        ({"exclude": ("argsort", "msort")}, {"sort"}),
        ({"only": ["sort"], "exclude": ["msort"]}, {"sort", "argsort"}),
    ],
)
def test_a_choice_replaces_the_one_before(choice, expected):
    gemcut.enable()
    gemcut.enable(**choice)
    assert sorts_that_are_on() == expected


@pytest.mark.parametrize("keyword", ["only", "exclude"])
def test_a_misspelt_name_lists_the_valid_ones_and_changes_nothing(keyword):
    gemcut.enable(only=["msort"])
    with pytest.raises(ValueError, match=r"'srot'.*argsort.*msort"):
        gemcut.enable(**{keyword: ["sort", "srot"]})
    assert sorts_that_are_on() == {"msort"}


def test_enabled_nests_and_restores_after_an_error():
    with gemcut.enabled(only=["argsort"]):
        with pytest.raises(KeyError), gemcut.enabled():
            raise KeyError
        assert sorts_that_are_on() == {"argsort"}
    assert sorts_that_are_on() == set()


def test_enabled_decorates_a_function_that_calls_itself():
    @gemcut.enabled(exclude=["msort"])
    def descend(depth):
        if depth:
            descend(depth - 1)
        return sorts_that_are_on()

    assert sorts_that_are_on() == set()
    assert descend(2) == descend(0) == {"sort", "argsort"}
    assert sorts_that_are_on() == set()


def test_stats_is_a_snapshot_of_calls_and_fallbacks():
    before = gemcut.stats()
    with gemcut.enabled():
        torch.ones(3).sort()
        with pytest.raises(IndexError):
            torch.ones(3).sort(5)
    assert gemcut.stats()["sort"] == {
        "calls": before["sort"]["calls"] + 1,
        "fallbacks": {
            **before["sort"]["fallbacks"],
            "arguments": before["sort"]["fallbacks"].get("arguments", 0) + 1,
        },
    }


def test_every_overload_of_the_operator_table_is_hooked():
    gemcut.enable(fast=True)
    for operator in _operators.OPERATORS:
        for overload in operator.overloads:
            assert "registered by gemcut" in torch._C._dispatch_dump(f"aten::{overload}")


def test_later_families_are_hooked_only_once_they_are_switched_on():
    code = """
import torch, gemcut
def hooked():
    dumps = {name: torch._C._dispatch_dump("aten::" + name) for name in ("mode", "gather", "take")}
    print([name for name in dumps if "gemcut" in dumps[name]])
gemcut.enable(only=["sort"])
hooked()
gemcut.enable(only=["gather"])
hooked()
"""
    done = run_python("-c", code)
    assert done.stdout.splitlines() == ["['mode']", "['mode', 'gather']"], done.stderr


def test_only_later_families_serve_the_calls_that_stocks_kernels_make():
    x, index = torch.randn(5, 3), torch.tensor([4, 0])
    with gemcut.enabled(exclude=["embedding", "unique"]), counting() as counted:
        torch.nn.functional.embedding(index, x)
        x.unique()
    assert counted == {("index_select", "calls"): 1}


def test_neither_our_own_work_nor_check_modes_run_of_stock_reaches_a_hook():
    x = torch.randn(5, 3, requires_grad=True)
    with gemcut.enabled(check=True), counting() as counted:
        x.quantile(0.3, 0)  # We gather its neighbours.
        torch.nn.functional.embedding(torch.tensor([4, 0]), x)  # Stock's calls index_select.
    assert counted == {("quantile", "calls"): 1, ("embedding", "calls"): 1}


def test_is_enabled_and_reset_stats():
    assert not gemcut.is_enabled()
    with gemcut.enabled(only=["sort"]):
        assert gemcut.is_enabled()
        torch.ones(3).sort()
        gemcut.reset_stats()
        assert all(each == {"calls": 0, "fallbacks": {}} for each in gemcut.stats().values())
        torch.ones(3).sort()
    assert gemcut.stats()["sort"]["calls"] == 1
    assert not gemcut.is_enabled()


def test_the_variable_keeps_it_off_whatever_the_program_says(tmp_path):
    (tmp_path / "program.py").write_text("""
import gemcut, torch
gemcut.enable(check=True)
with gemcut.enabled(only=["sort"]), gemcut.profile():
    torch.ones(3).sort()
    print(gemcut.is_enabled(), gemcut.stats()["sort"]["calls"])
""")
    command = "-m", "gemcut", "run", "--report", "--profile", tmp_path / "program.py"
    done = run_python(*command, GEMCUT_DISABLE=1, GEMCUT_CACHE_DIR=tmp_path, CXX="false")
    assert done.stdout == "False 0\n", done.stderr


def test_blocks_may_end_in_any_order():
    first, second = gemcut.enabled(only=["msort"]), gemcut.enabled(only=["argsort"])
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert sorts_that_are_on() == {"argsort"}
    second.__exit__(None, None, None)
    assert sorts_that_are_on() == set()


def test_enable_outlasts_another_threads_block_but_not_its_own():
    with gemcut.enabled(only=["msort"]):
        gemcut.enable()
    assert sorts_that_are_on() == set()
    with gemcut.enabled(only=["msort"]), concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(gemcut.enable).result()
    assert sorts_that_are_on() == SORTS


def test_a_decorated_generator_has_it_on_while_it_runs():
    seen = []

    @gemcut.enabled()
    def steps():
        try:
            seen.append((yield gemcut.is_enabled()))
            yield
        except KeyError:
            return "caught"
        finally:
            seen.append(gemcut.is_enabled())

    generator = steps()
    assert (next(generator), gemcut.is_enabled()) == (True, False)
    generator.send("sent")
    with pytest.raises(StopIteration, match="caught"):
        generator.throw(KeyError())
    generator = steps()
    next(generator), generator.close()
    assert (seen, gemcut.is_enabled()) == (["sent", True, True], False)


def test_decorated_coroutines_and_their_generators_have_it_on():
    @gemcut.enabled()
    async def answer(pauses):
        for _ in range(pauses):
            await asyncio.sleep(0)
        return gemcut.is_enabled()

    @gemcut.enabled()
    async def stream():
        for _ in range(2):
            await asyncio.sleep(0)
            yield gemcut.is_enabled()

    async def main():
        streamed = [(inside, gemcut.is_enabled()) async for inside in stream()]
        return await asyncio.gather(answer(1), answer(3)), streamed

    assert asyncio.run(main()) == ([True, True], [(True, False)] * 2)
    assert not gemcut.is_enabled()


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_decorated_function_compiles_and_has_it_on(fullgraph):
    graphs = []

    @gemcut.enabled()
    def step(x):
        return x.sort().values + 1

    torch.compiler.reset()
    compiled = torch.compile(
        step, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=fullgraph
    )
    with counting() as counted:
        assert [compiled(torch.tensor([2.0, 1])).tolist() for _ in range(2)] == [[2, 3]] * 2
    assert (counted, len(graphs), gemcut.is_enabled()) == ({("sort", "calls"): 2}, 1, False)

    def outer(x):
        with gemcut.enabled():
            return step(x * 2)

    with counting() as counted:
        assert torch.compile(outer, backend="eager", fullgraph=fullgraph)(torch.ones(1)).item() == 3
    assert counted == ({} if fullgraph else {("sort", "calls"): 1})


def test_submodules_load_at_their_first_use():
    done = run_python("-c", "import gemcut; print(gemcut.fused.__name__); gemcut.fusd")
    assert done.stdout == "gemcut.fused\n"
    assert "has no attribute 'fusd'" in done.stderr
