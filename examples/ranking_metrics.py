"""AUROC and average precision of a language model's guesses, with `torchmetrics`."""

from pydoc_data.topics import topics

import torch
import torchmetrics
import transformers

MODEL = "distilbert/distilgpt2"

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
tokens = tokenizer(topics["class"], return_tensors="pt", truncation=True, max_length=257).input_ids

with torch.inference_mode():
    scores = model(tokens[:, :-1]).logits[0].softmax(-1)
# Each pair of a place and a word is one yes-or-no case: 13 million of them.
came_next = torch.nn.functional.one_hot(tokens[0, 1:], scores.shape[-1])

metrics = torchmetrics.MetricCollection(
    torchmetrics.AUROC("binary"), torchmetrics.AveragePrecision("binary")
)
metrics.update(scores.flatten(), came_next.flatten())
for name, value in metrics.compute().items():
    print(f"{name}: {value:.6f}")
