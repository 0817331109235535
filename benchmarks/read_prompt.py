"""Times a language model on a prompt, on stock and on the fast tier, and compares its logits."""

import argparse
import contextlib
import functools
import pydoc_data.topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import gemcut
from gemcut._bench import measure


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=512)
    arguments = parser.parse_args()
    text = pydoc_data.topics.topics["execmodel"]
    tokens = AutoTokenizer.from_pretrained(arguments.model)(text, return_tensors="pt").input_ids
    tokens = tokens[:, : arguments.tokens]
    load = functools.partial(AutoModelForCausalLM.from_pretrained, arguments.model)
    exact = load(dtype=torch.float32)(tokens).logits
    model = load()
    settings = {"stock": contextlib.nullcontext, "gemcut": lambda: gemcut.enabled(fast=True)}
    contenders = [measure.Contender(model, [tokens], each) for each in settings.values()]
    times = measure.seconds_per_call(contenders, "cpu", measure.Timing(3, 0.01))
    print(f"{measure.hardware('cpu')}, {model.dtype}, {tokens.numel()} tokens")
    for (name, setting), seconds in zip(settings.items(), times, strict=True):
        with setting():
            errors = model(tokens).logits.float() - exact
        print(
            f"{name}: {tokens.numel() / seconds:.0f} tokens/s, {times[0] / seconds:.1f}x; "
            f"logits are off float32's by {errors.square().mean().sqrt():.3f} RMS, "
            f"and {errors.abs().max():.2f} at most"
        )


if __name__ == "__main__":
    main()
