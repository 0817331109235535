import torch

from gemcut._bench.sweep.cases import Case, Drawer

FUNCTIONS = {"fast_sum": torch.sum, "norm": torch.linalg.vector_norm}


def complete(case: Case, drawer: Drawer) -> None:
    drawer.with_dim(case, may_be_whole=case.operator != "logsumexp")
    if case.operator.startswith(("var", "std")):
        case.kwargs["correction"] = 0
    # Where an infinity meets a zero or a running mean, the result depends on the order.
    if case.operator == "prod" or case.operator.endswith("_mean"):
        case.data = "uniform"
