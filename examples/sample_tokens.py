"""A serving batch: each request has its own settings, and one call draws a token for all."""

import torch
import transformers

import gemcut

MODEL = "distilbert/distilgpt2"
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

requests = ["greedy", "top-k", "nucleus", "min-p"]
settings = {
    "temperature": torch.tensor([0.0, 1.0, 0.8, 1.2]),
    "top_k": torch.tensor([0, 40, 0, 0]),
    "top_p": torch.tensor([1.0, 1.0, 0.9, 1.0]),
    "min_p": torch.tensor([0.0, 0.0, 0.0, 0.1]),
}
generator = torch.Generator().manual_seed(0)

text = tokenizer(["The fastest way to sort"] * len(requests), return_tensors="pt").input_ids
with torch.inference_mode():
    for _ in range(12):
        tokens = gemcut.sample(model(text).logits[:, -1], **settings, generator=generator)
        text = torch.cat([text, tokens[:, None]], dim=1)

for request, row in zip(requests, text, strict=True):
    print(f"{request}: {tokenizer.decode(row)!r}")
