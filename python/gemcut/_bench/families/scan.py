from gemcut._bench.sweep.cases import Case, Drawer


def complete(case: Case, drawer: Drawer) -> None:
    drawer.with_dim(case, may_be_whole=False)
    if drawer.device != "cpu":  # There, stock's order of floating operations may vary.
        case.dtype = case.dtype if "int" in case.dtype else "int64"
