"""The layout family under PyTorch, against stock's bits, strides and errors."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from support import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_as_stock,
    counting,
    make,
    narrower,
    ours,
    values,
    with_storage,
)

REALS = [torch.bool, *INTEGERS, *FLOATS]
dtypes = st.sampled_from([*REALS, *COMPLEX, torch.float32, torch.float32])
shapes = st.lists(st.sampled_from([1, 2, 3, 3, 4, 17]), min_size=1, max_size=5)


@st.composite
def images(draw, device, dtypes, ranks=(3, 4, 4), channels=(1, 2, 3, 8)):
    shape = [draw(st.sampled_from([1, 2])), draw(st.sampled_from(channels))]
    shape += [
        draw(st.sampled_from([1, 2, 4, 6, 13])) for _ in range(draw(st.sampled_from(ranks)) - 2)
    ]
    return draw(values(shape, draw(st.sampled_from(dtypes)), device))


@contextlib.contextmanager
def often_ours(*operators):
    with counting(*operators) as counted:
        yield
    assert all(counted[name, "calls"] > 10 for name in operators), counted


def copied(target, source):
    copy, memory = with_storage(target)
    copy.copy_(source)
    return memory


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_copies_flips_and_rolls_in_any_layout(device):
    @settings(max_examples=250)
    @given(data=st.data())
    def compare(data):
        shape, dtype = data.draw(shapes), data.draw(dtypes)
        x = data.draw(values(shape, dtype, device))
        source = data.draw(
            values(data.draw(narrower(shape)), data.draw(st.just(dtype) | dtypes), device)
        )
        assert_as_stock(lambda: copied(x, source))
        assert_as_stock(x.contiguous)
        dims = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), min_size=1, max_size=3))
        assert_as_stock(lambda: x.flip(dims))
        shifts = [data.draw(st.integers(-20, 20)) for _ in dims]
        assert_as_stock(lambda: x.roll(shifts, dims))

    with often_ours("copy_", "flip", "roll"):
        compare()


@pytest.mark.parametrize("source", REALS, ids=str)
def test_every_conversion_of_any_bits(device, source):
    parts = [make((1000, 70), source, kind) for kind in ("any bits", "special", "bell")]
    x = torch.cat(
        [*parts, (make((1000, 70), torch.float64) * 2 ** torch.arange(70.0)).to(source)]
    ).to(device)
    for dtype in REALS:
        assert_as_stock(lambda dtype=dtype: x.to(dtype))
        assert_as_stock(lambda dtype=dtype: x.T.to(dtype, memory_format=torch.contiguous_format))


def test_cat_and_stack_in_any_layout(device):
    @settings(max_examples=200)
    @given(data=st.data())
    def compare(data):
        shape, dtype = data.draw(shapes), data.draw(dtypes)
        dim = data.draw(st.integers(-len(shape), len(shape) - 1))
        parts = []
        for length in data.draw(st.lists(st.sampled_from([0, 1, 1, 2, 5]), min_size=1, max_size=4)):
            shape[dim] = length
            parts.append(data.draw(values(list(shape), dtype, device)))
        assert_as_stock(lambda: torch.cat(parts, dim))
        assert_as_stock(lambda: torch.stack([parts[0]] * 3, dim))
        if len(shape) == 4:
            last = [part.contiguous(memory_format=torch.channels_last) for part in parts]
            assert_as_stock(lambda: torch.cat(last, dim))

    with often_ours("cat"):
        compare()


def test_pads_in_any_layout(device):
    @settings(max_examples=250)
    @given(data=st.data())
    def compare(data):
        x = data.draw(images(device, REALS, (3, 4, 4, 5)))
        count = 2 * (x.dim() - data.draw(st.sampled_from([1, 2, 2])))
        amounts = data.draw(
            st.lists(st.sampled_from([0, 1, 1, 1, 3]), min_size=count, max_size=count)
        )
        for mode in "reflect", "replicate":
            assert_as_stock(lambda mode=mode: F.pad(x, amounts, mode))
        value = data.draw(st.sampled_from([0, 1, -2.5, 1e6]))
        assert_as_stock(lambda: F.pad(x, amounts, value=value))

    with often_ours("pad"):
        compare()


def test_windows_in_any_layout(device):
    def pairs(*choices):
        return st.tuples(st.sampled_from(choices), st.sampled_from(choices))

    @settings(max_examples=300)
    @given(data=st.data())
    def compare(data):
        x = data.draw(images(device, FLOATS, [4]))
        x = data.draw(st.sampled_from([x, x.contiguous(), x[0]]))
        size, stride = data.draw(pairs(1, 2, 2, 3, 3)), data.draw(pairs(1, 2, 2, 3))
        padding, dilation = data.draw(pairs(0, 0, 1)), data.draw(pairs(1, 1, 1, 2))
        assert_as_stock(lambda: F.unfold(x, size, dilation, padding, stride))
        rounds_up = data.draw(st.booleans())
        for indices in False, True:
            assert_as_stock(
                lambda indices=indices: F.max_pool2d(
                    x, size, stride, padding, dilation, rounds_up, indices
                )
            )

    with often_ours("unfold", "max_pool2d"):
        compare()


def test_shuffles_and_upsampling_in_any_layout(device):
    @settings(max_examples=200)
    @given(data=st.data())
    def compare(data):
        x = data.draw(images(device, [torch.uint8, *FLOATS], (3, 4, 4, 4, 5), (1, 4, 8, 9)))
        factor = data.draw(st.sampled_from([1, 2, 2, 3]))
        assert_as_stock(lambda: F.pixel_shuffle(x, factor))
        assert_as_stock(lambda: F.pixel_unshuffle(x, factor))
        sizes = [data.draw(st.sampled_from([n, 2 * n, 3 * n, 5, 46])) for n in x.shape[2:]]
        assert_as_stock(lambda: F.interpolate(x, sizes))
        scale = data.draw(st.sampled_from([1.0, 2.0, 2.1, 3.0, 1.7, 4.0, 1.05]))
        assert_as_stock(lambda: F.interpolate(x, scale_factor=scale))

    with often_ours("pixel_shuffle", "pixel_unshuffle", "upsample_nearest"):
        compare()


def test_results_are_numpys(device):
    x = torch.randn(8, 3, 130, 140, device=device)
    a = x.cpu().numpy()
    with ours("copy_", "cat", "flip", "roll", "max_pool2d"):
        pairs = [
            (x.permute(0, 2, 3, 1).contiguous(), a.transpose(0, 2, 3, 1)),
            (torch.stack([x, -x], -1), [a.T, -a.T]),
            (x.mT[:, :, ::2].flip(0, 2), a.swapaxes(2, 3)[::-1, :, -2::-2]),
            (x.roll(1, 3), a[..., [139, *range(139)]]),
            (F.max_pool2d(x, 2), a.reshape(8, 3, 65, 2, 70, 2).max((3, 5))),
        ]
    pairs[1] = pairs[1][0].permute(4, 3, 2, 1, 0), pairs[1][1]
    for actual, expected in pairs:
        assert (actual.cpu().numpy() == expected).all()


def test_a_copy_sees_a_pending_conjugation_and_leaves_an_overlap_to_stock(device):
    z = torch.randn(400, 400, dtype=torch.complex64, device=device)
    assert_as_stock(lambda: z.conj().T.contiguous().resolve_conj())
    assert_as_stock(lambda: z.conj().imag.T.clone(memory_format=torch.contiguous_format))
    assert_as_stock(lambda: (lambda own: own.copy_(own.T))(z.clone()))
