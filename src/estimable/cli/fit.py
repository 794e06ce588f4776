"""estimable fit"""

import argparse

from estimable.cli import arguments as shared
from estimable.cli.runtime import interruptible, prepare_process


def add_to(commands: shared.Commands) -> None:
    summary = "estimate the parameters and hidden states from your own data"
    parser = commands.add_parser("fit", help=summary, description=summary.capitalize() + ".")
    shared.add_model(parser)
    parser.add_argument(
        "data",
        metavar="DATA.csv",
        nargs="?",
        help="a row for each step, a column for each observed variable (none for a PEtab problem)",
    )
    parser.add_argument(
        "--series", metavar="COLUMN", help="the column that labels each series (default: series)"
    )
    parser.add_argument(
        "--time",
        metavar="COLUMN",
        help="the column of times or dates, or none to read the rows as they stand (default: one "
        "named time, date, year, day or t, or the only column of dates)",
    )
    parser.add_argument(
        "--count", metavar="COLUMN", help="the column that says how many series share a history"
    )
    parser.add_argument(
        "--evaluate",
        action="store_true",
        help="no search: the log likelihood and the states at the model's own values",
    )
    parser.add_argument(
        "--forecast", metavar="N", type=int, default=0, help="also forecast the next N steps"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="varies the residuals of counts, never the estimates"
    )
    shared.add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    prepare_process()
    model = shared.load_model(arguments)
    from estimable.cli.console import show_findings
    from estimable.study.fit import fit

    names = "series", "time", "count", "evaluate", "forecast", "seed"
    options = {name: getattr(arguments, name) for name in names}
    report = interruptible(fit, model, arguments.data, **options)
    show_findings(report, arguments.json)
    if arguments.out is not None:
        report.save(arguments.out)
    return 0
