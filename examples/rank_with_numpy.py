"""gemcut on NumPy's arrays, with no PyTorch. CuPy's, JAX's and PyTorch's work the same way."""

import numpy as np

import gemcut

scores = np.array([[0.5, 0.9, 0.1, 0.9], [0.3, 0.2, 0.8, 0.4]], dtype=np.float32)
labels = np.array([7, 3, 7, 5], dtype=np.uint8)

print("best two:", gemcut.topk(scores, 2).indices.tolist())
print("worst first:", gemcut.argsort(scores).tolist())
print("medians:", gemcut.quantile(scores, 0.5, axis=1))
print("labels by score:", gemcut.sort_by_key(scores[0], labels, descending=True).values)
print("label counts:", gemcut.unique_all(labels).counts)
print("grades:", gemcut.searchsorted(np.array([0.25, 0.75]), scores).tolist())
print("a shuffle:", gemcut.permutation(5, seed=1))
