"""Every operator that PyTorch has samples for, since hooks on `copy_` and `add` reach them all.

A quick run takes a few float32 samples of each. With --huge it takes all, in more dtypes.
"""

import contextlib
import itertools
import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves

from accuracy import fast
from support import taking_small_calls

PARTS = 16
ALL_DTYPES = [
    *(torch.float32, torch.bfloat16, torch.float16, torch.float64),
    *(torch.int64, torch.uint8, torch.bool, torch.complex64),
]
# Their results hold memory that nobody has written, or need minutes to compile on a GPU.
LEFT_OUT = "empty", "new_empty", "resize", "jiterator", "torch.ops.aten._"


def outcome(info, sample):
    """The results and their gradients, or the error's type."""
    torch.manual_seed(0)
    try:
        results = tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
        inputs, outputs = (
            [each for each in tensors if torch.is_tensor(each) and each.requires_grad]
            for tensors in (tree_leaves((sample.input, sample.args, sample.kwargs)), results)
        )
        if outputs:
            weights = [torch.ones_like(each) for each in outputs]
            gradients = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
            results += [each.to_dense().flatten() for each in gradients if each is not None]
    except Exception as error:
        return [type(error).__name__]
    return [each.detach() if torch.is_tensor(each) else each for each in results]


def outcomes(info, device, dtype, most, setting):
    """Samples are made anew for each setting, since some operators change them."""
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    has_gradient = has_gradient and (dtype.is_floating_point or dtype.is_complex)
    samples = info.sample_inputs(device, dtype, requires_grad=has_gradient)
    samples = list(itertools.islice(samples, most))
    with setting():
        return [outcome(info, each) for each in samples]


def form_of(result):
    if not torch.is_tensor(result):
        return result if isinstance(result, str) else type(result)
    is_dense = result.layout == torch.strided and not result.is_nested and result.numel()
    steps = is_dense and [
        n for n, size in zip(result.stride(), result.shape, strict=True) if size > 1
    ]
    return result.dtype, result.shape, result.layout, steps


def have_same_forms(actual, expected):
    return list(map(form_of, actual)) == list(map(form_of, expected))


def are_equal(actual, expected):
    try:
        for own, stocks in zip(actual, expected, strict=True):
            if torch.is_tensor(own) or isinstance(own, int | float | complex):
                torch.testing.assert_close(own, stocks, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return False
    return True


def faults_of(info, device, dtype, most):
    def run(setting):
        return outcomes(info, device, dtype, most, setting)

    expected, actual = run(contextlib.nullcontext), run(lambda: taking_small_calls(strict=True))
    for number, (own, stocks) in enumerate(zip(actual, expected, strict=True)):
        if not have_same_forms(own, stocks):
            yield f"{number} has another form"
        # Stock's own atomic sums vary between runs, some in only one of a hundred.
        elif not are_equal(own, stocks) and all(
            are_equal(run(contextlib.nullcontext)[number], stocks) for _ in range(500)
        ):
            yield f"{number} differs"
    if not dtype.is_floating_point:
        return
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        actual = run(lambda: fast(check=True))
    yield from {str(each.message) for each in warned if "differs from stock" in str(each.message)}
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        if not have_same_forms(*pair):
            yield f"{number} has another form in the fast tier"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(
    ("dtypes", "most"),
    [
        pytest.param([torch.float32], 3, id="quick"),
        pytest.param(ALL_DTYPES, None, id="all", marks=pytest.mark.huge),
    ],
)
def test_results_and_gradients_are_stocks(device, dtypes, most, part):
    from torch.testing._internal.common_methods_invocations import op_db

    infos = [each for each in op_db[part::PARTS] if not each.name.startswith(LEFT_OUT)]
    assert infos
    assert not [
        f"{info.full_name} of {dtype}: {fault}"
        for info, dtype in itertools.product(infos, dtypes)
        if dtype in info.supported_dtypes(device)
        for fault in faults_of(info, device, dtype, most)
    ]
