"""The array functions' results, for each library."""

import contextlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gemcut
from libraries import LIBRARIES, library_named
from support import FLOATS, INTEGERS, KINDS, WIDE_UNSIGNED, make, numbers, stable_order

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
DTYPES = [torch.bool, *INTEGERS, *WIDE_UNSIGNED, torch.float16, torch.float32, torch.float64]


@pytest.fixture(params=LIBRARIES)
def library(request):
    return library_named(request.param)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def order_of(x, axis, descending=False):
    return stable_order(torch.from_numpy(x.copy()), axis, descending)


def check_all(x, axis, descending, to_library=lambda x: x, back=lambda result: result):
    """Against NumPy, bit for bit."""
    array, order = to_library(x), order_of(x, axis, descending)
    ordered = np.take_along_axis(x, order, axis)
    assert_same(back(gemcut.sort(array, axis=axis, descending=descending)), ordered)
    assert_same(back(gemcut.argsort(array, axis=axis, descending=descending)), order)

    payload = np.arange(x.size, dtype=np.int16).reshape(x.shape)
    moved = gemcut.sort_by_key(array, to_library(payload), axis=axis, descending=descending)
    assert_same(back(moved.keys), ordered)
    assert_same(back(moved.values), np.take_along_axis(payload, order, axis))

    k = (x.shape[axis] + 2) // 3
    best = gemcut.topk(array, k, axis=axis, largest=descending)
    assert_same(back(best.values), ordered.take(range(k), axis))
    assert_same(back(best.indices), order.take(range(k), axis))

    for name in ("argmax", "argmin") if x.size else ():
        for options in ({}, {"axis": axis}, {"axis": axis, "keepdims": True}, {"keepdims": True}):
            expected = np.asarray(getattr(np, name)(x, **options))
            assert_same(back(getattr(gemcut, name)(array, **options)), expected)
    for name in ("triu", "tril") if x.ndim > 1 else ():
        assert_same(back(getattr(gemcut, name)(array, k=axis)), getattr(np, name)(x, axis))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_library_gets_its_own_kind_back(library, dtype):
    x = numbers(make((5, 301), dtype, "special"))
    if not library.has(x.dtype):
        assert x.dtype.name in ("float16", "int32") or x.itemsize == 8
        pytest.skip("the library lacks the dtype")
    check_all(x, -1, True, library.array, library.numpy)
    check_all(x, 0, False, library.array, library.numpy)


def test_large_arrays(library):
    x = numbers(make((3, 200_001), torch.float32))
    check_all(x, 1, False, library.array, library.numpy)


def test_empty_and_zero_dimensional_arrays(library):
    check_all(np.ones((0, 3), np.float32), 1, False, library.array, library.numpy)
    check_all(np.ones((3, 0), np.float32), 1, False, library.array, library.numpy)
    one = library.array(np.array(2.5, np.float32))
    results = [
        gemcut.sort(one),
        *gemcut.topk(one, 1),
        gemcut.argmax(one),
        gemcut.quantile(one, 0.3),
    ]
    assert [library.numpy(each).tolist() for each in results] == [2.5, 2.5, 0, 0, 2.5]


@st.composite
def read_only_views(draw, dtypes=DTYPES, kinds=KINDS, min_side=0):
    """Backwards, with gaps, transposed and broadcast."""
    shape = draw(hnp.array_shapes(min_dims=1, max_dims=3, min_side=min_side, max_side=30))
    x = numbers(make(shape, draw(st.sampled_from(dtypes)), draw(st.sampled_from(kinds))))
    x = x[tuple(slice(None, None, draw(st.sampled_from([1, 1, -1, 2, -3]))) for _ in shape)]
    x = np.broadcast_to(x, draw(st.sampled_from([(), (), (2,)])) + x.shape)
    return x.transpose(draw(st.permutations(range(x.ndim))))


@settings(max_examples=200)
@given(read_only_views(), st.integers(0, 11), st.booleans())
def test_any_strides(x, axis, descending):
    assert not x.flags.writeable
    check_all(x, axis % x.ndim - x.ndim, descending)


def test_cupy_views_that_run_backwards(gpu):
    library = library_named("cupy-cuda")
    x = numbers(make((40, 50), torch.float32))
    check_all(x, 0, False, lambda x: library.array(x[::-1, ::-1])[::-1, ::-1], library.numpy)


@settings(max_examples=150)
@given(read_only_views([torch.float32, torch.float64], ["bell", "few"], min_side=1), st.data())
def test_quantiles_over_any_axes(x, data):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1) | hnp.valid_tuple_axes(x.ndim))
    q = data.draw(st.sampled_from([0, 1, 0.375, [0.5], (0.75, 0.125), np.array([0.25, 1])]))
    options = {
        "axis": axis,
        "keepdims": data.draw(st.booleans()),
        "method": data.draw(st.sampled_from(METHODS)),
    }
    result = gemcut.quantile(x, q, **options)
    with np.errstate(all="ignore"):
        expected = np.quantile(x.astype(np.float64), q, **options)
    assert (result.dtype, result.shape) == (x.dtype, expected.shape)
    np.testing.assert_allclose(
        result, expected, rtol=1e-6, atol=1e-6 * float(np.abs(x).max()) + 1e-40
    )


@pytest.mark.skipif(torch.__version__ < "2.14", reason="earlier versions rank in float32")
@pytest.mark.parametrize("method", METHODS)
def test_quantiles_have_pytorchs_bits(method):
    x, q = torch.randn(30, 11), torch.tensor([0.7, 0.1, 0.33])
    x[3, 4] = torch.nan
    expected = torch.quantile(x, q, dim=1, interpolation=method).numpy()
    np.testing.assert_array_equal(
        gemcut.quantile(x.numpy(), [0.7, 0.1, 0.33], axis=1, method=method), expected
    )


def test_quantiles_in_each_library(library):
    x = numbers(make((4, 5, 600), torch.float32))
    fractions = np.array([0.1, 0.7], np.float32)
    for axis in (None, 1, (0, 2)):
        expected = gemcut.quantile(x, fractions, axis=axis)
        for q in ([0.1, 0.7], library.array(fractions)):
            assert_same(library.numpy(gemcut.quantile(library.array(x), q, axis=axis)), expected)
        one = library.numpy(gemcut.quantile(library.array(x), np.float64(0.7), axis=axis))
        assert_same(one, expected[1, ...])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_sorted_tensors_keep_the_order_of_their_dimensions(device, dtype):
    x = make((2, 3, 4, 5), dtype).to(device).permute(0, 3, 1, 2)
    expected = x.sort(dim=2, stable=True)
    for actual, wanted in zip(
        (gemcut.sort(x, axis=2), gemcut.argsort(x, axis=2)), expected, strict=True
    ):
        assert torch.equal(actual, wanted)
        assert actual.stride() == wanted.stride()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_elements_with_no_order_can_still_be_moved(dtype):
    x = (np.arange(12) * (1 + 2j)).astype(dtype).reshape(3, 4)[:, ::-1]
    assert_same(gemcut.triu(x, k=1), np.triu(x, 1))
    with pytest.raises(TypeError, match="8 bytes") if x.itemsize > 8 else contextlib.nullcontext():
        assert_same(gemcut.sort_by_key(x.real.copy(), x).values, x[:, ::-1])


def check_sets(x, to_library=lambda x: x, back=lambda result: result):
    flat = x.ravel()
    order = order_of(flat, 0)
    ordered = flat[order]
    is_first = np.ones(x.size, bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    inverse = np.empty(x.size, np.int64)
    inverse[order] = is_first.cumsum() - 1

    found = gemcut.unique_all(to_library(x))
    for values in (back(found.values), back(gemcut.unique_values(to_library(x)))):
        assert values.dtype == x.dtype
        np.testing.assert_array_equal(values, ordered[is_first])
    assert_same(back(found.indices), order[is_first])
    assert_same(back(found.inverse_indices), inverse.reshape(x.shape))
    assert_same(back(found.counts), np.bincount(inverse))

    for side in ("left", "right"):
        expected = np.where(x != x, x.size, np.searchsorted(ordered, x, side))
        assert_same(
            back(gemcut.searchsorted(to_library(ordered), to_library(x), side=side)), expected
        )
        sorter = to_library(order.astype(np.uint32))
        positions = gemcut.searchsorted(to_library(flat), to_library(x), side=side, sorter=sorter)
        assert_same(back(positions), expected)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, torch.float32], ids=str)
def test_sets_in_each_library(library, dtype):
    for shape in ((), (0, 2), (7, 900)):
        check_sets(numbers(make(shape, dtype, "special")), library.array, library.numpy)


@settings(max_examples=150)
@given(read_only_views())
def test_sets_with_any_strides(x):
    check_sets(x)


def test_searches_promote_as_their_library_does(library):
    boundaries = library.array(np.array([1, 2, 3], np.int16))
    assert library.numpy(gemcut.searchsorted(boundaries, 2, side="right")).tolist() == 2
    values = library.array(np.array([[255], [2]], np.uint8))
    assert library.numpy(gemcut.searchsorted(boundaries, values)).tolist() == [[3], [1]]


def test_a_search_for_a_fraction_among_integers():
    assert gemcut.searchsorted(np.arange(5), 2.5) == 3
    assert gemcut.searchsorted(torch.arange(5), np.float32(2.5)) == 3


def test_a_seed_fixes_a_permutation_in_each_library(library):
    like = library.array(np.ones(1, np.float32))
    for n in (0, 1, 70_000):
        order = gemcut.permutation(n, seed=2**64 - 1)
        assert_same(np.sort(order), np.arange(n))
        assert_same(library.numpy(gemcut.permutation(n, seed=2**64 - 1, like=like)), order)


def test_permutations_differ_by_seed_and_with_none():
    seeds = (0, 1, 2**32, None, None)
    assert len({gemcut.permutation(30, seed=seed).tobytes() for seed in seeds}) == len(seeds)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=150)
@given(read_only_views(min_side=1, kinds=["bell", "few", "special"]), st.data())
def test_medians_are_numpys(x, data):
    axes = st.sets(st.integers(0, x.ndim - 1), min_size=1).map(tuple)
    options = {"axis": data.draw(st.none() | axes), "keepdims": data.draw(st.booleans())}
    # NumPy's sum of two of the largest numbers overflows.
    x = np.where(np.isfinite(x), x / 4, x) if x.dtype.kind == "f" else x
    for name in ("median", "nanmedian"):
        actual = getattr(gemcut, name)(x, **options)
        assert actual.dtype == (x.dtype if x.dtype.kind == "f" else np.float64)
        expected = getattr(np, name)(x.astype(np.float64), **options).astype(actual.dtype)
        np.testing.assert_array_equal(actual, expected, strict=False)
        assert actual.shape == np.shape(expected)


def test_nan_forms_and_the_other_unique_functions(library):
    x = np.array([[4, np.nan, 1, 4], [2, 8, 2, 6]], np.float32)
    array = library.array(x)
    assert library.numpy(gemcut.nanquantile(array, [0, 0.75], axis=1)).tolist() == [
        [1, 2],
        [4, 6.5],
    ]
    assert library.numpy(gemcut.nanmedian(array, axis=1)).tolist() == [4, 4]
    assert library.numpy(gemcut.median(library.array(np.int16([1, 8, 2, 3])))).tolist() == 2.5
    counted, inverted = gemcut.unique_counts(array[1, ...]), gemcut.unique_inverse(array[1, ...])
    assert [library.numpy(each).tolist() for each in (counted.values, counted.counts)] == [
        [2, 6, 8],
        [2, 1, 1],
    ]
    assert library.numpy(inverted.inverse_indices).tolist() == [0, 2, 0, 1]


def test_lists_and_objects_with_an_array_method_become_arrays(library):
    class Column:
        def __array__(self, dtype=None, copy=None):
            return np.array([5, 1, 3])

    assert_same(gemcut.sort(Column()), np.array([1, 3, 5]))
    assert_same(gemcut.argmax([[1.5, 2], (7, 0)], axis=0), np.array([1, 0]))
    assert gemcut.median(range(4)) == 1.5
    places = gemcut.searchsorted(library.array(np.float32([1, 2, 4])), [0.5, 3.0])
    assert library.numpy(places).tolist() == [0, 2]


def test_a_batch_of_no_rows_has_no_quantiles():
    assert gemcut.quantile(np.ones((0, 5)), [0.1, 0.2], axis=1).shape == (2, 0)
    assert gemcut.median(np.ones((4, 0, 3, 5))[..., :2], axis=(2, 3)).shape == (4, 0)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32])
def test_a_number_is_searched_for_as_it_is(dtype, side):
    edges = np.array([0, 0.1, 7, 100], np.float64).astype(dtype)
    for number in (-3, 7, 263, 70_000, 2**70, 0.1, 7.0000001, 1e300):
        below = [each < number or (side == "right" and each == number) for each in edges.tolist()]
        assert gemcut.searchsorted(edges, number, side=side) == sum(below), number
    assert gemcut.searchsorted(torch.tensor([1, 200], dtype=torch.uint8), 300) == 2
