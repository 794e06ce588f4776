"""estimable optimize"""

import argparse

from estimable.cli import arguments as shared
from estimable.cli.runtime import prepare_process


def add_to(commands: shared.Commands) -> None:
    summary = "find the experiment that says most"
    parser = commands.add_parser("optimize", help=summary, description=summary.capitalize() + ".")
    shared.add_model(parser)
    parser.add_argument(
        "--vary",
        metavar="NAME=VALUES",
        type=_named,
        nargs="+",
        action="extend",
        required=True,
        help="at=0:24 or at=1,2,4,8 for the times of measurement, u=-1:1 for an input or a "
        "constant, or just series for their shares among the experiments",
    )
    parser.add_argument(
        "--for",
        dest="subjects",
        metavar="NAMES",
        nargs="+",
        action="extend",
        default=[],
        help="minimise the relative errors of these, like a,b (default: maximise the determinant)",
    )
    shared.add_named(
        parser, "--over", "NAME=LOW:HIGH", "average over values of a parameter, like k=0.1:0.4"
    )
    parser.add_argument(
        "--apart", metavar="TIME", type=float, default=0.0, help="keep the times this far apart"
    )
    parser.add_argument("-T", type=int, help="the horizon of a model without [[experiment]]")
    parser.add_argument("--seed", type=int, default=0, help="varies the starts of the search")
    shared.add_output(parser)
    parser.set_defaults(run=run)


def _named(written: str) -> tuple[str, str]:
    name, _, values = written.partition("=")
    return name.strip(), values


def run(arguments: argparse.Namespace) -> int:
    prepare_process()
    model, vary = shared.load_model(arguments), shared.by_name(arguments.vary)
    from estimable.cli.console import TerminalProgress, show_findings
    from estimable.study.optimize import optimize

    subjects = [name for names in arguments.subjects for name in names.split(",") if name.strip()]
    settings = {name: getattr(arguments, name) for name in ("apart", "T", "seed")}
    with TerminalProgress() as progress:
        over = shared.by_name(arguments.over)
        report = optimize(model, vary, subjects=subjects, over=over, progress=progress, **settings)
    show_findings(report, arguments.json)
    if arguments.out is not None:
        report.save(arguments.out)
    return 0
