"""Each array library, with ways into it and back."""

import dataclasses
import os
from collections.abc import Callable

import numpy as np
import pytest
import torch

# JAX would claim most of a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

LIBRARIES = ["numpy", "torch-cpu", "jax-cpu", "strict", "torch-cuda", "cupy-cuda", "jax-cuda"]


@dataclasses.dataclass
class Library:
    array: Callable
    to_host: Callable

    def has(self, dtype):
        try:
            return self.to_host(self.array(np.zeros(1, dtype))).dtype == dtype
        except TypeError:
            return False

    def numpy(self, result):
        """Also checks that the result is of this kind and device. Indices come back as int64."""
        model = self.array(np.zeros(1, np.int64))
        assert (type(result), result.device) == (type(model), model.device)
        return np.asarray(self.to_host(result))


class Jax(Library):
    """With its default of 32 bits, so tests use no int32 data of their own."""

    def has(self, dtype):
        return dtype != np.int32 and super().has(dtype)

    def numpy(self, result):
        array = super().numpy(result)
        assert array.dtype != np.int64
        return array.astype(np.int64) if array.dtype == np.int32 else array


def library_named(name):
    name, _, device = name.partition("-")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if name == "numpy":
        return Library(np.asarray, np.asarray)
    if name == "torch":
        return Library(lambda x: torch.tensor(x.copy(), device=device), lambda x: x.cpu().numpy())
    if name == "strict":
        return Library(pytest.importorskip("array_api_strict").asarray, np.from_dlpack)
    if name == "cupy":
        cupy = pytest.importorskip("cupy")
        return Library(cupy.asarray, cupy.asnumpy)
    jax = pytest.importorskip("jax")
    return Jax(lambda x: jax.device_put(x, jax.devices(device)[0]), np.asarray)
