"""Times cltensor beside its peers, on the cases that have targets."""

import sys

import cltensor as ct
from benchmarks import (
    core,
    estimators,
    functions,
    graphs,
    libraries,
    namespace,
    networks,
    report,
    training,
)

SUITES = {
    "core": core,
    "namespace": namespace,
    "functions": functions,
    "networks": networks,
    "training": training,
    "graphs": graphs,
    "estimators": estimators,
}


def main() -> int:
    parser = report.parser("python -m benchmarks", __doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    options = parser.parse_args()
    device = ct.zeros(0).device
    cases = (
        case
        for name in options.suite or SUITES
        for case in getattr(SUITES[name], f"{device.traits.kind}_cases")()
    )
    return report.run(cases, libraries.peers(device), options)


if __name__ == "__main__":
    sys.exit(main())
