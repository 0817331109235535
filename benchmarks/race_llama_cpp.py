"""Races unmodified `transformers` code, on stock and on gemcut, against llama.cpp in one run.

llama.cpp must be built for the machine: pip install --no-binary llama-cpp-python llama-cpp-python.
Its convert_hf_to_gguf.py makes the model's files, with --outtype bf16 and q8_0.
"""

import argparse
import multiprocessing
import pydoc_data.topics
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

PROMPT_TOKENS, NEW_TOKENS, ROUNDS = 512, 128, 7

# In a contender's process: reads a prompt, and then makes so many tokens greedily.
generate: Callable[[list[int], int], object]


def load_transformers(model_name: str, threads: int, mode: str) -> int:
    """Returns the weights' bytes."""
    global generate
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    model = AutoModelForCausalLM.from_pretrained(model_name)
    if mode != "stock":
        import gemcut

        gemcut.enable(fast=True)
        if mode == "int8":
            gemcut.quantize(model, mode)

    def generate(prompt: list[int], count: int) -> object:
        return model.generate(
            torch.tensor([prompt]), max_new_tokens=count, eos_token_id=None, do_sample=False
        )

    return sum({each.data_ptr(): each.nbytes for each in model.state_dict().values()}.values())


def load_llama_cpp(file: str, threads: int) -> int:
    global generate
    import llama_cpp
    import numpy as np

    model = llama_cpp.Llama(
        file, n_ctx=1024, n_threads=threads, n_threads_batch=threads, verbose=False
    )

    def generate(prompt: list[int], count: int) -> None:
        model.reset()
        for _ in range(count):
            model.eval(prompt)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            prompt = [int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())]

    return llama_cpp.llama_model_size(model.model)


def tokens_per_second(prompt: list[int]) -> tuple[float, float]:
    times = []
    for given, count in (prompt, 1), (prompt[:1], NEW_TOKENS):
        start = time.perf_counter()
        generate(given, count)
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # Until its threads have stopped spinning.
    return len(prompt) / times[0], NEW_TOKENS / times[1]


def read_bandwidth() -> float:
    import torch

    numbers, times = torch.ones(1 << 27), []
    for _ in range(5):
        start = time.perf_counter()
        numbers.sum()
        times.append(time.perf_counter() - start)
    time.sleep(0.3)
    return numbers.nbytes / min(times)


def main() -> None:
    from transformers import AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", nargs="*", help="the model's files for llama.cpp")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    text = pydoc_data.topics.topics["execmodel"]
    prompt = AutoTokenizer.from_pretrained(options.model).encode(text)[:PROMPT_TOKENS]
    loaders = {
        **{
            mode: (load_transformers, options.model, options.threads, mode)
            for mode in ("stock", "gemcut", "int8")
        },
        **{f"llama.cpp, {file}": (load_llama_cpp, file, options.threads) for file in options.gguf},
    }
    fresh = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, fresh) for name in loaders}
    sizes = {name: processes[name].submit(*loader).result() for name, loader in loaders.items()}
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in loaders}
    bandwidths = []
    for turn in range(ROUNDS):
        bandwidths.append(processes["stock"].submit(read_bandwidth).result())
        for name, process in processes.items():
            if name != "stock" or turn < 3:  # It takes as long as all the others.
                rates[name].append(process.submit(tokens_per_second, prompt).result())
    bandwidth = statistics.median(bandwidths)
    print(f"{options.threads} threads read memory at {bandwidth / 1e9:.1f} GB/s. Tokens a second:")
    for name, own in rates.items():
        reading, decoding = map(statistics.median, zip(*own, strict=True))
        share = decoding * sizes[name] / bandwidth
        print(
            f"{name}: prompt {reading:.0f}, decoding {decoding:.1f}, {share:.0%} of the bandwidth"
        )


if __name__ == "__main__":
    main()
