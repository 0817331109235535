from gemcut._bench.sweep.cases import Case, Drawer


def complete(case: Case, drawer: Drawer) -> None:
    if case.operator == "bincount":
        case.shape, case.dim = [case.rows * case.length], 0
        case.data = f"below:{drawer.up_to(1 << 20)}"
    elif case.operator == "histc":
        case.args = [drawer.up_to(10_000), -4, 4]
        if case.rows * case.length > 1 << 24:
            case.dtype = "float64"  # Stock's float32 counts would stop growing.
    else:
        drawer.with_dim(case, may_be_whole=True)
