"""Every operator under PyTorch's compilers, transforms, modes and subclasses."""

import contextlib

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import gemcut
from every_operator import (
    CALLS,
    RANDOM,
    SCATTERS_IN_ANY_ORDER,
    SIZED_BY_DATA,
    assert_equal,
    distinct,
    each_operator,
    results_of,
)
from gemcut import _operators
from support import EVERYDAY, counting

# As docs/pytorch.md lists them, for rows of 600.
NEVER_GENERATED = (
    {"sort", "topk", "kthvalue", "median", "nanmedian", "mode", "segment_reduce"}
    | RANDOM
    | SIZED_BY_DATA
)
LEFT_TO_US_BY_INDUCTOR = {
    "cpu": NEVER_GENERATED | {"cummax", "cummin", "searchsorted", "bucketize"},
    "cuda": NEVER_GENERATED,
}
ROUNDING = _operators.named([*_operators.FAST_FAMILIES, "models"])
LEFT_TO_US_AT_TIMES = _operators.named(["scatter", "masked_scatter"]) - {"segment_reduce"}
# Under transforms, into parts that are none of ours.
TAKEN_APART = {"one_hot"}
# Stock breaks the graph at these.
UNTRACEABLE = {"quantile", "nanquantile"} if torch.__version__ < "2.11" else set()


@pytest.fixture
def x(device):
    return distinct((6, 40), device)


def assert_as_stock(program):
    """Plainly and with checking, which must find nothing. Returns what was counted."""
    torch.manual_seed(1)
    expected = program()
    for check in (False, True):
        torch.manual_seed(1)
        with gemcut.enabled(check=check), counting() as counted:
            actual = program()
        assert_equal(actual, expected)
    return counted


def assert_ours_as_stock(program, may_be_idle=False):
    counted = assert_as_stock(program)
    assert {verdict for _, verdict in counted} == {"calls"} or (may_be_idle and not counted), (
        counted
    )


def test_every_operator_has_a_call():
    assert (
        set(CALLS) == _operators.NAMES - EVERYDAY - ROUNDING
    )  # Those are in test_everyday.py and test_fast.py.


@each_operator
def test_a_plain_call(x, operator):
    assert assert_as_stock(lambda: results_of(operator, x)) == {(operator, "calls"): 1}


@pytest.mark.parametrize("operator", sorted(set(CALLS) - UNTRACEABLE))
def test_compile_has_no_graph_break(x, operator):
    torch.compiler.reset()
    torch.manual_seed(1)
    expected = results_of(operator, x)
    compiled = torch.compile(lambda x: results_of(operator, x), fullgraph=True, backend="aot_eager")
    with gemcut.enabled():
        compiled(x)
        torch.manual_seed(1)
        with counting() as counted:
            actual = compiled(x)
    assert_equal(actual, expected)
    verdicts = {verdict for _, verdict in counted}
    assert verdicts == {"calls"} or (not verdicts and operator in TAKEN_APART)


@pytest.mark.slow
@torch._inductor.config.patch(fallback_random=True)
def test_inductor_calls_us_for_what_it_does_not_generate(device):
    def program(x):
        return [results_of(operator, x) for operator in CALLS if operator not in UNTRACEABLE]

    torch.compiler.reset()
    x, compiled = distinct((6, 600), device), torch.compile(program, fullgraph=True)
    compiled(x)
    counted = assert_as_stock(lambda: compiled(x))
    assert {operator for operator, _ in counted} - LEFT_TO_US_AT_TIMES == LEFT_TO_US_BY_INDUCTOR[
        device
    ]


@each_operator
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap(x, operator):
    mapped = torch.vmap(lambda x: results_of(operator, x), in_dims=1, randomness="different")
    if operator in (*SIZED_BY_DATA, "index_put_by_mask"):
        with gemcut.enabled(), pytest.raises(RuntimeError, match=r"vmap: .*shape"):  # As in stock.
            mapped(x.view(4, 3, 20))
    else:
        assert_ours_as_stock(lambda: mapped(x.view(4, 3, 20)), operator in TAKEN_APART)


@each_operator
def test_forward_mode(x, operator):
    def program():
        with forward_ad.dual_level():
            results = results_of(operator, forward_ad.make_dual(x, x.flip(0)))
            return [tuple(forward_ad.unpack_dual(result)) for result in results]

    # Stock takes a quantile apart then, and from PyTorch 2.14 on its CPU parts hold no sort.
    (assert_as_stock if "quantile" in operator else assert_ours_as_stock)(program)


@each_operator
def test_double_backward(x, operator):
    def program():
        leaf = x.double().requires_grad_()
        results = results_of(operator, leaf)
        loss = leaf.square().sum() + (results[0].double() ** 3).sum()
        (slope,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return results, slope, torch.autograd.grad(slope.square().sum(), leaf)

    assert_ours_as_stock(program)


@contextlib.contextmanager
def deterministic(_device):
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@each_operator
@pytest.mark.parametrize(
    "mode",
    [
        pytest.param(lambda _: torch.inference_mode(), id="inference"),
        pytest.param(lambda device: torch.autocast(device, torch.bfloat16), id="autocast"),
        pytest.param(deterministic, id="deterministic"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*does not have a deterministic implementation")
def test_modes(device, x, operator, mode):
    def program():
        with mode(device):
            results = results_of(operator, x + 0)
        return results, [result.is_inference() for result in results]

    if device == "cuda" and mode is deterministic and operator in SCATTERS_IN_ANY_ORDER:
        assert assert_as_stock(program)[operator, "deterministic"] == 1
    else:
        assert_ours_as_stock(program)


def forms_or_error(operator, x):
    try:
        return [(r.shape, r.stride(), r.dtype, r.device) for r in results_of(operator, x)]
    except RuntimeError as error:
        return type(error)


@each_operator
def test_meta_and_fake_tensors_never_reach_us(x, operator):
    def program():
        with FakeTensorMode() as mode:
            fake = forms_or_error(operator, mode.from_tensor(x))
        return fake, forms_or_error(operator, x.to("meta"))

    expected = program()
    with gemcut.enabled(check=True), counting() as counted:
        assert program() == expected
    assert counted == {}


class Marked(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        return cls._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), dtype=inner.dtype, device=inner.device
        )

    def __init__(self, inner):
        self.wrapped = inner

    @classmethod
    def __torch_dispatch__(cls, function, _types, arguments=(), keywords=None):
        arguments, keywords = tree_map_only(cls, lambda t: t.wrapped, (arguments, keywords or {}))
        return tree_map_only(torch.Tensor, cls, function(*arguments, **keywords))


@each_operator
@pytest.mark.parametrize("wrap", [lambda x: x.as_subclass(Marked), Wrapper, torch.nn.Parameter])
def test_subclasses(x, operator, wrap):
    types = []

    def program():
        results = results_of(operator, wrap(x))
        types.append([type(result) for result in results])
        return [getattr(result, "wrapped", result).as_subclass(torch.Tensor) for result in results]

    assert_ours_as_stock(program, operator in TAKEN_APART)
    assert types[0] == types[1] == types[2]


@each_operator
def test_a_dispatch_mode_sees_what_it_sees_with_stock(x, operator):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
            seen[-1].append(function)
            return function(*arguments, **(keywords or {}))

    def program():
        seen.append([])
        with Recorder():
            return results_of(operator, x)

    seen = []
    assert_ours_as_stock(program)
    assert seen[0] == seen[1] == seen[2]
