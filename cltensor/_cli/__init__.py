"""The `cltensor` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence

import cltensor as ct
from cltensor._cli import info, run, tune

_INTERRUPTED = 130
_USER_ERRORS = (
    ct.DeviceError,
    ImportError,
    IndexError,
    MemoryError,
    OSError,
    TypeError,
    ValueError,
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _report("warning", message)
            command(**options)
    except _USER_ERRORS as error:
        _report("error", error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cltensor", description=ct.__doc__)
    parser.add_argument("--version", action="version", version=f"cltensor {ct.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, function, summary, default in (
        ("info", info.run, "list the devices and what they support, and check each", "all"),
        ("run", run.run, "run an ONNX model on .npy files", "the one in use"),
        ("tune", tune.run, "find and save a device's fastest matmul tiles", "the one in use"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "--device",
            dest="choice",
            metavar="DEVICE",
            help=f"gpu, cpu, an index or part of a name (default: {default})",
        )
        command.set_defaults(command=function)
    run.add_arguments(commands.choices["run"])
    return parser


def _report(severity: str, message: object) -> None:
    notes = getattr(message, "__notes__", ())
    print(f"cltensor: {severity}: {message}", *notes, sep="\n  ", file=sys.stderr)
