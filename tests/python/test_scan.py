"""The scan family under PyTorch, against stock's bits."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support import (
    FLOATS,
    INTEGERS,
    assert_as_stock,
    assert_gives_like_stock,
    counting,
    make,
    taking_small_calls,
    values,
)

dtypes = st.sampled_from([torch.bool, *INTEGERS, *FLOATS, *FLOATS])


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_any_layout_and_dtypes(device, name):
    @settings(max_examples=200)
    @given(data=st.data())
    def compare(data):
        shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 5, 40]), min_size=1, max_size=4))
        x = data.draw(values(shape, data.draw(dtypes), device))
        dim, dtype = data.draw(st.integers(-len(shape), len(shape))), data.draw(st.none() | dtypes)
        assert_as_stock(lambda: getattr(x, name)(dim, dtype=dtype))
        assert_as_stock(lambda: getattr(x.clone(), name + "_")(dim))

    with counting(name) as counted:
        compare()
    assert counted[name, "calls"] > 100


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "shape",
    [(2, 5000), (9, 1024), (33, 700), (300, 257), (2000, 100), (20_000, 64), (70_000, 40)],
    ids=str,
)
def test_floats_go_in_stocks_order_for_every_shape(device, dtype, shape):
    x = make(shape, dtype).to(device)
    with taking_small_calls():
        for dim in 0, 1:
            assert_gives_like_stock("cumsum", lambda dim=dim: x.cumsum(dim))
        assert_gives_like_stock("cumprod", lambda: (x / 50 + 1).cumprod(1))


@pytest.mark.parametrize(("dtype", "number"), [(torch.uint8, 255), (torch.int8, -128)])
def test_sums_of_bytes_pass_32_bits(device, dtype, number):
    length = 17_000_001
    x = torch.full((2, length), number, dtype=dtype, device=device)
    expected = number * torch.arange(1, length + 1, device=device)
    with taking_small_calls(), counting("cumsum") as counted:
        actual = x.cumsum(1)
    assert counted == {("cumsum", "calls"): 1}
    assert torch.equal(actual, expected.expand(2, -1))
