"""estimable sweep"""

import argparse

from estimable.cli import arguments as shared
from estimable.cli.cluster import cluster
from estimable.cli.runtime import prepare_process


def add_to(commands: shared.Commands) -> None:
    summary = "check the model at many values of its parameters or constants"
    parser = commands.add_parser("sweep", help=summary, description=summary.capitalize() + ".")
    shared.add_model(parser)
    shared.add_named(
        parser,
        "--vary",
        "NAME=VALUES",
        "a grid like a=0.1:0.9:9 or a=0.01:100:5:log, a list like a=1,2,5, or with --samples a "
        "range like a=0.1:0.9",
        required=True,
    )
    parser.add_argument(
        "--samples", metavar="N", type=int, help="so many points that fill the ranges, not a grid"
    )
    shared.add_horizons(parser)
    parser.add_argument("--quick", action="store_true", help="no fits, even with -K")
    shared.add_fits(parser, "none")
    shared.add_output(parser)
    shared.add_scheduler(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    prepare_process()
    model, vary = shared.load_model(arguments), shared.by_name(arguments.vary)
    from estimable.cli.console import TerminalProgress, show_findings
    from estimable.study.sweep import sweep

    options = ("T", "K", "samples", "quick", "estimators", "marginal", "design", "seed", "out")
    with cluster(arguments.scheduler) as executor, TerminalProgress() as progress:
        settings = {name: getattr(arguments, name) for name in options}
        report = sweep(model, vary, **settings, executor=executor, progress=progress)
    show_findings(report, arguments.json)
    return 0
