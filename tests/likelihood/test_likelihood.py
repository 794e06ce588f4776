import dense
import numpy as np
import pytest
from known import build, grids, known, log_likelihoods, positive, random_data, stable
from scipy import stats

from estimable import ModelError
from estimable.likelihood.laplace.mode import Laplace
from estimable.likelihood.laplace.sampled import Sampled
from estimable.likelihood.method import Likelihood
from estimable.likelihood.methods import Methods
from estimable.model.simulate import true_values
from estimable.symbolic.tangents import Dual

LINEAR = {
    **{
        name: known(name)
        for name in [
            "paper_state_space",
            "constant_velocity",
            "factor_sign",
            "ma1_flip",
            "ar2",
            "arma11",
        ]
    },
    "gaps in a lagged observation": build(
        "y[t] = a * y[t-1] + s * eps[t]",
        parameters={"a": stable(0.7), "s": positive(0.5)},
        initial={"y": "stationary"},
        times={"y": [1, 2, 5, 9, 10]},
    ),
    "shared noise and gaps": build(
        "x[t] = a * x[t-1] + e1[t]; y[t] = x[t] + e2[t] + c * e1[t]; w[t] = x[t-1] + e2[t] - e3[t]",
        observed="y w",
        noise="e1 e2 e3",
        parameters={"a": stable(0.7), "c": 0.4},
        initial={"x": "2 * e1"},
        times={"y": {"every": 3}},
    ),
    "lagged noise": build(
        "y[t] = eps[t] + a * eps[t-1] + b * eps[t-2]", parameters={"a": 1.4, "b": 0.3}
    ),
    "noise that arrives a step late": build(
        "p[t] = p[t-1] + v[t-1]; v[t] = a * v[t-1] + eps[t]; y[t] = p[t]",
        parameters={"a": stable(0.7)},
        initial={"p": 0, "v": "eps"},
    ),
    "panel": build(
        "b[t] = b[t-1]; y[t] = m + b[t] + s * eps[t]",
        noise="eps eta",
        parameters={"m": 1.0, "s": positive(0.5), "w": positive(0.8)},
        initial={"b": "w * eta"},
        series=3,
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_likelihood_is_the_dense_gaussian_away_from_the_truth(name):
    model = LINEAR[name]
    data = random_data(model, 10)
    theta = true_values(model.structure)
    theta = theta - 0.1 * np.clip(theta, -1, 1)
    other = model.with_values(dict(zip(model.structure.parameters, theta, strict=True)))
    exact = stats.multivariate_normal(*dense.moments(other, 10)).logpdf(dense.observations(data))
    methods = Methods.of(data)
    assert methods.is_exact
    np.testing.assert_allclose(log_likelihoods(data, theta=theta), exact, atol=1e-6)
    if methods.density and not methods.is_static:
        np.testing.assert_allclose(
            log_likelihoods(data, Laplace(methods.density), theta), exact, atol=1e-6
        )


@pytest.mark.parametrize("name", [name for name in LINEAR if name not in ("ar2", "arma11")])
def test_smoothed_states_are_the_dense_conditional(name):
    model = LINEAR[name]
    data = random_data(model, 8, count=1)
    methods = Methods.of(data)
    names = [state.name for state in methods.states]
    if not names:
        assert not methods.has_hidden_states
        return
    (mean, root), (hidden_mean, hidden_root) = (
        dense.loadings(model, 8, each) for each in (model.structure.observed, names)
    )
    gain = hidden_root @ np.linalg.pinv(root)
    exact = hidden_mean + gain @ (dense.observations(data)[0] - mean)
    variance = ((hidden_root - gain @ root) ** 2).sum(axis=1)
    for method in [methods.main, *([Laplace(methods.density)] if methods.density else [])]:
        found = Likelihood(method, data, False).smooth(
            true_values(model.structure)[None], np.arange(1)
        )
        np.testing.assert_allclose(found.mean[:, :, 0].T.ravel(), exact, atol=1e-6)
        np.testing.assert_allclose(found.variance[:, :, 0].T.ravel(), variance, atol=1e-6)


def test_local_level_agrees_with_statsmodels():
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    data = random_data(known("local_level"), 40, count=1)
    peer = UnobservedComponents(data.table(["flow"]).ravel(), "llevel", loglikelihood_burn=0)
    peer.ssm.initialize_known([1100.0], [[1300.0]])
    ours = log_likelihoods(data, theta=np.array([1300.0, 16000.0, 1100.0]))
    assert ours[0] == pytest.approx(peer.loglike([16000.0, 1300.0]), abs=1e-8)


def fine_grid_filter(nodes, first, transition, observation, series):
    """A plain point-mass filter on fixed nodes."""
    spacing, belief, total = nodes[1] - nodes[0], first, 0.0
    moves = transition(nodes[None], nodes[:, None]) * spacing
    for value in series:
        belief = belief * observation(value, nodes)
        total += np.log(belief.sum() * spacing)
        belief = belief / (belief.sum() * spacing) @ moves
    return total


def volatility_oracle(series):
    nodes = np.linspace(-16, -3, 600)
    return fine_grid_filter(
        nodes,
        stats.norm.pdf(nodes, -9.2, 0.25 / np.sqrt(1 - 0.95**2)),
        lambda new, old: stats.norm.pdf(new, -9.2 + 0.95 * (old + 9.2), 0.25),
        lambda value, h: stats.norm.pdf(value, 0, np.exp(h / 2)),
        series,
    )


def chaos_oracle(series):
    nodes = np.linspace(-60, 5.5, 4000)
    return fine_grid_filter(
        nodes,
        stats.norm.pdf(nodes, 2.8, 0.3),
        lambda new, old: stats.norm.pdf(new, 3.8 + old - np.exp(old), 0.3),
        lambda value, x: stats.poisson.pmf(value, 10 * np.exp(x)),
        series,
    )


@pytest.mark.parametrize(
    ("name", "oracle"), [("stoch_vol", volatility_oracle), ("ricker_chaotic", chaos_oracle)]
)
def test_nonlinear_likelihoods_agree_with_a_fine_grid(name, oracle):
    model = known(name)
    data = random_data(model, 15, count=1)
    exact = oracle(data.table(model.structure.observed).ravel())
    methods = Methods.of(data)
    assert log_likelihoods(data, grids(methods)[4])[0] == pytest.approx(exact, abs=1e-6)
    if name == "stoch_vol":
        assert log_likelihoods(data)[0] == pytest.approx(exact, abs=0.03)
        assert log_likelihoods(data, Sampled(methods.joint, 512))[0] == pytest.approx(
            exact, abs=0.01
        )


def test_laplace_is_the_dense_laplace_approximation():
    from scipy.optimize import minimize

    data = random_data(known("ricker_poisson"), 4, count=1)
    counts = data.table(["count"]).ravel()

    def cost(x):
        before = np.append(0, x[:-1])
        moves = stats.norm.logpdf(x, 1.5 + before - np.exp(before), 0.3)
        return -moves.sum() - stats.poisson.logpmf(counts, 20 * np.exp(x)).sum()

    mode = minimize(cost, data.table(["x"]).ravel(), tol=1e-9).x
    steps = 1e-4 * np.eye(4)
    hessian = [
        [
            (cost(mode + a + b) - cost(mode + a - b) - cost(mode - a + b) + cost(mode - a - b))
            / 4e-8
            for a in steps
        ]
        for b in steps
    ]
    exact = -cost(mode) + 2 * np.log(2 * np.pi) - 0.5 * np.linalg.slogdet(hessian)[1]
    assert log_likelihoods(data)[0] == pytest.approx(exact, abs=1e-4)
    assert log_likelihoods(data, joint=True)[0] == pytest.approx(-cost(mode), abs=1e-6)


@pytest.mark.parametrize(
    ("equation", "oracle"),
    [
        ("exp(m + s * eps[t])", lambda y, eps: stats.lognorm.logpdf(y, 0.5, scale=np.exp(0.2))),
        (
            "m + s * eps[t] + eps[t]^3",
            lambda y, eps: stats.norm.logpdf(eps) - np.log(0.5 + 3 * eps**2),
        ),
        (
            "logistic(m - s * eps[t])",
            lambda y, eps: stats.norm.logpdf(eps) - np.log(0.5 * y * (1 - y)),
        ),
    ],
)
def test_density_of_noise_that_is_not_additive(equation, oracle):
    data = random_data(build(f"y[t] = {equation}", parameters={"m": 0.2, "s": positive(0.5)}), 6)
    exact = oracle(data.table(["y"]), data.table(["eps"])).sum(axis=(1, 2, 3))
    np.testing.assert_allclose(log_likelihoods(data), exact, atol=1e-9)


@pytest.mark.parametrize("times", [{}, {"y": [1, 3, 4]}])
def test_an_observation_may_take_its_noise_from_a_hidden_draw(times):
    model = build(
        "e[t] ~ StudentT(nu, 0, 1); y[t] = m + 2 * e[t]",
        noise="",
        parameters={"nu": positive(4), "m": 1.0},
        times=times,
    )
    data = random_data(model, 5)
    exact = np.nansum(stats.t.logpdf(data.table("y")[:, 0, :, 0], 4, 1, 2), axis=1)
    np.testing.assert_allclose(log_likelihoods(data), exact, atol=1e-9)


def test_a_hidden_draw_that_moves_a_state_is_integrated_where_it_was_not_measured():
    def likelihoods(shock, noise):
        model = build(
            f"{shock}; x[t] = 0.6 * x[t-1] + s * e[t]; y[t] = x[t]",
            noise=noise,
            parameters={"s": positive(0.7)},
            initial={"x": 0},
            times={"y": [1, 3, 4]},
        )
        return log_likelihoods(random_data(model, 4))

    nearly_normal = likelihoods("e[t] ~ StudentT(1e5, 0, 1)", "")
    np.testing.assert_allclose(nearly_normal, likelihoods("e[t] = eta[t]", "eta"), atol=1e-3)


def test_laplace_stays_in_the_right_basin_on_chaotic_dynamics():
    data = random_data(known("ricker_chaotic"), 40, count=12)
    theta = np.array([3.7, 0.25, 10.5])
    exact = log_likelihoods(data, grids(Methods.of(data))[4], theta)
    np.testing.assert_allclose(log_likelihoods(data, theta=theta), exact, atol=0.5)


@pytest.mark.parametrize("name", ["garch11", "factor_sign", "stoch_vol"])
def test_compiled_code_serves_every_horizon_and_agrees_with_numpy(name):
    import jax

    model = known(name)
    for steps in (3, 20):
        data = random_data(model, steps)
        methods = Methods.of(data)
        for method in [methods.main, *grids(methods)[:1]]:
            with jax.no_tracing(steps == 20):
                compiled = log_likelihoods(data, method, compiled=True)
            np.testing.assert_allclose(compiled, log_likelihoods(data, method), atol=1e-8)


@pytest.mark.parametrize(
    ("equations", "start"),
    [
        ("dx/dt = a - b * x^2; y[t] = x[t] + eps[t]", 3),
        ("x[t] = b * x[t-1] + a * eta[t]; y[t] = x[t] + eps[t]", "diffuse"),
    ],
)
def test_equal_values_may_move_in_different_directions(equations, start):
    """As when the profiles of two parameters set out from one maximum."""
    model = build(equations, noise="eps eta", parameters={"a": 0.8, "b": 0.5}, initial={"x": start})
    data = random_data(model, 8)
    likelihood = Likelihood(Methods.of(data).main, data, compiled=False)
    theta, which = np.tile([0.8, 0.5], (2, 1)), np.zeros(2, dtype=int)
    slopes = likelihood(Dual(theta, np.eye(2)[None]), which).tangent[0]
    moves = 1e-5 * np.eye(2)
    differences = (likelihood(theta + moves, which) - likelihood(theta - moves, which)) / 2e-5
    np.testing.assert_allclose(slopes, differences, rtol=1e-4)


def test_a_remembered_path_heeds_the_order_of_the_parameters():
    likelihoods = []
    for order in ("ab", "ba"):
        equations = "dx/dt = a - b * x^2; y[t] = x[t] + eps[t]"
        data = random_data(
            build(equations, parameters=dict.fromkeys(order, 1), initial={"x": 3}), 8
        )
        likelihoods.append(Likelihood(Methods.of(data).main, data, compiled=False))
    one, other = (each.gradient(np.ones((1, 2)), np.zeros(1, dtype=int))[1] for each in likelihoods)
    np.testing.assert_allclose(one, other[:, ::-1], rtol=1e-6)


@pytest.mark.parametrize(
    ("equations", "observed", "message"),
    [
        ("y[t] = abs(m + eps[t])", "y", "monotone"),
        ("y[t] = max(m + eps[t], 0)", "y", "monotone"),
        ("y[t] = m + eps[t]; w[t] = 2 * y[t]", "y w", "no density"),
        ("y[t] = m + eps[t]; w[t] = m * t", "y w", "no density"),
        ("y[t] = m + (m - 1) * eps[t]", "y", "no density"),
        ("y[t] = log(m - t / 3) + eps[t]", "y", "y.t. overflows at step 3"),
        (
            "x[t] = sqrt(m - t / 2.5); y[t] = x[t] + eps[t]",
            "y",
            "x.t. is not a number .NaN. at step 3",
        ),
    ],
)
def test_models_without_a_likelihood_are_refused(equations, observed, message):
    with pytest.raises(ModelError, match=message):
        Methods.of(random_data(build(equations, observed, parameters={"m": 1.0}), 5))
