"""The `gemcut` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import gemcut
from gemcut import _core, _operators
from gemcut._run import launch
from gemcut._switch import build


def main(arguments: Sequence[str] | None = None) -> int:
    options, unknown = _parser().parse_known_args(arguments)
    if unknown:  # The command's own parser lists its options.
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Saved names may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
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
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(parser=added)
        return added

    command("info", "say what was built, what is in use and what is covered").set_defaults(
        run=_info
    )
    command("build", "compile the PyTorch adapter ahead of time").set_defaults(run=_build_adapter)

    _add_run_options(command("run", "run a Python program with gemcut on"))
    _add_tune_options(command("tune", "find the fastest variants for this machine"))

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
    bench.add_argument("--programs", action="store_true", help="whole programs, not the races")
    bench.add_argument("--seed", type=int, default=0, help="of the sweep")
    bench.add_argument("--arrays", action="store_true", help="race NumPy or CuPy on their arrays")
    bench.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    bench.add_argument("--chart", type=Path, metavar="FILE", help="draw them, as .svg or .png")
    bench.add_argument("--load", type=Path, metavar="FILE", help="show saved results; run nothing")
    return parser


def _add_choice_of_operators(parser: argparse.ArgumentParser) -> None:
    for option, summary in ("--only", "only these"), ("--exclude", "not these"):
        summary += " operators or families, with commas between them"
        parser.add_argument(option, action="append", metavar="NAMES", help=summary)


def _add_run_options(run: argparse.ArgumentParser) -> None:
    run.set_defaults(run=launch.launch)
    _add_choice_of_operators(run)
    for option, summary in {
        "--fast": "add floating-point kernels that are as accurate as stock, with other bits",
        "--invariant": "--fast, with each row's bits independent of its batch",
        "--profile": "end with where the time went, what gemcut saved, and what to try next",
        "--report": "end with a table of calls, shapes, variants, times and fallbacks",
        "--check": "also run stock on each call, and report differences",
        "--strict": "leave to stock whatever the order of ties could change",
        "--autotune": "tune each new shape class at first sight",
    }.items():
        run.add_argument(option, action="store_true", help=summary)
    run.add_argument("--json", type=Path, metavar="FILE", help="profile, and save the figures too")
    run.add_argument("--record", type=Path, metavar="FILE", help="save the shapes, for gemcut tune")
    run.add_argument("-m", action="store_true", dest="is_module", help="the program is a module")
    run.add_argument(
        "program", nargs=argparse.REMAINDER, help="a script or a command, and its arguments"
    )


def _add_tune_options(tune: argparse.ArgumentParser) -> None:
    tune.set_defaults(run=_tune)
    _add_choice_of_operators(tune)
    tune.add_argument(
        "--shapes", type=Path, metavar="FILE", help="from gemcut run --record; default: a grid"
    )
    tune.add_argument("--device", choices=["cpu", "cuda"], help="default: each that there is")
    tune.add_argument("--threads", type=int, help="CPU threads; default: as recorded, or PyTorch's")
    tune.add_argument("--verbose", action="store_true", help="show every variant's time")


def _info(_: argparse.Namespace) -> None:
    facts = {"gemcut": gemcut.__version__, **_core.describe(), "CMake prefix": str(_core.PREFIX)}
    tuning = _core.tuning_file()
    facts["tuning"] = str(tuning) if os.path.exists(tuning) else "none yet: gemcut tune"
    try:
        facts["PyTorch"] = str(build.import_torch().__version__)
    except RuntimeError as error:
        facts["PyTorch"] = str(error)
    else:
        adapter = build.adapter_path()
        facts["adapter"] = (
            str(adapter) if build.is_whole(adapter) else "not compiled yet: gemcut build"
        )
    for topic, text in facts.items():
        print(f"{topic + ':':17}{text}")
    width = 2 + max(len(operator.title) for operator in _operators.OPERATORS)
    print(f"\n{'operator':{width}}{'family':12}{'tier':7}dtypes")
    for operator in _operators.OPERATORS:
        tier = "fast" if operator.is_fast else "exact"
        print(f"{operator.title:{width}}{operator.family:12}{tier:7}{' '.join(operator.dtypes)}")


def _build_adapter(_: argparse.Namespace) -> None:
    with gemcut.enabled():  # Shows that it loads, too.
        print(build.ensure_adapter())


def _tune(options: argparse.Namespace) -> None:
    from gemcut._tune import command  # Only this command needs its imports.

    command.run(options)


def _bench(options: argparse.Namespace) -> None:
    from gemcut._bench import command  # Only this command needs its imports.

    command.run(options)
