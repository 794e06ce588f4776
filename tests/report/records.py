"""Reports built by hand, so that these tests need no engine."""

import numpy as np

from estimable.report.report import Report
from estimable.results import check as r
from estimable.results.outcomes import FOUND, NOT_CONVERGED, ON_BOUND

EQUATIONS = """
x[t] = phi * x[t-1] + sd_x * eta[t]   # the hidden level
z[t] = loading * x[t] + sqrt(1 - phi^2) * sd_y / 2 * eps[t]
"""
TRUTH = {"phi": 0.85, "sd_x": 0.4, "loading": 2.5, "sd_y": 0.7}
ESTIMATORS = ("joint", "likelihood", "marginal")


def statistics(estimates, truth, **changes):
    errors = estimates[np.isfinite(estimates)] - truth
    mse = np.mean(errors**2)
    figures = {"mean": truth + errors.mean(), "variance": errors.var(ddof=1), "mse": mse}
    figures |= {
        "bias": errors.mean(),
        "rmse": mse**0.5,
        "rmse_error": (mse / 2 / errors.size) ** 0.5,
    }
    return r.Statistics(**figures | {"local_variance": mse, "coverage": 0.95} | changes)


def profile(truth, sd, flat):
    steps = np.linspace(-3, 3, 21)
    return r.Profile(
        values=list(truth + sd * steps),
        profile=list(0 * steps if flat else 16 * (steps / 4 - np.expm1(steps / 4))),
        taylor=[None] * 21 if flat else list(-(steps**2) / 2),
    )


def horizon(T, truth, K, estimators, lost=(), states=("x",), **changes):
    """One horizon and its arrays, with errors that fall as the root of T."""
    rng = np.random.default_rng(T)
    values = np.array(list(truth.values()))
    sds = dict(zip(truth, abs(values) / np.sqrt(T), strict=True))
    paths = rng.normal(size=(K, 1, T, len(states)))
    fits, estimates = {}, {}
    for name in estimators:
        found = values + rng.normal(size=(K, len(truth))) * list(sds.values())
        outcome = np.array([NOT_CONVERGED, ON_BOUND] + [FOUND] * (K - 2))
        found[0] = np.nan
        with_states = bool(states) and name != "likelihood"
        estimates[name] = r.Estimates(
            found,
            outcome,
            None if name == "marginal" else rng.random(found.shape),
            paths + rng.normal(size=paths.shape) if with_states else None,
            {"rhat": 1 + rng.random(K) / 100} if name == "marginal" else {},
        )
        fits[name] = r.Estimator(
            method="mcmc" if name == "marginal" else "exact",
            found=K - 1,
            on_bound=1,
            failures={NOT_CONVERGED: 1},
            parameters={n: statistics(found[:, j], truth[n]) for j, n in enumerate(truth)},
            states={s: {"mse": list(0.1 + rng.random(T) / 50)} for s in states if with_states},
            diagnostics={"max_rhat": 1.004} if name == "marginal" else {},
        )
    spread = list(np.sqrt(1 - 0.7 ** np.arange(1, T + 1)))
    basis = np.linalg.qr(rng.normal(size=(len(truth), len(truth))))[0]
    singular = np.geomspace(1.5, 0.05, len(truth))
    if lost:
        singular[-1] = 1e-15
        basis[-1] = [0.5**0.5 * (name in lost) for name in truth]
    fields = {
        "verdict": "observable",
        "reason": f"The data determine all {len(truth)} parameters.",
        "rank": len(truth) - bool(lost),
        "likelihood": "exact",
        "twin_starts": 48,
        "parameters": {
            n: r.Quantity(truth=v, observable=n not in lost, crlb_sd=None if n in lost else sds[n])
            for n, v in truth.items()
        },
        "states": {
            s: r.State(observable=not lost, error_sd=[0.25] * T, prior_sd=spread) for s in states
        },
        "directions": [
            r.Direction(
                singular_value=s,
                noise=2e-15,
                flat=s < 1e-13,
                loadings=dict(zip(truth, v, strict=True)),
            )
            for s, v in zip(singular, basis, strict=True)
        ],
        "representative": {n: {"estimate": truth[n], "local_variance": sds[n] ** 2} for n in truth},
        "estimators": fits,
        "profiles": {n: profile(truth[n], sds[n], n in lost) for n in truth},
    }
    data = rng.normal(size=(K, 1, T, 1))
    data[:, :, 0] = np.nan
    arrays = r.Arrays(data, paths, rng.normal(size=(K, 2)), estimates)
    return r.Horizon(T=T, K=K, **fields | changes), arrays


def build(
    truth=TRUTH, T=(4, 12, 50), K=60, estimators=ESTIMATORS, paper=False, model=(), **changes
):
    built = [horizon(each, truth, K, estimators, **changes) for each in T]
    described = {
        "title": "A level seen through noise",
        "observed": ["z"],
        "noise": ["eta", "eps"],
        "equations": EQUATIONS,
        "parameters": {name: {"value": value} for name, value in truth.items()},
        "initial": {"x": 0},
    }
    result = r.Check(
        model=described | dict(model),
        settings=r.Settings(K=K, quick=not estimators, paper=paper, estimators=list(estimators)),
        versions={"estimable": "0.1.0", "jax": "0.10.1"},
        seconds={"verdict": 0.5},
        horizons=[record for record, _ in built],
    )
    return Report(result, {record.T: arrays for record, arrays in built if estimators})


def changed(report, **changes):
    """The report with these fields of its largest horizon replaced."""
    *earlier, last = report.horizons
    horizons = [*earlier, r.Horizon(**dict(last) | changes)]
    return Report(report.result.model_copy(update={"horizons": horizons}), report.arrays)


def ridge(**changes):
    fields = {
        "directions": [{"phi": 1e-17, "sd_x": -0.4, "loading": 2.5, "sd_y": 0.0}],
        "fix": [["sd_x"], ["loading"]],
        "holds_nearby": True,
        "cured_at": None,
        "tried_up_to": 200,
    }
    return r.Ridge(**fields | changes)


def unobservable(**changes):
    x, y = np.linspace(0.2, 0.8, 25), np.linspace(1.2, 4, 21)
    fields = {
        "lost": ("sd_x", "loading"),
        "estimators": ("likelihood",),
        "verdict": "not observable",
        "reason": "The data determine 3 of 4 parameter directions.",
        "combinations": ["phi", "loading * sd_x"],
        "ridge": ridge(),
        "surface": r.Surface(
            names=("sd_x", "loading"),
            x=list(x),
            y=list(y),
            log_posterior=(-20 * np.log(np.outer(y, x)) ** 2).tolist(),
            ridge=[(value, 1 / value) for value in np.linspace(0.2, 0.7, 12)],
        ),
    }
    return build(**fields | changes)


def twinned(**changes):
    report = build(
        verdict="locally observable",
        reason="One other set of values gives the same data.",
        equivalent=[TRUTH | {"loading": -2.5}],
        **{"twin_remedies": ["loading > 0"]} | changes,
    )
    parameters = report.horizons[-1].parameters
    twin = parameters["loading"].model_copy(update={"unique": False})
    return changed(report, parameters=parameters | {"loading": twin})


def crowded(**changes):
    names = [f"beta_{k}" for k in range(19)] + ["carrying_capacity_of_the_northern_population"]
    return build(dict(zip(names, np.geomspace(1e-7, 1e8, 20), strict=True)), **changes)


ODD_TITLE = "[bold red]$\\frac{$ <script>alert(1)</script> \x1b[2J\u202e :smile: 鹿\nend"
ODD_NAME = "_$\\bad$<i>[/b]"


def oddly_named():
    """Text that Rich, a terminal, Matplotlib or a browser would like to interpret."""
    return build({ODD_NAME: 1.0}, T=[4], states=[ODD_NAME], model={"title": ODD_TITLE})
