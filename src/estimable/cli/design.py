"""estimable design"""

import argparse
import io
from pathlib import Path

from estimable.cli import arguments as shared
from estimable.cli.runtime import interruptible
from estimable.errors import SettingsError


def add_to(commands: shared.Commands) -> None:
    summary = "write points that stand for a standard normal distribution"
    parser = commands.add_parser("design", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("-d", dest="dimension", type=int, required=True, help="the dimension")
    parser.add_argument("-K", dest="count", type=int, required=True, help="the number of points")
    shared.add_design(parser)
    parser.add_argument("--paper", action="store_true", help="the papers' whitened LCD points")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="a .npy or .csv file (default: print CSV)"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from estimable.points.design import design
    from estimable.report.saving import staged

    out = arguments.out
    if out and out.suffix.lower() not in (".npy", ".csv"):
        raise SettingsError(f"Cannot tell the format of {out}.", "End its name in .npy or .csv.")
    points = interruptible(
        design,
        arguments.dimension,
        arguments.count,
        arguments.design,
        paper=arguments.paper,
        seed=arguments.seed,
    )
    content = io.BytesIO()
    if out and out.suffix.lower() == ".npy":
        np.save(content, points)
    else:
        np.savetxt(content, points, fmt="%.17g", delimiter=",")
    if out:
        with staged(out.parent) as stage:
            (stage / out.name).write_bytes(content.getbuffer())
    else:
        print(content.getvalue().decode(), end="")
    return 0
