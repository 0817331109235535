"""The `gemcut` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import gemcut
from gemcut import _build, _core, _operators


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        return 1
    except (RuntimeError, ValueError, OSError) as error:
        print(f"gemcut: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gemcut", description="Exact, faster PyTorch operators.")
    parser.add_argument("--version", action="version", version=f"gemcut {gemcut.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command("info", "say what was built, what is in use and what is covered").set_defaults(
        run=_info
    )
    command("build", "compile the PyTorch adapter ahead of time").set_defaults(run=_build_adapter)

    bench = command("bench", "race stock PyTorch")
    bench.set_defaults(run=_bench)
    several = {"nargs": "+", "action": "extend", "default": []}
    bench.add_argument("--family", **several, help="only the races of these families")  # type: ignore[arg-type]
    bench.add_argument("--name", **several, help="only these races; * and ? are wildcards")  # type: ignore[arg-type]
    bench.add_argument("--device", choices=["cpu", "cuda"], help="default: each that there is")
    bench.add_argument("--threads", type=int, help="CPU threads; the goals are for 2")
    bench.add_argument("--no-peers", action="store_true", help="skip NumPy, CuPy and FlagGems")
    bench.add_argument(
        "--sweep",
        type=int,
        nargs="?",
        const=1000,
        metavar="N",
        help="N random calls, not the races",
    )
    bench.add_argument("--seed", type=int, default=0, help="of the sweep")
    bench.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    bench.add_argument("--chart", type=Path, metavar="FILE", help="draw them, as .svg or .png")
    bench.add_argument("--load", type=Path, metavar="FILE", help="show saved results; run nothing")
    return parser


def _info(_: argparse.Namespace) -> None:
    facts = {"gemcut": gemcut.__version__, **_core.describe(), "CMake prefix": str(_core.PREFIX)}
    try:
        facts["PyTorch"] = str(_build.import_torch().__version__)
    except RuntimeError as error:
        facts["PyTorch"] = str(error)
    else:
        adapter = _build.adapter_path()
        facts["adapter"] = str(adapter) if adapter.exists() else "not compiled yet: gemcut build"
    for topic, text in facts.items():
        print(f"{topic + ':':17}{text}")
    print(f"\n{'operator':13}{'family':10}dtypes")
    for operator in _operators.OPERATORS:
        print(f"{operator.name:13}{operator.family:10}{' '.join(operator.dtypes)}")


def _build_adapter(_: argparse.Namespace) -> None:
    with gemcut.enabled():  # Shows that it loads, too.
        print(_build.adapter_path())


def _bench(options: argparse.Namespace) -> None:
    from gemcut._bench import command  # Only this command needs its imports.

    command.run(options)
