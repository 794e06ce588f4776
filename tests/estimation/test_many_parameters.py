"""Marginal modes from a cloud of nodes, against closed forms."""

import numpy as np
import pytest
from known import build, positive, stable
from scipy import stats
from scipy.interpolate import CubicSpline

import estimable
from estimable.estimation.marginals.scores import climb_scores


def regression(count, T, errors, parameters, **more):
    inputs = np.random.default_rng(0).normal(size=(count, T))
    terms = " + ".join(f"b{i} * u{i}[t]" for i in range(count))
    model = build(
        errors.replace("LINE", terms),
        parameters={f"b{i}": 0.1 * i for i in range(count)} | parameters,
        inputs={f"u{i}": row.tolist() for i, row in enumerate(inputs)},
        **more,
    )
    return model, inputs.T


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize(("count", "T"), [(5, 30), (24, 100)])
def test_a_regression_has_its_restricted_estimates(count, T):
    """With flat priors the sd's marginal mode divides by T - count, and the joint mode by T."""
    model, X = regression(count, T, "y[t] = LINE + s * eps[t]", {"s": positive(2)})
    report = estimable.check(model, T=T, K=40, estimators="marginal")
    data, found = report.arrays[T].data[:, 0, :, 0], report.arrays[T].estimates["marginal"]
    slopes, squares = np.linalg.lstsq(X, data.T)[:2]
    s = np.sqrt(squares / (T - count))
    sds = np.outer(s, np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    assert rms((found.parameters[:, :-1] - slopes.T) / sds) < 0.1
    errors = (found.parameters[:, -1] / s - 1) * np.sqrt(2 * (T - count))
    assert rms(errors) < 0.15
    assert abs(errors.mean()) < 0.05


def exact_modes(X, data):
    """Of a regression on AR(1) plus white noise, whose slopes integrate out in closed form."""
    grids = np.linspace(0.2, 0.995, 36), np.linspace(0.4, 2, 36), np.linspace(0, 1.7, 35)
    lags = np.abs(np.subtract.outer(*[np.arange(len(X))] * 2))
    logs, means, variances = [], [], []
    for rho in grids[0]:
        response = np.tril(rho**lags)
        spectrum, axes = np.linalg.eigh(response @ response.T)
        x, y = axes.T @ X, axes.T @ data.T
        for sd_x in grids[1]:
            noise = sd_x**2 * spectrum + grids[2][:, None] ** 2
            covariance, pull = np.linalg.inv(x.T / noise[:, None] @ x), x.T / noise[:, None] @ y
            means.append(covariance @ pull)
            variances.append(np.einsum("nii->ni", covariance).copy())
            volume = np.linalg.slogdet(covariance)[1] - np.log(noise).sum(axis=1)
            logs.append((volume[:, None] - 1 / noise @ y**2 + (pull * means[-1]).sum(axis=1)) / 2)
    logs, means, variances = map(np.concatenate, (logs, means, variances))
    for own, centres in zip(logs.T, means.transpose(2, 0, 1), strict=True):
        density = np.exp(own - own.max()).reshape(36, 36, 35)
        weights = density * np.append(0.5, np.ones(34))  # the trapezoid rule, at sd_y = 0
        shares = weights.reshape(-1, 1) / weights.sum()
        modes = (shares * centres).sum(axis=0)
        sds = np.sqrt((shares * (variances + (centres - modes) ** 2)).sum(axis=0))
        for _ in range(10):
            pulls = shares * np.exp(-0.5 * (centres - modes) ** 2 / variances) / variances**1.5
            modes = (pulls * centres).sum(axis=0) / pulls.sum(axis=0)
        marginals = weights.sum(axis=(1, 2)), weights.sum(axis=(0, 2)), density.sum(axis=(0, 1))
        for grid, marginal in zip(grids, marginals, strict=True):
            fine = np.linspace(grid[0], grid[-1], 3000)
            modes = np.append(modes, fine[CubicSpline(grid, np.log(marginal))(fine).argmax()])
            sds = np.append(sds, np.sqrt(np.cov(grid, aweights=marginal, ddof=0)))
        yield modes, sds


@pytest.mark.slow
def test_forty_parameters_with_a_hidden_state():
    equations = "x[t] = rho * x[t-1] + sd_x * eta[t]; y[t] = LINE + x[t] + sd_y * eps[t]"
    others = {"rho": stable(0.8), "sd_x": positive(1), "sd_y": positive(1)}
    model, X = regression(37, 200, equations, others, noise="eps eta", initial={"x": 0})
    arrays = estimable.check(model, T=200, K=32, estimators="marginal").arrays[200]
    modes, sds = np.array(list(exact_modes(X, arrays.data[:, 0, :, 0]))).swapaxes(0, 1)
    errors = (arrays.estimates["marginal"].parameters - modes) / sds
    print(f"RMS error {rms(errors):.3f} sd; of the noise's three {rms(errors[:, -3:]):.3f} sd")
    assert rms(errors) < 0.1  # the noise of a kernel density mode from 4,000 draws


def test_states_of_a_gaussian_posterior_have_the_joint_mode():
    equations = "x[t] = 0.8 * x[t-1] + eta[t]\ny[t] = LINE + x[t] + eps[t]"
    model, _ = regression(8, 40, equations, {}, noise="eps eta", initial={"x": 0})
    arrays = estimable.check(model, T=40, K=20, estimators=["joint", "marginal"]).arrays[40]
    joint, marginal = (arrays.estimates[name].states for name in ("joint", "marginal"))
    assert rms(marginal - joint) < 0.05 * rms(joint - arrays.states)


def test_a_mode_on_a_bound_is_counted_and_kept():
    model, X = regression(5, 30, "y[t] = LINE + eps[t]", {"b0": positive(0.05)})
    report = estimable.check(model, T=30, K=60, estimators="marginal")
    data, found = report.arrays[30].data[:, 0, :, 0], report.arrays[30].estimates["marginal"]
    exact = np.maximum(np.linalg.lstsq(X, data.T)[0][0], 0)
    assert rms(found.parameters[:, 0] - exact) < 0.15 * np.sqrt(np.linalg.inv(X.T @ X)[0, 0])
    on_bound = report[30].estimators["marginal"].on_bound
    assert on_bound == pytest.approx((exact == 0).sum(), abs=6)


@pytest.mark.parametrize(
    ("density", "mode"),
    [(stats.t(5, 3), 3), (stats.gamma(6), 5), (stats.beta(9, 3), 0.8), (stats.expon(), 0)],
)
def test_the_mode_of_a_known_density(density, mode):
    values = density.ppf((np.arange(4000) + 0.5) / 4000).reshape(-1, 2).T[None, None]
    start, spread = np.full((1, 1), density.mean()), np.full((1, 1), density.std())
    lower, upper = np.array(density.support(), float)[:, None]
    modes, at_end = climb_scores(values, np.ones((1, 2, 2000)), start, spread, lower, upper)
    assert modes == pytest.approx(mode, abs=0.06 * density.std())
    assert not at_end.any()


def test_a_density_that_rises_without_end_has_no_mode():
    values = np.linspace(-10, 30, 4000).reshape(-1, 2).T[None, None]
    one, far = np.ones((1, 1)), np.array([np.inf])
    assert climb_scores(values, np.exp(values[0]), 0 * one, one, -far, far)[1].all()
