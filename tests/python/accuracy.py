"""The fast tier's rule, written apart from check mode's."""

import contextlib
import math

import torch

import gemcut
from gemcut._switch import adapter
from support import assert_same_strides, counting

POOL = 64


@contextlib.contextmanager
def fast(*operators, **settings):
    """Takes calls of any size, and proves that our kernels ran for `operators`."""
    with gemcut.enabled(fast=True, **settings), counting(*operators) as counted:
        adapter.take_small_calls(True)
        try:
            yield counted
        finally:
            adapter.take_small_calls(False)
    assert all(counted.get((operator, "calls")) for operator in operators), counted


def is_as_accurate(ours, stocks, exact, least_scale=0, pool=POOL):
    """Per row, or per pool of short rows: twice stock's RMS and largest error, plus a unit."""
    unit = torch.finfo(ours.dtype).eps * (1024 if ours.dtype == torch.float64 else 1)
    smallest = torch.finfo(ours.dtype).smallest_normal
    ours, stocks, exact = (each.detach().cpu().double() for each in (ours, stocks, exact))
    finite = stocks.isfinite()
    if not torch.equal(ours[~finite].nan_to_num(), stocks[~finite].nan_to_num()):
        return False
    row = ours.shape[-1] if ours.dim() else 1
    size = math.ceil(pool / row) * row
    pools = [(each.where(finite, 0).flatten()) for each in (ours - exact, stocks - exact, exact)]
    for pieces in zip(
        *(each.tensor_split(max(len(each) // size, 1)) for each in pools), strict=True
    ):
        own, others, values = (each.abs() for each in pieces)
        slack = unit * max(values.max(), least_scale, smallest)
        for error in torch.max, lambda errors: errors.square().mean().sqrt():
            if not error(own) <= 2 * error(others) + slack:
                return False
    return True


def assert_as_accurate(operator, call, *inputs, least_scale=0):
    def results(*given):
        result = call(*given)
        return result if isinstance(result, tuple) else (result,)

    stocks = results(*inputs)
    exact = results(*(x.double() if x.is_floating_point() else x for x in inputs))
    with fast(operator):
        ours = results(*inputs)
    for own, others, wide in zip(ours, stocks, exact, strict=True):
        assert (own.dtype, own.shape) == (others.dtype, others.shape)
        assert_same_strides(own, others)
        # The errors of a query's results all come from the same roundings of its scores.
        pool = POOL * own.shape[-1] if "attention" in operator else POOL
        assert is_as_accurate(own, others, wide, least_scale if own.numel() < POOL else 0, pool)
