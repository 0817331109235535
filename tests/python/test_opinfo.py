"""The samples and error inputs that ship with PyTorch, for every operator that we override."""

import functools

import pytest
import torch
from torch.utils._pytree import tree_leaves

import gemcut
from accuracy import fast
from gemcut import _operators
from support import EVERYDAY, assert_same_strides, counting, taking_small_calls

# PyTorch has none for these, and those of triu and tril serve their in-place forms.
OPERATORS = sorted(
    _operators.NAMES
    - {"randperm", "embedding_dense_backward", "index_by_mask", "copy_", "memory"}
    - _operators.named(["noise", "models", *_operators.FAST_FAMILIES])
)
INFO_NAMES = {
    **{
        name: f"nn.functional.{name}"
        for name in (
            "pad",
            "unfold",
            "pixel_shuffle",
            "pixel_unshuffle",
            "max_pool2d",
            "upsample_nearest",
            *("layer_norm", "group_norm", "rms_norm", "instance_norm", "cross_entropy", "nll_loss"),
            *("gelu", "mish", "softplus", "elu", "logsigmoid"),
            *("binary_cross_entropy", "binary_cross_entropy_with_logits", "soft_margin_loss"),
            *("linear", "conv1d", "scaled_dot_product_attention"),
        )
    },
    "norm": "linalg.vector_norm",
    "xlog1py": "special.xlog1py",
    "index": "__getitem__",
    "embedding": "nn.functional.embedding",
    "index_put_by_mask": "index_put",
    "one_hot": "nn.functional.one_hot",
    "segment_reduce": "_segment_reduce",
}
OPEN_TIES = {"sort", "argsort", "topk", "kthvalue", "median", "nanmedian", "mode"}


@functools.cache
def infos_for(operator):
    # Importing it takes seconds, which tests that don't need it shouldn't pay.
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        info
        for info in op_db
        if info.name == INFO_NAMES.get(operator, operator.rstrip("_"))
        and info.variant_test_name != "binary"
    ]


def attempt(operator, info, sample):
    try:
        if operator.endswith("_"):
            return info.inplace_variant(sample.input.clone(), *sample.args, **sample.kwargs)
        # With max_norm, embedding changes its weights.
        x = sample.input.clone() if "max_norm" in sample.kwargs else sample.input
        return info(x, *sample.args, **sample.kwargs)
    except Exception as error:
        return error


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def dim_of(operator, sample):
    place = 1 if operator in ("topk", "kthvalue") else 0
    return sample.args[place] if len(sample.args) > place else sample.kwargs.get("dim", -1)


def assert_differs_only_in_ties(operator, sample, actual, expected):
    x, dim = sample.input, dim_of(operator, sample)
    if x.dtype in (torch.uint16, torch.uint32, torch.uint64):  # Which have no gather.
        x = x.long()

    def picked(result):
        indices = tree_leaves(result)[-1]
        return x.gather(dim, indices if indices.dim() == x.dim() else indices.unsqueeze(dim))

    mine, stocks = picked(actual), picked(expected)
    if operator != "argsort":
        assert_equal(actual[0].to(x.dtype).view_as(mine), mine)
    if operator == "topk" and False in (*sample.args[3:], sample.kwargs.get("sorted")):
        mine, stocks = mine.sort(dim).values, stocks.sort(dim).values
    if operator == "mode" and x.is_cuda:
        mine, stocks = ((x == each).sum(dim) for each in (mine, stocks))
    assert_equal(mine, stocks)


def assert_like_stock(operator, sample, actual, expected):
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        assert (type(actual), str(actual)[:60]) == (type(expected), str(expected)[:60]), sample
        return
    if isinstance(actual, torch.Tensor) and actual.is_complex() and actual.dtype == expected.dtype:
        actual, expected = map(torch.view_as_real, (actual, expected))  # complex32 has no equal.
    pairs = zip(tree_leaves(actual), tree_leaves(expected), strict=True)
    if all(mine.dtype == stocks.dtype and mine.equal(stocks) for mine, stocks in pairs):
        return
    try:
        assert_equal(actual, expected)
    except AssertionError:
        if operator not in OPEN_TIES or isinstance(actual, torch.Tensor) != (operator == "argsort"):
            raise
        assert_differs_only_in_ties(operator, sample, actual, expected)


@pytest.mark.parametrize("operator", OPERATORS)
def test_samples(device, operator):
    with counting(operator) as counted:
        for info in infos_for(operator):
            dtypes = set(info.supported_dtypes(device))
            if operator in EVERYDAY:  # Their own tests have all the others.
                dtypes &= {torch.float32, torch.int32}
            for dtype in sorted(dtypes, key=str):
                torch.manual_seed(0)
                samples = list(info.sample_inputs(device, dtype))
                if dtype in (torch.float32, torch.int32 if operator in EVERYDAY else torch.int64):
                    samples += [sample.noncontiguous() for sample in samples[::4]]
                expected = [attempt(operator, info, sample) for sample in samples]
                with taking_small_calls():
                    actual = [attempt(operator, info, sample) for sample in samples]
                for outcome in zip(samples, actual, expected, strict=True):
                    assert_like_stock(operator, *outcome)
    # Stock keeps all of these samples. The operators' own tests prove that our kernels run.
    kept = ["pow", "sqrt"] + ["floor_divide", "index_put_by_mask"] * (device == "cuda")
    assert operator in kept or counted[operator, "calls"] > 0


@pytest.mark.parametrize(
    "operator",
    [
        each.title
        for each in _operators.OPERATORS
        if each.is_fast and each.name not in ("_grouped_mm", "transformer_layer")
    ],
)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_samples_of_the_fast_tier(device, operator):
    for info in infos_for(operator):
        for dtype in {torch.float32, torch.bfloat16} & set(info.supported_dtypes(device)):
            samples = list(info.sample_inputs(device, dtype))
            samples += [sample.noncontiguous() for sample in samples[::4]]
            expected = [attempt(operator, info, sample) for sample in samples]
            with fast(check=True):  # A difference is a warning, and so an error here.
                actual = [attempt(operator, info, sample) for sample in samples]
            for sample, own, stocks in zip(samples, actual, expected, strict=True):
                if isinstance(own, Exception) or isinstance(stocks, Exception):
                    assert repr(own)[:200] == repr(stocks)[:200], sample
                else:
                    assert_same_forms(own, stocks)


def assert_same_forms(actual, expected):
    for own, stocks in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert (own.dtype, own.shape) == (stocks.dtype, stocks.shape)
        assert_same_strides(own, stocks)


@pytest.mark.parametrize(
    "operator",
    [
        *("amax", "amin", "aminmax", "bucketize", "gather", "index_select", "kthvalue"),
        *(
            "median",
            "multinomial",
            "take",
            "tril",
            "triu",
            "masked_select",
            "masked_scatter",
            "masked_fill",
            "where",
            "scatter",
            "scatter_add",
            "index_add",
        ),
    ],
)
def test_error_inputs(device, operator):
    (info,) = infos_for(operator)
    for error in info.error_inputs(device):
        sample = error.sample_input
        if "categories cannot exceed" in error.error_regex:  # A limit that we lift.
            continue
        with gemcut.enabled(), pytest.raises(error.error_type, match=error.error_regex):
            info(sample.input, *sample.args, **sample.kwargs)
