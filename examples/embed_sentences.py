"""Finds the answer that is nearest to each question, with a sentence encoder of `transformers`."""

import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ANSWERS = [
    "Bake it for forty minutes in a hot oven.",
    "The last train leaves at midnight.",
    "Water it once a week, and keep it in the sun.",
]
QUESTIONS = [
    "How do I care for a cactus?",
    "When can I still get home by rail?",
    "Is the bread done?",
]

model, tokenizer = AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)


@torch.no_grad()
def embed(sentences):
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    totals = (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
    return torch.nn.functional.normalize(totals)


answers = embed(ANSWERS)
for question in QUESTIONS:
    likeness, best = (embed([question]) @ answers.T)[0].max(0)
    print(f"{question} {ANSWERS[best]} ({likeness:.3f})")
