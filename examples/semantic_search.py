"""Semantic search: each passage of Python's reference manual finds its nearest others."""

from pydoc_data.topics import topics

import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
passages = sorted(paragraph for paragraph in paragraphs if 60 < len(paragraph) < 160)
questions = ["How do I catch an error?", "What does a lambda return?"]
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModel.from_pretrained(MODEL)


@torch.inference_mode()
def embed(texts):
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    states = model(**tokens).last_hidden_state * tokens.attention_mask.unsqueeze(-1)
    return torch.nn.functional.normalize(states.sum(1))


index = torch.cat([embed(passages[first : first + 64]) for first in range(0, len(passages), 64)])
for question, best in zip(questions, (embed(questions) @ index.T).topk(2).indices, strict=True):
    print(question, *(passages[place] for place in best), sep="\n  ")
neighbours = (index @ index.T).topk(11).values[:, 1:]
print(f"{len(passages)} passages; mean similarity to the ten nearest: {neighbours.mean():.4f}")
