"""The programs of workloads.py and models.py, and their speed goals."""

import dataclasses
import fnmatch
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    cpu_goal: float
    cuda_goal: float
    library: str = "torch"
    family: str = "programs"

    @property
    def is_fast(self) -> bool:
        return self.family == "models"


PROGRAMS = (
    Program("graph_training", 5, 4, "torch_geometric"),
    Program("graph_attention", 4.5, 4.5, "torch_geometric"),
    Program("classifier_metrics", 6, 1.8, "torchmetrics"),
    Program("segmentation_metrics", 20, 1.7, "torchmetrics"),
    Program("pruning", 7, 2),
    Program("augmentation", 3, 1.7, "torchvision"),
    Program("anchor_matching", 5, 1.5, "torchvision"),
    Program("voxels", 4.5, 5),
    Program("k_means", 4, 2.3),
    Program("recommender", 2.7, 2),
    Program("ray_sampling", 6, 2.7),
    Program("token_sampling", 9, 3.3, "transformers"),
    Program("chat", 3, 12, "transformers", "models"),
    Program("chat_large", 3, 4, "transformers", "models"),
    Program("batch_generation", 5, 10, "transformers", "models"),
    Program("long_prompt", 5, 6, "transformers", "models"),
    Program("experts", 3.5, 7, "transformers", "models"),
    Program("embedding", 1.7, 1.3, "transformers", "models"),
)


def select(families: Sequence[str], patterns: Sequence[str]) -> list[Program]:
    if unknown := set(families) - {"programs", "models"}:
        raise ValueError(f"--programs has the families programs and models, not {min(unknown)!r}")
    offered = [each for each in PROGRAMS if not families or each.family in families]
    names = [program.name for program in offered]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise ValueError(f"no program has the name {pattern!r}; try {', '.join(names)}")
    return [
        program
        for program in offered
        if any(fnmatch.fnmatch(program.name, pattern) for pattern in patterns or ["*"])
    ]
