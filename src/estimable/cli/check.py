"""estimable check"""

import argparse

from estimable.cli import arguments as shared
from estimable.cli.cluster import cluster
from estimable.cli.runtime import prepare_process

UNMET = 1
ACCEPTED = {
    "observable": ("observable",),
    "locally observable": ("observable", "locally observable"),
}


def add_to(commands: shared.Commands) -> None:
    summary = "say what can be estimated, and how well"
    parser = commands.add_parser("check", help=summary, description=summary.capitalize() + ".")
    shared.add_model(parser)
    shared.add_horizons(parser)
    parser.add_argument(
        "--quick", action="store_true", help="the verdict and Cramér-Rao bounds, without the fits"
    )
    parser.add_argument(
        "--paper",
        action="store_true",
        help="follow the papers' design, thresholds, sampler and rule",
    )
    shared.add_fits(parser, "2000, or fewer where fits are slow")
    shared.add_output(parser)
    parser.add_argument(
        "--require",
        choices=ACCEPTED,
        metavar="VERDICT",
        help="exit with 1 unless the largest T is 'observable' (or at least 'locally observable')",
    )
    shared.add_scheduler(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    prepare_process()
    model = shared.load_model(arguments)
    from estimable.cli.console import TerminalProgress, show, show_json
    from estimable.report.text.check_terminal import details_text
    from estimable.study.check import check

    options = ("T", "K", "quick", "paper", "estimators", "marginal", "design", "seed")
    with cluster(arguments.scheduler) as executor, TerminalProgress(not arguments.json) as progress:
        settings = {name: getattr(arguments, name) for name in options}
        report = check(model, **settings, executor=executor, progress=progress)
    if arguments.json:
        show_json(report.to_dict())
    else:
        show(details_text(report.result))
    if arguments.out is not None:
        report.save(arguments.out)
    return UNMET if arguments.require and report.verdict not in ACCEPTED[arguments.require] else 0
