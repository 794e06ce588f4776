"""estimable plan"""

import argparse

from estimable.cli import arguments as shared
from estimable.cli.cluster import cluster
from estimable.cli.runtime import prepare_process
from estimable.limits import MAX_PLANNED


def add_to(commands: shared.Commands) -> None:
    summary = "find how much data it takes to reach a precision"
    parser = commands.add_parser("plan", help=summary, description=summary.capitalize() + ".")
    shared.add_model(parser)
    shared.add_named(
        parser,
        "--target",
        "NAME=RMSE",
        "the error wanted for a parameter or derived quantity, like a=0.02 or a=10%%",
    )
    parser.add_argument(
        "--over",
        choices=("T", "series"),
        help="lengthen the series, or add more (default: T, or series with [[experiment]])",
    )
    parser.add_argument("-T", type=int, help="the length of each series, with --over series")
    parser.add_argument(
        "--max",
        dest="maximum",
        metavar="N",
        type=int,
        default=MAX_PLANNED,
        help="the largest T or number of series to consider (default: %(default)s)",
    )
    parser.add_argument("--quick", action="store_true", help="stop at the Cramér-Rao bound")
    parser.add_argument(
        "-K", type=int, help="design data sets to fit at each size (default: 200 to 8000, by cost)"
    )
    shared.add_design(parser)
    shared.add_output(parser)
    shared.add_scheduler(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    prepare_process()
    model, targets = shared.load_model(arguments), shared.by_name(arguments.target)
    from estimable.cli.console import TerminalProgress, show_findings
    from estimable.study.plan import plan

    options = ("over", "T", "K", "maximum", "quick", "design", "seed")
    with cluster(arguments.scheduler) as executor, TerminalProgress() as progress:
        settings = {name: getattr(arguments, name) for name in options}
        report = plan(model, targets, **settings, executor=executor, progress=progress)
    show_findings(report, arguments.json)
    if arguments.out is not None:
        report.save(arguments.out)
    return 0
