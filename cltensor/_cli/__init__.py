"""The `cltensor` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence

import cltensor as ct
from cltensor._cli import info, tune

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _report("warning", message)
            options.run(options.device)
    except (ct.DeviceError, MemoryError, OSError, ValueError) as error:
        _report("error", error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cltensor", description=ct.__doc__)
    parser.add_argument("--version", action="version", version=f"cltensor {ct.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, run, summary, default in (
        ("info", info.run, "list the devices and what they support, and check each", "all"),
        ("tune", tune.run, "find and save a device's fastest matmul tiles", "the one in use"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "--device", help=f"gpu, cpu, an index or part of a name (default: {default})"
        )
        command.set_defaults(run=run)
    return parser


def _report(severity: str, message: object) -> None:
    print(f"cltensor: {severity}: {message}", file=sys.stderr)
