from functools import reduce

import jax
import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import integrate, stats
from scipy.special import ndtr, ndtri

from estimable.model.copula_series import frank_theta, student_radius
from estimable.model.distributions import find
from estimable.symbolic.backend import jax_backend
from estimable.symbolic.derivative import derivative
from estimable.symbolic.evaluate import Program, evaluate
from estimable.symbolic.expression import symbol
from estimable.symbolic.special import Phi, Phi_inv

VALUE, GIVEN, TAU, DF = SYMBOLS = [symbol(name) for name in ("value", "given", "tau", "df")]
FAMILIES = [(name, False) for name in ("Student", "Clayton", "Gumbel", "Frank")]
FAMILIES += [("Clayton", True), ("Gumbel", True)]
FREEDOM = 4.5


def formulas(family, survival):
    """The sample's score, where VALUE is the noise, and the log density."""
    copula = find(f"{family}Copula", {"survival": True} if survival else {})
    arguments = [Phi(GIVEN), TAU, DF][: len(copula.arguments)]
    density = copula.log_density and copula.log_density(Phi(VALUE), *arguments)
    return Phi_inv(copula.sample(VALUE, *arguments)), density


def at(formula, value, given, tau):
    return evaluate([formula], dict(zip(SYMBOLS, (value, given, tau, FREEDOM), strict=True)))[0]


def reference(family, survival, tau):
    rho, size = np.sin(np.pi * tau / 2), abs(tau)
    parameters = {
        "Gaussian": [rho],
        "Student": [rho, FREEDOM],
        "Clayton": [2 * size / (1 - size)],
        "Gumbel": [1 / (1 - size)],
        "Frank": [np.sign(tau) * at(frank_theta(TAU), 0, 0, size)],
    }[family]
    rotation = 90 * (tau < 0) + 180 * survival if family in ("Clayton", "Gumbel") else 0
    return pv.Bicop(
        family=getattr(pv.BicopFamily, family.lower()),
        rotation=rotation,
        parameters=np.array(parameters, dtype=float)[:, None],
    )


def grid(reach, count=13):
    return [a.ravel() for a in np.meshgrid(*[np.linspace(-reach, reach, count)] * 2)]


@pytest.mark.parametrize("tau", [-0.7, -0.2, 0.001, 0.4, 0.7])
@pytest.mark.parametrize(("family", "survival"), [("Gaussian", False), *FAMILIES])
def test_agrees_with_pyvinecopulib(family, survival, tau):
    sample, density = formulas(family, survival)
    oracle = reference(family, survival, tau)
    given, noise = grid(4.5)
    score = at(sample, noise, given, tau)
    # The oracle works on (0, 1), and clips at 1e-10 from either end.
    given, noise, score = (a[np.abs(score) < 5.5] for a in (given, noise, score))
    pairs = ndtr(np.column_stack([given, score]))
    assert oracle.parameters_to_tau(oracle.parameters) == pytest.approx(tau, abs=1e-7)
    assert oracle.hfunc1(pairs) == pytest.approx(ndtr(noise), abs=1e-9)
    inverse = oracle.hinv1(ndtr(np.column_stack([given, noise])))
    # In the Gumbel's dependent corner, the oracle's inverse fails its own h-function.
    sound = np.abs(oracle.hfunc1(np.column_stack([pairs[:, 0], inverse])) - ndtr(noise)) < 1e-10
    sound |= family != "Gumbel"
    assert sound.mean() > 0.8
    assert inverse[sound] == pytest.approx(ndtr(score[sound]), abs=1e-8)
    if density:
        assert at(density, score, given, tau) == pytest.approx(np.log(oracle.pdf(pairs)), abs=1e-6)


@pytest.mark.parametrize("tau", [-0.95, -1e-9, 0.0, 0.5, 0.95])
@pytest.mark.parametrize(("family", "survival"), FAMILIES)
def test_sample_follows_the_density_far_into_the_tails(family, survival, tau):
    sample, density = formulas(family, survival)
    given, noise = grid(12, 12)
    score = at(sample, noise, given, tau)
    slope = (at(sample, noise + 1e-4, given, tau) - at(sample, noise - 1e-4, given, tau)) / 2e-4
    expected = (score**2 - noise**2) / 2 - np.log(slope)
    assert at(density, score, given, tau) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("tau", [-0.6, 1e-4, 0.3])
@pytest.mark.parametrize(("family", "survival"), FAMILIES)
def test_derivatives_match_differences_even_at_ties(family, survival, tau):
    _, density = formulas(family, survival)
    point = np.array(np.broadcast_arrays(*grid(3, 5), tau))
    for formula in (density, *(derivative(density, variable) for variable in SYMBOLS[:3])):
        for variable, step in zip(SYMBOLS[:3], 1e-6 * np.eye(3)[..., None], strict=True):
            difference = (at(formula, *point + step) - at(formula, *point - step)) / 2e-6
            exact = at(derivative(formula, variable), *point)
            assert exact == pytest.approx(difference, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("family", "survival"), FAMILIES[:4])
@pytest.mark.parametrize("by", [[], pytest.param([VALUE, GIVEN], marks=pytest.mark.slow)])
def test_jax_agrees_with_numpy(family, survival, by):
    _, density = formulas(family, survival)
    program = Program([reduce(derivative, by, density)])
    values = (*grid(9), -0.5, FREEDOM)
    with jax.enable_x64(True):
        run = jax.jit(lambda *a: program(dict(zip(SYMBOLS, a, strict=True)), jax_backend()))
        compiled = np.array(run(*values))
    expected = np.array(program(dict(zip(SYMBOLS, values, strict=True))))
    assert compiled == pytest.approx(expected, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize(("family", "survival"), FAMILIES)
def test_tau_out_of_range_has_no_sample_and_no_density(family, survival):
    sample, density = formulas(family, survival)
    taus = np.array([-1.5, -1.0, 1.0, 2.5])
    assert np.isnan(at(sample, 0.3, 0.2, taus)).all()
    assert not np.any(at(density, 0.3, 0.2, taus) > -np.inf)


@pytest.mark.parametrize("theta", [0.05, 1, 5, 20, 39, 41, 200, 2000])
def test_frank_theta_inverts_kendalls_tau(theta):
    debye = integrate.quad(lambda s: s / np.expm1(s), 0, min(theta, 60), epsabs=0, epsrel=1e-13)[0]
    tau = 1 - 4 / theta + 4 * debye / theta**2
    assert at(frank_theta(TAU), 0, 0, tau) == pytest.approx(theta, rel=1e-10)


@pytest.mark.parametrize("df", [1, 2, 4.5, 30, 1e4])
def test_student_radius_gives_students_quantile(df):
    scores = np.linspace(0.01, 25 * min(df / 2, 1) ** 0.5, 200)
    (radius,) = evaluate([student_radius(VALUE, DF)], {VALUE: scores, DF: df})
    quantile = np.sqrt(df * np.expm1(radius**2 / df))
    assert -ndtri(stats.t.sf(quantile, df)) == pytest.approx(scores, rel=1e-10)
