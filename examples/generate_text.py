"""Text generation with top-k and top-p sampling, with `transformers`."""

import argparse

import torch
import transformers

MODEL = "distilbert/distilgpt2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--top-k", type=int, default=50, help="0 keeps every token")
parser.add_argument("--random-weights", action="store_true", help="download nothing; print ids")
options = parser.parse_args()

torch.manual_seed(0)
if options.random_weights:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval()
    prompt, decode = torch.tensor([[1, 2, 3]]), torch.Tensor.tolist
else:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer("The fastest way to sort", return_tensors="pt").input_ids
    decode = tokenizer.decode
model, prompt = model.to(options.device), prompt.to(options.device)

tokens = model.generate(
    prompt, do_sample=True, top_p=0.9, top_k=options.top_k, min_new_tokens=40, max_new_tokens=40
)
print(decode(tokens[0]))
