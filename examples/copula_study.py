"""How the verdict and the precision of a copula state space model change with Kendall's tau and T.

Gaussian links have an exact likelihood, so this takes seconds. With another family in copula.toml
each point needs a grid filter, which is far slower.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import estimable
from estimable.report.figures import sweep_errors

HORIZONS = [25, 100, 400]
# One tau moves at a time. The other stays at its value in the model file.
TAUS = {"tau_state": [0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9], "tau_link": [0.1, 0.2, 0.4, 0.6, 0.8, 0.9]}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", help="the picture to write, such as copula.png")
    arguments = parser.parse_args(argv)

    model = estimable.load(Path(__file__).with_name("copula.toml"))
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    for (varied, values), row in zip(TAUS.items(), figure.subplots(2, 2), strict=True):
        report = estimable.sweep(model, {varied: values}, T=HORIZONS, quick=True)
        print(report, end="\n\n")
        for name, ax in zip(TAUS, row, strict=True):
            sweep_errors(report, name, ax=ax).get_legend().remove()
            ax.set_title(f"Error of {name}", fontsize=10, fontweight="bold")
    key = figure.axes[1].get_legend_handles_labels()
    figure.legend(*key, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(arguments.figure, dpi=100)


if __name__ == "__main__":
    main()
