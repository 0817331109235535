"""The operators that every program calls, all at once, under PyTorch's modes and transforms.

They take only large or awkward calls, so they don't fit the small ones of every_operator.py.
"""

import concurrent.futures
import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import gemcut
from every_operator import assert_equal
from gemcut import _operators
from support import EVERYDAY, counting

NOISE = _operators.named("noise")


def smooth(x):
    """Of images with four channels, whose results have gradients."""
    pixels, gaps = x.movedim(-3, -1).contiguous(), x[..., ::2]
    row = pixels[..., :1, :1, :].detach() + 3
    names = "add", "sub", "mul", "div", "minimum", "maximum"
    return [
        *(getattr(pixels, name)(row) for name in names),
        *(
            getattr(gaps, name)()
            for name in ("neg", "abs", "floor", "ceil", "round", "trunc", "square")
        ),
        (x * x + 1)[..., ::2].sqrt(),
        gaps.clamp(-1, 1),
        torch.stack([x, x], -1),
        pixels.flip(-2),
        x.roll(1, -1),
        F.pad(x, (1, 2)),
        F.unfold(x, 2),
        F.pixel_shuffle(x, 2),
        F.pixel_unshuffle(x, 2),
        F.interpolate(x, scale_factor=2),
        F.max_pool2d(x, 2),
        x.cumsum(-1),
        (x / 99 + 1).cumprod(-2),
    ]


def whole(x):
    pixels = (x.detach().movedim(-3, -1) * 9).int().contiguous()
    row, gaps = pixels[..., :1, :1, :], pixels[..., ::2]
    names = [f"{kind}_{name}" for kind in ("bitwise", "logical") for name in ("and", "or", "xor")]
    return [
        *(getattr(pixels, name)(row) for name in (*names, "eq", "ne", "lt", "le", "gt", "ge")),
        gaps // 7,
        gaps % 7,
        ~gaps,
        gaps.logical_not(),
        pixels.sum(-1),
        x.count_nonzero(-1),
    ]


def counts_and_noise(x):
    fills = [getattr(torch.empty_like(x), name)() for name in sorted(NOISE)]
    return [x.abs().long().flatten().bincount(), torch.cat([x, x]).histc(9, -1, 1), *fills]


def program(x):
    return smooth(x) + whole(x) + counts_and_noise(x)


@pytest.fixture
def x(device):
    return torch.randn((2, 4, 24, 26) if device == "cpu" else (2, 4, 190, 196), device=device)


def assert_as_stock(call, **options):
    """Returns the operators that we ran."""
    torch.manual_seed(1)
    expected = call()
    torch.manual_seed(1)
    with gemcut.enabled(**options), counting(*EVERYDAY) as counted:
        actual = call()
    assert_equal(actual, expected)
    return {operator for operator, verdict in counted if verdict == "calls"} - {"memory"}


@pytest.mark.parametrize("options", [{}, {"check": True}], ids=str)
def test_the_program_reaches_every_operator(x, options):
    has_avx2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    unsure = {"memory", "sqrt", *(() if x.is_cpu and has_avx2 else NOISE)}
    assert assert_as_stock(lambda: program(x), **options) - unsure == EVERYDAY - unsure


def test_strict_mode(x):
    assert len(assert_as_stock(lambda: program(x), strict=True)) > 40


@pytest.mark.parametrize(
    "mode",
    [
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.autocast("cuda", enabled=torch.cuda.is_available()),
    ],
    ids=["inference", "autocast", "gpu autocast"],
)
def test_modes(x, mode):
    def call():
        with mode():
            return program(x + 0)

    assert len(assert_as_stock(call)) > 40


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap(x):
    assert (
        len(
            assert_as_stock(
                lambda: torch.vmap(lambda x: smooth(x) + whole(x))(torch.stack([x, -x]))
            )
        )
        > 30
    )


def test_forward_mode(x):
    def call():
        with forward_ad.dual_level():
            return [
                tuple(forward_ad.unpack_dual(each))
                for each in smooth(forward_ad.make_dual(x, x.flip(0)))
            ]

    assert len(assert_as_stock(call)) > 20


def test_double_backward(x):
    def call():
        leaf = x.clone().requires_grad_()
        loss = sum(each.square().sum() for each in smooth(leaf))
        (slope,) = torch.autograd.grad(loss, leaf, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), leaf)

    # Each thread numbers its own nodes, and those numbers decide the order of autograd's sums.
    with torch.autograd.set_multithreading_enabled(False):
        assert len(assert_as_stock(call)) > 20


def test_compile_has_no_graph_break(x):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: smooth(x) + whole(x), fullgraph=True, backend="aot_eager")
    with gemcut.enabled():
        compiled(x)
    assert len(assert_as_stock(lambda: compiled(x))) > 30


def test_fake_tensors_never_reach_us(x):
    with gemcut.enabled(), counting(*EVERYDAY) as counted, FakeTensorMode() as mode:
        smooth(mode.from_tensor(x))
    assert counted == {}


def test_a_dispatch_mode_sees_what_it_sees_with_stock(x):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
            seen[-1].append(function)
            return function(*arguments, **(keywords or {}))

    def call():
        seen.append([])
        with Recorder():
            return program(x)

    seen = []
    assert len(assert_as_stock(call)) > 40
    assert seen[0] == seen[1]


def test_calls_from_many_threads_while_another_toggles(x):
    expected = smooth(x)
    gemcut.enable()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(smooth, x) for _ in range(30)]
        while not all(call.done() for call in calls):
            gemcut.disable(), gemcut.enable()
    assert all(all(map(torch.equal, call.result(), expected)) for call in calls)


@pytest.mark.parametrize("check", [False, True])
def test_a_cuda_graph(gpu, check):
    x, graph = torch.randn(2, 4, 190, 196, device=gpu), torch.cuda.CUDAGraph()
    with contextlib.ExitStack() as stack:
        stack.enter_context(gemcut.enabled(check=check))
        counted = stack.enter_context(counting(*EVERYDAY))
        with torch.cuda.graph(graph):
            actual = smooth(x) + whole(x)
    x.normal_()
    graph.replay()
    assert_equal(actual, smooth(x) + whole(x))
    assert {verdict for _, verdict in counted} == {"calls"}
