"""gemcut.distributed. The cases are in sharded_cases.py, which every rank runs."""

from pathlib import Path

from support import run_ranks

CASES = Path(__file__).with_name("sharded_cases.py")


def test_three_gloo_processes(device):
    done = run_ranks(3, CASES, "gloo", device)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("passed") == 3


def test_nccl(gpu):
    done = run_ranks(1, CASES, "nccl", gpu)
    assert "passed" in done.stdout, done.stderr


def test_the_example():
    done = run_ranks(3, Path(__file__).parents[2] / "examples" / "sharded_logits.py")
    assert "best tokens:" in done.stdout, done.stderr


def test_the_race_reports_traffic_that_does_not_grow():
    race = Path(__file__).parents[2] / "benchmarks" / "race_gather.py"
    done = run_ranks(3, race, "--sizes", 20_000, 200_000)
    assert done.returncode == 0, done.stderr
    # Gloo may print lines of its own.
    lines = [line for line in done.stdout.splitlines() if line.startswith(("topk", "quantile"))]
    rows = [line.replace(",", "").split() for line in lines]
    ours, gathering = ([int(row[column]) for row in rows] for column in (5, 9))
    for small, large in ((0, 2), (1, 3)):
        assert 0 < ours[large] < 1.1 * ours[small] + 1000
        assert gathering[large] > 9 * gathering[small] > 9 * 4 * 20_000
