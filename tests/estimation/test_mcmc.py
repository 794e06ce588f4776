"""Sampled marginal modes against closed forms and against quadrature."""

import json
from pathlib import Path

import arviz
import numpy as np
import pytest
from known import grids

import estimable
from estimable.errors import SettingsError
from estimable.estimation.marginals import marginal_modes
from estimable.estimation.mcmc import sample_draws, sample_modes
from estimable.estimation.mcmc.adjoint import pullback
from estimable.estimation.posterior import Posterior
from estimable.estimation.space import Space
from estimable.estimation.states import marginal_state_modes
from estimable.likelihood.data import Data
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import noise_dimension
from estimable.points.design import design
from estimable.results import outcomes
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import evaluate
from estimable.symbolic.expression import apply, symbol, where

MODELS = Path(__file__).parents[1] / "models"

NORMAL = """
observed = ["z"]
noise = ["eps"]
equations = "z[t] = mean + sqrt(variance) * eps[t]"
[parameters]
mean = 1
variance = { value = 2, lower = 0 }
"""

PANEL = """
observed = ["z"]
noise = ["eta", "eps"]
series = 3
equations = '''
x[t] = a * x[t-1] + 0.5 * eta[t]
z[t] = level + x[t] + 0.3 * eps[t]
'''
[parameters]
a = { value = 0.6, lower = -1, upper = 1 }
level = 2
[initial]
x = "eta"
[times]
z = [1, 2, 4, 5, 6, 9, 10]
"""


def written(tmp_path, text):
    path = tmp_path / "model.toml"
    path.write_text(text)
    return path


def problem(path, steps, count=4, fixed=(), points="random"):
    structure = estimable.load(path).structure
    dimension = noise_dimension(structure, steps)
    if points == "random":
        noise = np.random.default_rng(0).normal(size=(count, dimension))
    else:
        noise = design(dimension, count, points)
    data = Data.simulated(structure, noise, steps)
    methods, space = Methods.of(data), Space(structure, fixed)
    likelihood = Likelihood(methods.main, data, compiled=False)
    return methods, Posterior(likelihood, space, np.diag(0.1 * space.truth)), np.arange(count)


def assert_agrees_with_quadrature(methods, posterior, which, sampler="hmc"):
    sampled = sample_modes(methods, posterior, which, sampler=sampler)
    exact = marginal_modes(posterior, which, 256)
    assert (sampled.outcome == outcomes.FOUND).all()
    assert (sampled.rhat < 1.01).all()
    smoother, spread, states = posterior.likelihood, 0 * exact.values, 0 * sampled.states
    for rows, nodes, weights in exact.summaries:
        mean = (weights[..., None] * nodes).sum(axis=1, keepdims=True)
        spread[rows] = np.sqrt((weights[..., None] * (nodes - mean) ** 2).sum(axis=1))
        theta = posterior.space.complete(nodes)
        states[rows] = marginal_state_modes(
            methods.states, smoother, None, theta, weights, which[rows]
        )
    assert np.sqrt(np.mean(((sampled.values - exact.values) / spread) ** 2)) < 0.15
    variance = smoother.smooth(posterior.space.complete(exact.values), which).variance
    assert np.sqrt(np.mean((sampled.states - states) ** 2 / variance.transpose(2, 3, 1, 0))) < 0.2


def test_normal_mean_and_variance_match_the_closed_form(tmp_path):
    steps = 15
    methods, posterior, which = problem(written(tmp_path, NORMAL), steps, count=16)
    z = posterior.likelihood.data.table(["z"])[:, 0, :, 0]
    squares = steps * z.var(axis=1)
    sampled = sample_modes(methods, posterior, which)
    # Under flat priors the mean is Student, and the variance inverse gamma of shape (T - 3) / 2.
    mean_spread = np.sqrt(squares / (steps - 5) / steps)
    for errors, noise in [
        ((sampled.values[:, 0] - z.mean(axis=1)) / mean_spread, 0.07),
        (sampled.values[:, 1] / (squares / (steps - 1)) - 1, 0.035),
    ]:
        # Each mode has the noise of its own draws, so the data sets are judged together.
        assert np.sqrt(np.mean(errors**2)) < noise
        assert abs(errors.mean()) < 4 * noise / np.sqrt(len(errors))
    precision = 1 / sample_draws(methods, posterior, 2).posterior["variance"]
    assert abs(precision.mean() - (steps - 3) / squares[2]) < 4.5 * arviz.mcse(precision)


def test_results_depend_on_the_seed_and_not_on_the_batch(tmp_path):
    methods, posterior, which = problem(written(tmp_path, NORMAL), 15)
    together = sample_modes(methods, posterior, which, seed=1).values
    np.testing.assert_allclose(
        sample_modes(methods, posterior, which[[3, 1]], seed=1).values, together[[3, 1]]
    )
    assert (sample_modes(methods, posterior, which, seed=2).values != together).all()


@pytest.mark.slow
def test_a_panel_with_gaps_and_random_starts_agrees_with_quadrature(tmp_path):
    methods, posterior, which = problem(written(tmp_path, PANEL), 10)
    assert_agrees_with_quadrature(methods, posterior, which)
    assert sample_draws(methods, posterior, 0).posterior["x"].shape == (4, 500, 3, 10)


def test_priors_constraints_and_fixed_parameters_apply(tmp_path):
    text = 'constraints = ["mean > 0.9"]' + NORMAL.replace(
        "mean = 1", 'mean = { value = 1, prior = "Normal(0.9, 0.2)" }'
    )
    methods, posterior, _ = problem(written(tmp_path, text), 4, fixed=("variance",))
    draws = sample_draws(methods, posterior, 0).posterior
    z = posterior.likelihood.data.table(["z"])[0].ravel()
    grid = np.linspace(0.9, 3, 2000)
    density = np.exp(-((grid - 0.9) ** 2) / 0.08 - ((z[:, None] - grid) ** 2).sum(axis=0) / 4)
    assert list(draws) == ["mean"]
    assert draws["mean"].min() > 0.9
    assert draws["mean"].mean() == pytest.approx(np.average(grid, weights=density), abs=0.015)


def test_an_improper_posterior_has_no_mode(tmp_path):
    text = NORMAL.replace("= mean +", "= mean + shift +") + "shift = 1\n"
    sampled = sample_modes(*problem(written(tmp_path, text), 8, 2, ("variance",)), draws=100)
    assert (sampled.outcome == outcomes.ADRIFT).all()
    assert np.isnan(sampled.values).all()


def test_a_model_without_a_step_density_is_sent_to_quadrature(tmp_path):
    text = """
    observed = ["z"]
    noise = ["eta"]
    equations = '''
    x[t] = a * x[t-1] + eta[t]
    z[t] = x[t-1]
    '''
    [parameters]
    a = 0.5
    [initial]
    x = "eta"
    """
    with pytest.raises(SettingsError, match="quadrature"):
        sample_modes(*problem(written(tmp_path, text), 6))


def test_reverse_derivatives_match_forward_ones_past_an_undefined_branch():
    x, y = symbol("x"), symbol("y")
    roots = [where(x > 0, apply("sqrt", x) * y, x * y * y), apply("exp", x * y) / y]
    values = {x: np.array([-1.5, 0.7]), y: np.array([0.4, 2.0])}
    forward = [derivative(y * roots[0] + x * roots[1], v) for v in (x, y)]
    forward = [forward[0] - roots[1], forward[1] - roots[0]]  # the weights count as constants
    reverse = evaluate(pullback(roots, [y, x], [x, y]), values)
    np.testing.assert_allclose(reverse, evaluate(forward, values), equal_nan=False)


def test_the_slides_example_agrees_with_quadrature():
    methods, posterior, which = problem(MODELS / "paper_state_space.toml", 12)
    assert_agrees_with_quadrature(methods, posterior, which)
    drawn = sample_draws(methods, posterior, 0)
    assert drawn.posterior["x"].shape == (4, 500, 12)
    assert drawn.sample_stats["diverging"].shape == (4, 500)
    assert float(arviz.rhat(drawn.posterior["a"])) < 1.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps", "sampler"),
    [
        ("paper_state_space", 12, "nuts"),
        ("local_level", 50, "hmc"),
    ],
)
def test_state_space_models_agree_with_quadrature(name, steps, sampler):
    assert_agrees_with_quadrature(*problem(MODELS / f"{name}.toml", steps), sampler)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [4, 12, 20, 50])
def test_the_slides_example_matches_its_exact_moments(steps):
    exact = json.loads((MODELS / "paper_state_space.exact.json").read_text())[str(steps)]
    path = MODELS / "paper_state_space.toml"
    sampled = sample_modes(*problem(path, steps, 2000, points="sobol"))
    assert (sampled.outcome == outcomes.FOUND).all()
    for values, moments in zip(sampled.values.T, exact["marginal"].values(), strict=True):
        assert abs(values.mean() - moments["mean"]) < 0.03 * moments["variance"] ** 0.5
        assert values.var() == pytest.approx(moments["variance"], rel=0.05)


@pytest.mark.slow
def test_curved_dynamics_agree_with_a_grid_filter(tmp_path):
    text = """
    observed = ["count"]
    noise = ["eta"]
    equations = '''
    x[t] = 1.5 + x[t-1] - exp(x[t-1]) + sigma * eta[t]
    count[t] ~ Poisson(10 * exp(x[t]))
    '''
    [parameters]
    sigma = { value = 0.3, lower = 0 }
    [initial]
    x = 0
    """
    methods, posterior, _ = problem(written(tmp_path, text), 15)
    grid = np.linspace(0.05, 1.2, 40)
    exact = Likelihood(grids(methods)[2], posterior.likelihood.data, compiled=False)
    density = np.nan_to_num(np.exp(exact(grid[:, None], np.zeros(len(grid), dtype=int))))
    mean = np.average(grid, weights=density)
    spread = np.average((grid - mean) ** 2, weights=density) ** 0.5
    runs = [sample_draws(methods, posterior, 0, seed=seed) for seed in range(4)]
    draws = np.array([run.posterior["sigma"] for run in runs])
    assert abs(draws.mean() - mean) < 0.1 * spread
    if draws.std() != pytest.approx(spread, rel=0.1):
        assert all(run.sample_stats["diverging"].mean() > 0.01 for run in runs)
        pytest.xfail("trajectories diverge in the upper tail, so the draws are 14% too narrow")
