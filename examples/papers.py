"""Regenerate the tables and figures of the static paper and of the slides, by their own rules."""

import argparse
from pathlib import Path

import pandas
from matplotlib.figure import Figure

import estimable
from estimable.report import figures

EXAMPLES = Path(__file__).parent
RIDGES = {1: "sum_ridge", 6: "ratio_ridge", 7: "product_ridge"}  # by the number of their figure


def study(name, paper=True, **options):
    return estimable.check(estimable.load(EXAMPLES / f"{name}.toml"), paper=paper, **options)


def representative_table(report):
    """The static paper's Part I."""
    return pandas.DataFrame(
        {"T": horizon.T, "parameter": name, **fit.model_dump()}
        for horizon in report
        for name, fit in horizon.representative.items()
    )


def design_table(report, estimator):
    """The static paper's Part II, or one step of the slides."""
    columns = {"mean", "variance", "mse", "local_variance"}
    return pandas.DataFrame(
        {"T": horizon.T, "parameter": name, "found": horizon.estimators[estimator].found}
        | statistics.model_dump(include=columns, exclude_none=True)
        for horizon in report
        for name, statistics in horizon.estimators[estimator].parameters.items()
    )


def save_table(table, path):
    table.to_csv(path, index=False)
    print(path.stem, table.to_string(index=False, float_format="{:.3g}".format), "", sep="\n")


def save_figure(draw, report, path):
    figure = Figure(figsize=(5, 3.8), layout="constrained")
    draw(report, ax=figure.subplots())
    figure.savefig(path, dpi=150)


def save_estimates(report, estimator, path):
    """A row of panels for each parameter, and a column for each T."""
    names, horizons = list(report.horizons[0].parameters), report.horizons
    figure = Figure(figsize=(3.2 * len(horizons), 2.8 * len(names)), layout="constrained")
    rows = figure.subplots(len(names), len(horizons), sharey="row", squeeze=False)
    for name, row in zip(names, rows, strict=True):
        for horizon, ax in zip(horizons, row, strict=True):
            figures.estimates(report, name, horizon.T, estimator, ax=ax).get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=150)


def static_paper(K, out):
    variance, both = study("static/variance", K=K), study("static/mean_variance", K=K)
    save_table(representative_table(variance), out / "static-table-I.csv")
    save_table(design_table(variance, "likelihood"), out / "static-table-II.csv")
    save_table(representative_table(both), out / "static-table-III.csv")
    save_table(design_table(both, "likelihood"), out / "static-table-IV.csv")

    five_points = study("static/variance", T=2, K=5)
    save_figure(figures.taylor, variance, out / "static-figure-2.png")
    save_figure(figures.design_points, five_points, out / "static-figure-3.png")
    save_estimates(variance, "likelihood", out / "static-figure-4.png")
    save_estimates(both, "likelihood", out / "static-figure-5.png")
    for number, name in RIDGES.items():
        # The default rule traces the ridge, and a longer series than the paper's 2 shows its shape.
        ridge = study(f"static/{name}", T=100, K=5, paper=False)
        save_figure(figures.posterior_surface, ridge, out / f"static-figure-{number}.png")


def slides(K, nuts, out):
    steps = ["joint", "marginal"]
    report = study("state_space", K=K, estimators=steps, marginal="mcmc" if nuts else "quadrature")
    for number, estimator in enumerate(steps, start=1):
        save_table(design_table(report, estimator), out / f"slides-step-{number}.csv")
        save_estimates(report, estimator, out / f"slides-step-{number}.png")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write to")
    parser.add_argument("-K", type=int, default=2000, help="design data sets, at least 200")
    parser.add_argument(
        "--nuts", action="store_true", help="the slides' sampler, not quadrature; many minutes"
    )
    arguments = parser.parse_args(argv)
    if arguments.K < 200:
        parser.error("the papers' design needs K >= 200 for the slides' T = 50")
    arguments.out.mkdir(parents=True, exist_ok=True)
    static_paper(arguments.K, arguments.out)
    slides(arguments.K, arguments.nuts, arguments.out)


if __name__ == "__main__":
    main()
