"""The operator table. It drives the hooks, `enable(only=...)`, `stats()` and `gemcut info`."""

from collections.abc import Iterable
from typing import NamedTuple

from gemcut import _core

# Those of gemcut 0.1. The first `enable()` hooks them all, and the calls that stock's own kernels
# make never reach them.
FIRST_FAMILIES = ("sort", "select", "extrema", "triangle", "random", "sets")
# Those that `gemcut tune` times. The later ones choose their variants by rule, since a call that
# works in place can't be repeated, and the data that matters to them is no part of a shape.
TUNED_FAMILIES = ("sort", "select", "extrema", "triangle", "index")
# Stock is at the limit for many of their calls, and keeps those.
EVERYDAY_FAMILIES = ("pointwise", "layout", "scan", "count", "noise")
FAST_FAMILIES = ("reduce", "normalize", "activation", "product")
RECORDED_FAMILIES = (*FIRST_FAMILIES, "index")


class Operator(NamedTuple):
    name: str
    family: str
    overloads: tuple[str, ...]  # The ATen overloads that the adapter hooks.
    dtypes: tuple[str, ...]

    @property
    def is_fast(self) -> bool:
        """Whether it is of the fast tier, and so only as accurate as stock."""
        return self.family in (*FAST_FAMILIES, "models") and self.name != "_int_mm"

    @property
    def title(self) -> str:
        """What users call it. To them, the `sum` of each tier is one operator."""
        return self.name.removeprefix("fast_")


_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_ORDERED = ("bool", *_INTEGERS, *_FLOATS)
_SELECTED = ("int8", "uint8", "int16", "int32", "int64", *_FLOATS)
_COMPARED = ("bool", *_SELECTED)
_ANY = (*_ORDERED, "float8", "complex32", "complex64", "complex128")
_WRITTEN = (*_COMPARED, "complex64", "complex128")

_SCATTERS = tuple(
    overload
    for source in ("src", "value", "reduce", "value_reduce")
    for overload in (f"scatter.{source}", f"scatter_.{source}", f"scatter.{source}_out")
)
_REDUCTIONS = ("all_out", "dim", "out", "dims", "dims_out")


def _forms(name: str) -> tuple[str, ...]:
    return name, f"{name}_", f"{name}.out"


def _tensor_forms(name: str, out: str = "out") -> tuple[str, ...]:
    return f"{name}.Tensor", f"{name}_.Tensor", f"{name}.{out}"


_LOGIC = ("and", "or", "xor")
_WHOLE = ("bool", "int8", "uint8", "int16", "int32", "int64")

_TABLE = (
    Operator("sort", "sort", ("sort.stable", "sort.values_stable"), _ORDERED),
    Operator("argsort", "sort", ("argsort", "argsort.stable", "argsort.stable_out"), _ORDERED),
    Operator("msort", "sort", ("msort", "msort.out"), _ORDERED),
    Operator("topk", "select", ("topk", "topk.values"), _SELECTED),
    Operator("kthvalue", "select", ("kthvalue.values",), _SELECTED),
    Operator("median", "select", ("median", "median.dim_values"), _SELECTED),
    Operator("nanmedian", "select", ("nanmedian", "nanmedian.dim_values"), _SELECTED),
    *(
        Operator(
            name, "select", (name, f"{name}.scalar", f"{name}.out", f"{name}.scalar_out"), _FLOATS
        )
        for name in ("quantile", "nanquantile")
    ),
    Operator("max", "extrema", ("max", "max.unary_out", "max.dim", "max.dim_max"), _COMPARED),
    Operator("min", "extrema", ("min", "min.unary_out", "min.dim", "min.dim_min"), _COMPARED),
    Operator("argmax", "extrema", ("argmax", "argmax.out"), _SELECTED),
    Operator("argmin", "extrema", ("argmin", "argmin.out"), _SELECTED),
    Operator("amax", "extrema", ("amax", "amax.out"), _COMPARED),
    Operator("amin", "extrema", ("amin", "amin.out"), _COMPARED),
    Operator("aminmax", "extrema", ("aminmax", "aminmax.out"), _COMPARED),
    Operator("cummax", "extrema", ("cummax", "_cummax_helper"), _COMPARED),
    Operator("cummin", "extrema", ("cummin", "_cummin_helper"), _COMPARED),
    Operator("triu", "triangle", ("triu", "triu.out"), _ANY),
    Operator("tril", "triangle", ("tril", "tril.out"), _ANY),
    Operator("triu_", "triangle", ("triu_",), _ANY),
    Operator("tril_", "triangle", ("tril_",), _ANY),
    Operator("randperm", "random", ("randperm.generator_out",), _SELECTED),
    Operator("multinomial", "random", ("multinomial", "multinomial.out"), _FLOATS),
    Operator("unique", "sets", ("_unique", "_unique2", "unique_dim"), _ORDERED),
    Operator(
        "unique_consecutive", "sets", ("unique_consecutive", "unique_dim_consecutive"), _ORDERED
    ),
    Operator("mode", "sets", ("mode", "mode.values"), _COMPARED),
    *(
        Operator(name, "sets", (f"{name}.Tensor", f"{name}.Tensor_out"), _SELECTED)
        for name in ("searchsorted", "bucketize")
    ),
    Operator("index", "index", ("index.Tensor", "index.Tensor_out"), _ANY),
    Operator("index_select", "index", ("index_select", "index_select.out"), _ANY),
    Operator("embedding", "index", ("embedding",), _ANY),
    Operator("gather", "index", ("gather", "gather.out"), _ANY),
    Operator("take", "index", ("take", "take.out"), _ANY),
    Operator("take_along_dim", "index", ("take_along_dim", "take_along_dim.out"), _ANY),
    Operator(
        "repeat_interleave",
        "index",
        ("repeat_interleave.Tensor", "repeat_interleave.self_Tensor"),
        _ANY,
    ),
    Operator("index_put", "scatter", ("_index_put_impl_",), _ANY),
    Operator("scatter", "scatter", _SCATTERS, _WRITTEN),
    Operator("scatter_add", "scatter", _forms("scatter_add"), _WRITTEN),
    Operator(
        "scatter_reduce",
        "scatter",
        ("scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"),
        _SELECTED,
    ),
    Operator("index_add", "scatter", _forms("index_add"), _COMPARED),
    Operator("index_copy", "scatter", _forms("index_copy"), _WRITTEN),
    Operator(
        "index_fill", "scatter", ("index_fill.int_Scalar", "index_fill_.int_Scalar"), _WRITTEN
    ),
    Operator("index_reduce", "scatter", _forms("index_reduce"), _SELECTED),
    Operator("embedding_dense_backward", "scatter", ("embedding_dense_backward",), _FLOATS),
    Operator("segment_reduce", "scatter", ("segment_reduce",), _FLOATS),
    Operator("one_hot", "scatter", ("one_hot",), ("int64",)),
    # These two get the calls of their overloads whose subscript holds a mask.
    Operator("index_by_mask", "mask", ("index.Tensor", "index.Tensor_out"), _ANY),
    Operator("index_put_by_mask", "mask", ("_index_put_impl_",), _WRITTEN),
    Operator("nonzero", "mask", ("nonzero", "nonzero.out", "nonzero_static"), _WRITTEN),
    Operator("masked_select", "mask", ("masked_select", "masked_select.out"), _WRITTEN),
    Operator(
        "masked_fill",
        "mask",
        tuple(f"masked_fill{form}.{value}" for form in ("", "_") for value in ("Scalar", "Tensor")),
        _WRITTEN,
    ),
    Operator("masked_scatter", "mask", ("masked_scatter", "masked_scatter_"), _WRITTEN),
    Operator("where", "mask", ("where.self", "where.self_out"), _WRITTEN),
    *(
        Operator(name, "mask", (name, *(f"{name}.{form}" for form in _REDUCTIONS)), _WRITTEN)
        for name in ("any", "all")
    ),
    Operator("isin", "mask", ("isin.Tensor_Tensor", "isin.Tensor_Tensor_out"), _SELECTED),
    Operator("add", "pointwise", _tensor_forms("add"), _COMPARED),
    Operator("sub", "pointwise", _tensor_forms("sub"), _SELECTED),
    Operator("mul", "pointwise", _tensor_forms("mul"), _COMPARED),
    Operator(
        "div",
        "pointwise",
        (*_tensor_forms("div"), "div.Tensor_mode", "div_.Tensor_mode"),
        _COMPARED,
    ),
    Operator(
        "floor_divide",
        "pointwise",
        ("floor_divide", *_tensor_forms("floor_divide")[1:]),
        _WHOLE[1:],
    ),
    Operator("remainder", "pointwise", _tensor_forms("remainder", "Tensor_out"), _SELECTED),
    Operator(
        "pow", "pointwise", ("pow.Tensor_Scalar", "pow_.Scalar", "pow.Tensor_Scalar_out"), _SELECTED
    ),
    Operator("neg", "pointwise", _forms("neg"), _SELECTED),
    Operator("abs", "pointwise", ("abs.out",), _SELECTED),
    *(
        Operator(name, "pointwise", _forms(name), _FLOATS)
        for name in ("sqrt", "floor", "ceil", "round", "trunc")
    ),
    *(
        Operator(
            name,
            "pointwise",
            tuple(f"{name}.{kind}{out}" for kind in ("Tensor", "Scalar") for out in ("", "_out")),
            _COMPARED,
        )
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    ),
    *(
        Operator(name, "pointwise", (name, f"{name}.out"), _COMPARED)
        for name in ("minimum", "maximum")
    ),
    Operator(
        "clamp",
        "pointwise",
        ("clamp", "clamp_", "clamp.Tensor", "clamp_min", "clamp_min_", "clamp_max", "clamp_max_"),
        _SELECTED,
    ),
    *(
        Operator(
            f"bitwise_{name}", "pointwise", _tensor_forms(f"bitwise_{name}", "Tensor_out"), _WHOLE
        )
        for name in _LOGIC
    ),
    Operator("bitwise_not", "pointwise", _forms("bitwise_not"), _WHOLE),
    *(
        Operator(f"logical_{name}", "pointwise", (f"logical_{name}.out",), _COMPARED)
        for name in (*_LOGIC, "not")
    ),
    Operator("copy_", "layout", ("copy_",), _ANY),
    Operator("cat", "layout", ("cat", "cat.out"), _ANY),
    Operator("flip", "layout", ("flip",), _WRITTEN),
    Operator("roll", "layout", ("roll",), _COMPARED),
    Operator(
        "pad",
        "layout",
        (
            "constant_pad_nd",
            *(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in "123"),
        ),
        _COMPARED,
    ),
    Operator("unfold", "layout", ("im2col",), _FLOATS),
    *(
        Operator(name, "layout", (name,), _COMPARED)
        for name in ("pixel_shuffle", "pixel_unshuffle")
    ),
    Operator(
        "upsample_nearest",
        "layout",
        tuple(f"upsample_nearest{n}d" for n in "123"),
        ("uint8", *_FLOATS),
    ),
    Operator("max_pool2d", "layout", ("max_pool2d", "max_pool2d_with_indices"), _FLOATS[:3]),
    *(Operator(name, "scan", _forms(name), _COMPARED) for name in ("cumsum", "cumprod")),
    Operator("sum", "count", ("sum.dim_IntList", "sum.IntList_out"), _WHOLE[:-1] + _FLOATS[2:]),
    Operator("count_nonzero", "count", ("count_nonzero.dim_IntList",), _COMPARED),
    Operator("bincount", "count", ("bincount",), _WHOLE[1:]),
    Operator("histc", "count", ("histc", "histc.out"), _FLOATS[2:]),
    *(
        Operator(name, "noise", (name,), _FLOATS)
        for name in ("uniform_", "normal_", "exponential_")
    ),
    Operator("random_", "noise", ("random_", "random_.from", "random_.to"), _COMPARED),
    Operator("bernoulli_", "noise", ("bernoulli_.float", "bernoulli_.Tensor"), _COMPARED),
    # Its calls are allocations.
    Operator("memory", "memory", (), ()),
    Operator("fast_sum", "reduce", ("sum.dim_IntList", "sum.IntList_out"), _FLOATS),
    Operator("mean", "reduce", ("mean.dim", "mean.out"), _FLOATS),
    Operator("prod", "reduce", ("prod", "prod.dim_int", "prod.int_out"), _FLOATS),
    *(
        Operator(name, "reduce", (f"{name}.correction", f"{name}.correction_out"), _FLOATS)
        for name in ("var", "std")
    ),
    *(
        Operator(name, "reduce", (f"{name}.correction",), _FLOATS)
        for name in ("var_mean", "std_mean")
    ),
    Operator(
        "norm",
        "reduce",
        ("linalg_vector_norm", "linalg_vector_norm.out", "norm.ScalarOpt_dim"),
        _FLOATS,
    ),
    Operator("logsumexp", "reduce", ("logsumexp", "logsumexp.out"), _FLOATS),
    Operator(
        "softmax",
        "normalize",
        ("_softmax", "_softmax.out", "_safe_softmax", "_softmax_backward_data"),
        _FLOATS,
    ),
    Operator(
        "log_softmax",
        "normalize",
        ("_log_softmax", "_log_softmax.out", "_log_softmax_backward_data"),
        _FLOATS,
    ),
    *(
        Operator(name, "normalize", (f"native_{name}",), _FLOATS)
        for name in ("layer_norm", "group_norm")
    ),
    *(Operator(name, "normalize", (name,), _FLOATS) for name in ("rms_norm", "instance_norm")),
    Operator("cross_entropy", "normalize", ("cross_entropy_loss",), _FLOATS),
    Operator("nll_loss", "normalize", ("nll_loss_forward", "nll_loss2d_forward"), _FLOATS),
    *(
        Operator(name, "activation", (name, f"{name}_backward"), _FLOATS[:3])
        for name in ("gelu", "mish")
    ),
    *(
        Operator(name, "activation", (name,), _FLOATS[:3])
        for name in (
            "softplus",
            "elu",
            "logaddexp",
            "binary_cross_entropy",
            "binary_cross_entropy_with_logits",
            "soft_margin_loss",
            *("asinh", "acosh", "sinc", "lgamma", "digamma"),
        )
    ),
    *(
        Operator(name, "activation", (name,), ("float32",))
        for name in ("asin", "acos", "atan", "sinh", "cosh")
    ),
    Operator("xlogy", "activation", ("xlogy.Tensor",), _FLOATS[:3]),
    Operator("xlog1py", "activation", ("special_xlog1py",), _FLOATS[:3]),
    Operator("tanh", "activation", ("tanh",), _FLOATS[:2]),
    Operator("logsigmoid", "activation", ("log_sigmoid_forward",), _FLOATS[:3]),
    *(
        Operator(name, "product", (name, f"{name}.out"), _FLOATS[:3])
        for name in ("mm", "addmm", "bmm", "baddbmm")
    ),
    *(Operator(name, "product", (name,), _FLOATS[:3]) for name in ("linear", "mv", "_grouped_mm")),
    Operator("_int_mm", "product", ("_int_mm", "_int_mm.out"), ("int8",)),
    Operator("cdist", "product", ("_cdist_forward",), ("float32",)),
    Operator("conv1d", "product", ("convolution",), _FLOATS[:3]),
    Operator(
        "scaled_dot_product_attention",
        "product",
        ("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"),
        _FLOATS[:3],
    ),
    # Its calls are those of transformers' layers, which gemcut/_models hooks.
    Operator("transformer_layer", "models", (), _FLOATS[:3]),
)

OPERATORS = tuple(each for each in _TABLE if each.family in _core.families())
FAMILIES = tuple(dict.fromkeys(each.family for each in OPERATORS))
NAMES = frozenset(operator.name for operator in OPERATORS)
FAST_NAMES = frozenset(operator.name for operator in OPERATORS if operator.is_fast)


def named(names: str | Iterable[str]) -> frozenset[str]:
    """The operators that `names` stand for. A name that is a family's stands for all of it."""
    chosen: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        matches = {each.name for each in OPERATORS if name in (each.title, each.family)}
        if not matches:
            valid = ", ".join(sorted({*(each.title for each in OPERATORS), *FAMILIES}))
            raise ValueError(f"gemcut has no operator or family {name!r}; it has {valid}")
        chosen |= matches
    return frozenset(chosen)
