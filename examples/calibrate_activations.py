"""Percentile calibration for int8: the range that holds 99.9% of each layer's activations."""

from pydoc_data.topics import topics

import torch
import transformers

MODEL = "distilbert/distilgpt2"

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModel.from_pretrained(MODEL)
tokens = tokenizer(topics["types"], return_tensors="pt", truncation=True).input_ids
tails = torch.tensor([0.0005, 0.9995])


def observer_for(name):
    def observe(layer, inputs, output):
        low, high = output.quantile(tails).tolist()
        print(f"{name}: {low:.4f} to {high:.4f}, scale {(high - low) / 255:.6f}")

    return observe


for name, layer in model.named_modules():
    if ".c_" in name:
        layer.register_forward_hook(observer_for(name))
with torch.inference_mode():
    model(tokens)
