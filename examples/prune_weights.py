"""Global magnitude pruning of distilgpt2's layers, with `torch.nn.utils.prune`."""

from pydoc_data.topics import topics

import torch
import transformers
from torch.nn.utils import prune

MODEL = "distilbert/distilgpt2"

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
tokens = tokenizer(topics["class"], return_tensors="pt", truncation=True, max_length=128).input_ids
layers = [(layer, "weight") for name, layer in model.named_modules() if ".c_" in name]

with torch.no_grad():
    print(f"loss before: {model(tokens, labels=tokens).loss:.3f}")
    prune.global_unstructured(layers, pruning_method=prune.L1Unstructured, amount=0.2)
    kept = sum(int(layer.weight_mask.count_nonzero()) for layer, _ in layers)
    print(f"loss with {kept:,} weights left: {model(tokens, labels=tokens).loss:.3f}")
