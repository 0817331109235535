import os

# PyTorch's optional top-k kernels order ties in a way of their own.
os.environ["TORCH_DISABLE_NATIVE_JIT"] = os.environ["TORCH_DISABLE_NATIVE_AOT"] = "1"

import hypothesis
import pytest
import torch

import gemcut

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

_needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: compiles with Inductor")
    config.addinivalue_line("filterwarnings", "error:gemcut.*differs from stock")
    # The tests also run on versions of transformers that lack its new name.
    config.addinivalue_line("filterwarnings", "ignore:`past_key_values` is deprecated")


def pytest_addoption(parser):
    parser.addoption(
        "--huge", action="store_true", help="run the tests that need minutes or many GiB"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and not item.config.getoption("--huge"):
        pytest.skip("needs --huge")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=_needs_gpu)])
def gpu(request):
    return request.param


@pytest.fixture
def on_each_device(device, monkeypatch):
    monkeypatch.setattr("tiny_models.DEVICE", device)


@pytest.fixture
def on_gpu(gpu, monkeypatch):
    monkeypatch.setattr("tiny_models.DEVICE", gpu)


@pytest.fixture(autouse=True)
def _start_seeded_and_switched_off():
    torch.manual_seed(0)
    gemcut.disable()
