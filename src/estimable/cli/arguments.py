"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any

from estimable.errors import SettingsError

if TYPE_CHECKING:
    from estimable.readers.model import Model

type Commands = "argparse._SubParsersAction[argparse.ArgumentParser]"


class Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print("estimable", version("estimable"))
        parser.exit()


def whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected whole numbers like 4,12,20, not {text!r}"
        ) from None


def assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value.replace("−", "-"))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected NAME=NUMBER, like a=0.5, not {text!r}"
        ) from None


def add_named(
    parser: argparse.ArgumentParser, option: str, form: str, text: str, required: bool = False
) -> None:
    """An option that takes any number of NAME=TEXT."""

    def pair(written: str) -> tuple[str, str]:
        name, sign, value = written.partition("=")
        if not sign:
            raise argparse.ArgumentTypeError(f"expected {form}, not {written!r}")
        return name.strip(), value

    parser.add_argument(
        option,
        metavar=form,
        type=pair,
        nargs="+",
        action="extend",
        default=[],
        required=required,
        help=text,
    )


def by_name(pairs: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SettingsError(f"'{twice[0]}' is named twice.", "Name it once.")
    return dict(pairs)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL.toml", help="the model file, or the YAML file of a PEtab problem"
    )
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        type=assignment,
        nargs="+",
        action="extend",
        default=[],
        help="replace the value of a parameter or constant",
    )


def add_horizons(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-T",
        type=whole_numbers,
        action="extend",
        help="horizons, such as 4,12,20 (default: the model's own)",
    )


def add_design(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--design", default="auto", help="the design points: auto (default), lcd, sobol or random"
    )
    parser.add_argument("--seed", type=int, default=0, help="varies the design, never the verdict")


def add_fits(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("-K", type=int, help=f"design data sets to fit (default: {default})")
    parser.add_argument(
        "--estimators",
        help="any of joint,likelihood,marginal (default: all; likelihood for a static model)",
    )
    parser.add_argument(
        "--marginal",
        default="auto",
        help="how to find marginal modes: auto (default), quadrature or mcmc",
    )
    add_design(parser)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    parser.add_argument("--out", metavar="DIR", help="write the report, its data and figures here")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def load_model(arguments: argparse.Namespace) -> Model:
    """Also checks --out, so that no long run ends in a folder that cannot be written."""
    from estimable.readers.file import load
    from estimable.report.saving import check_writable

    model = load(arguments.model)
    if arguments.set:
        model = model.with_values(dict(arguments.set))
    if arguments.out is not None:
        check_writable(arguments.out)
    return model
