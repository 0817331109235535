"""The family `models`: runs each layer of a `transformers` model as one call."""
