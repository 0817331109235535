"""What test_process.py asks of the first families, for the everyday operators and the fast tier."""

from pathlib import Path

import pytest
import torch

from accuracy import fast
from support import assert_same_bits, run_python
from test_fast import CALLS, each_operator, rows_for

# Every call takes images, and a fused model is among them.
PRELUDE = f"""
import os, sys, threading, torch, gemcut
sys.path.insert(0, {str(Path(__file__).parent)!r})
import test_everyday, test_fast, tiny_models
from gemcut._switch import adapter

device = tiny_models.DEVICE = sys.argv[1]
x = torch.randn(16, 4, 64, 80, device=device)
model = tiny_models.build("qwen3_moe").requires_grad_(False)
calls = [
    test_everyday.smooth,
    test_everyday.whole,
    lambda x: [x.histc(9, -1, 1), model.model(inputs_embeds=x[:2, 0, :9, :72])[0]],
    *(
        lambda x, call=call: [call(x.view(-1, test_fast.LENGTH))]
        for name, call in test_fast.CALLS.items()
        if name != "_grouped_mm" or device == "cpu"
    ),
]
gemcut.enable(fast=True, exclude="memory")
adapter.take_small_calls(True)

def results():
    return [each.cpu().numpy().tobytes() for call in calls for each in call(x)]

expected = results()
assert gemcut.stats()["transformer_layer"] == {{"calls": 2, "fallbacks": {{}}}}
"""


def run_program(text, device="cpu", **environment):
    pytest.importorskip("transformers")
    done = run_python("-c", PRELUDE + text, device, PYTHONWARNINGS="ignore", **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_another_thread_writes_the_input_and_then_a_child_is_forked(device):
    run_program(
        """
versions, is_over = [x * 1e38, x * 0, x.log(), x.round(), x.clone()], threading.Event()

def write():
    with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
        while not is_over.is_set():
            for each in versions:
                x.copy_(each)
            x[0, 0, 0, 0].item()

writer = threading.Thread(target=write, daemon=True)
writer.start()
for _ in range(3):
    results()
is_over.set(), writer.join()
assert results() == expected
if device == "cpu":
    if os.fork() == 0:
        torch.set_num_threads(1)  # As DataLoader does, for stock's own kernels.
        os._exit(results() != expected)
    assert os.wait()[1] == 0
""",
        device,
    )


def test_running_out_of_host_memory():
    printed = run_program(
        """
import resource

for call in calls:
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    for spare in range(1 << 18, 1 << 30, 1 << 20):
        resource.setrlimit(resource.RLIMIT_AS, (mapped + spare, resource.RLIM_INFINITY))
        try:
            call(x)
            break
        except (RuntimeError, MemoryError) as error:
            assert "alloc" in str(error) or type(error) is MemoryError, error
            print("refused")
        finally:
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
assert results() == expected
""",
        MALLOC_MMAP_THRESHOLD_=1 << 17,  # So that what is freed is unmapped.
        MALLOC_ARENA_MAX=1,
    )
    assert printed.count("refused") > 20


@each_operator
def test_the_fast_tier_compiles_with_no_graph_break(device, operator):
    x = rows_for(operator, device)
    if operator == "_grouped_mm":
        pytest.skip("PyTorch traces it only in bfloat16")
    torch.compiler.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("test_fast.other", lambda x, *shape: x.new_full(shape, 0.25))
        expected = CALLS[operator](x)
        with fast(operator):
            compiled = torch.compile(CALLS[operator], backend="eager", fullgraph=True)
            torch.testing.assert_close(compiled(x), expected, rtol=1e-4, atol=1e-4)


@each_operator
def test_the_fast_tier_runs_in_a_cuda_graph(gpu, operator, monkeypatch):
    monkeypatch.setattr("test_fast.other", lambda x, *shape: x.new_full(shape, 0.25))
    x, graph = rows_for(operator, gpu), torch.cuda.CUDAGraph()
    with fast(operator):
        CALLS[operator](x)
        with torch.cuda.graph(graph):
            captured = CALLS[operator](x)
        x.normal_()
        graph.replay()
        assert_same_bits(captured, CALLS[operator](x))
