"""The exact rank against closed forms, and against the slopes of an independent solver."""

import numpy as np
import pytest
from known import ANSWERS, build, known, positive, stable
from scipy.integrate import solve_ivp

from estimable.diagnosis.structure import cures
from estimable.diagnosis.structure.exact import exact_structure
from estimable.diagnosis.structure.invariants import Invariants
from estimable.symbolic.printing import to_text


def model(equations, names, observed="y", noise="", **keys):
    parameters = {name: positive(0.3 + 0.11 * i) for i, name in enumerate(names.split())}
    return build(equations, observed, noise, parameters=parameters, **keys)


def exact(*arguments, **keys):
    return exact_structure(model(*arguments, **keys).structure)


def assert_proved(found, rank, unobservable=""):
    assert found.proved and found.chance_of_error < 1e-9
    assert (found.rank, found.unobservable) == (rank, unobservable.split())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("exp(a) * exp(b)", "exp(a + b)"),
        ("exp(2 * a + b)", "exp(a)^2 * exp(b)"),
        ("exp(a * t)^3 * b", "b * exp(3 * a * t)"),
        ("log(a * b)", "log(a) + log(b)"),
        ("2 * log(a + b)", "log(a^2 + 2 * a * b + b^2)"),
        ("a^b", "exp(b * log(a))"),
        ("(a * t)^b", "a^b * t^b"),
        ("sin(a + b)", "sin(a) * cos(b) + cos(a) * sin(b)"),
        ("a * cos(2 * b)", "a * (1 - 2 * sin(b)^2)"),
        ("logistic(a) * b", "b * (1 + tanh(a / 2)) / 2"),
        ("(1 / 3) * a + b", "a / 3 + b"),
        ("(0.1 + 0.2) * a + b", "0.3 * a + b"),
    ],
)
def test_two_spellings_of_one_formula_add_nothing(first, second):
    twice = f"y[t] ~ Normal(c + {first}, 1); z[t] ~ Normal(c + {second}, 1)"
    once, both = exact(twice.split(";")[0], "a b c"), exact(twice, "a b c", "y z")
    assert_proved(both, once.rank, " ".join(once.unobservable))
    assert both.rank < 3 or "t" in first


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("sqrt(a * b)", "a * b / sqrt(a * b)"),
        ("a * exp(b + 1)", "a * exp(b) * exp(1)"),
        ("a * sin(b + pi / 2)", "a * cos(b)"),
        ("a * atan(b)", "a * (pi / 2 - atan(1 / b))"),
        ("a * Phi(b)", "a * (1 - Phi(-b))"),
        ("a + b * sin(pi * t)", "a"),
    ],
)
def test_an_identity_that_cannot_be_imposed_leaves_only_a_bound(first, second):
    found = exact(f"y[t] ~ Normal(c + {first}, 1); z[t] ~ Normal(c + {second}, 1)", "a b c", "y z")
    assert not found.proved or found.rank == 1


def test_noise_parameters_count():
    assert_proved(exact("y[t] ~ Normal(m, sqrt(a^2 + b^2))", "m a b"), 2, "a b")
    assert_proved(exact("y[t] ~ Normal(m * t, sqrt(a^2 + (b * m * t)^2))", "m a b"), 3)
    assert_proved(exact("y[t] ~ Gamma(a * b, c)", "a b c"), 2, "a b")
    assert_proved(exact("y[t] = m * exp(a * b * e[t])", "m a b", noise="e"), 2, "a b")
    shared = "y[t] = a * e[t] + c * f[t]; z[t] = b * e[t] + d * g[t]"
    assert_proved(exact(shared, "a b c d", "y z", "e f g"), 3, "a b c d")


def test_a_known_start_can_lower_the_rank():
    pools = "d(x)/dt = -a * x + b * w; d(w)/dt = -c * w; y[t] ~ Normal(x[t], 1)"
    assert_proved(exact(pools, "a b c", initial={"x": 1, "w": 2}), 3)
    assert_proved(exact(pools, "a b c", initial={"x": 1, "w": 0}), 1, "b c")
    turnover = "d(x)/dt = a - b * x; y[t] ~ Normal(x[t], 1)"
    assert_proved(exact(turnover, "a b", initial={"x": "a / b"}), 1, "a b")


def test_a_known_start_can_merely_delay_the_rank():
    hill = "d(x)/dt = a; d(w)/dt = v * x^6 / (k^6 + x^6); y[t] ~ Normal(w[t], 1)"
    assert_proved(exact(hill, "a v k", initial={"x": 0, "w": 0}), 2, "a k")
    # Too late to wait for: what a random start allows is then only a bound.
    late = exact("d(x)/dt = 1; y[t] ~ Normal(a + b * x[t]^200, 1)", "a b", initial={"x": 0})
    assert late.rank == 2 and not late.proved


def test_a_start_on_an_invariant_curve_is_never_taken_for_a_generic_one():
    pair = "d(x)/dt = -k * x^2; d(w)/dt = -k * w^2; y[t] ~ Normal(a * x[t] + b * w[t], 1)"
    found = exact(pair, "a b k", initial={"x": 1, "w": 1})
    assert not found.proved or found.rank == 2


def test_inputs_are_generic_and_repeats_may_differ():
    gain = "d(x)/dt = -a * x + b * u + c; y[t] ~ Normal(x[t], 1)"
    assert_proved(exact(gain, "a b c", initial={"x": 0}, inputs={"u": [1, 1, 1]}), 3)
    # One series sees these starts once, and so gives one number. Other inputs give others.
    once = "x[t] = 0; w[t] = 0; y[t] ~ Normal(x[t-1] + u[t] * w[t-1], 1)"
    assert_proved(exact(once, "a b", initial={"x": "a", "w": "b"}, inputs={"u": [1, 2]}), 2)


def test_difference_equations():
    ricker = "x[t] = x[t-1] * exp(r * (1 - x[t-1] / K)); y[t] ~ Poisson(q * x[t])"
    assert_proved(exact(ricker, "r K q x0", initial={"x": "x0"}), 3, "K q x0")
    assert_proved(exact(ricker, "r K q", initial={"x": 2}), 3)
    delayed = "x[t] = a * x[t-7]; y[t] ~ Normal(x[t], 1)"
    assert_proved(exact(delayed, "a", initial={"x": [1, 0, 0, 0, 0, 0, 0]}), 1)


def test_a_stationary_law_of_several_states():
    parameters = {"a": stable(0.5), "b": stable(0.2), "c": positive(1), "s": positive(1), "m": 1}
    equations = "x[t] = m + a * x[t-1] + b * x[t-2] + s * e[t]; y[t] = c * x[t] + f[t]"
    ar2 = build(equations, noise="e f", parameters=parameters, initial={"x": "stationary"})
    assert_proved(exact_structure(ar2.structure), 4, "c s m")
    # An ARMA(1, 1) plus white noise is an ARMA(1, 1).
    equations = "x[t] = m + a * x[t-1] + s * (e[t] + b * e[t-1]); y[t] = x[t] + c * f[t]"
    arma = build(equations, noise="e f", parameters=parameters, initial={"x": "stationary"})
    assert_proved(exact_structure(arma.structure), 4, "b c s")


@pytest.mark.parametrize("name", sorted(ANSWERS))
def test_no_bound_is_below_a_known_rank(name):
    found, answer = exact_structure(known(name).structure), ANSWERS[name]
    assert found is None or found.rank >= answer["rank"]


@pytest.mark.parametrize("name", ["stoch_vol", "ricker_poisson", "probit_white_state"])
def test_nonlinear_process_noise_is_outside_the_method(name):
    assert exact_structure(known(name).structure) is None


def test_a_kink_is_outside_the_method():
    assert exact("y[t] ~ Normal(min(a * t, b), 1)", "a b") is None


ORAL = "d(gut)/dt = -ka * gut; d(A)/dt = ka * gut - CL / V * A; y[t] ~ Normal(A[t] / V, 1)"


def oral(*doses):
    experiments = [{"at": [1, 2, 5, 9, 14], "doses": [dose]} for dose in doses]
    keys = {"initial": {"gut": 0, "A": 0}, "dosing": {"gut": {"fraction": "F"}}}
    return model(ORAL, "ka CL V F", experiment=experiments, **keys).structure


def test_bioavailability_needs_an_intravenous_arm():
    tablets = {"into": "gut", "amount": 100, "at": 0, "every": 4, "count": 3}
    alone = oral(tablets)
    assert_proved(exact_structure(alone), 3, "CL V F")
    assert cures.to_dose(exact_structure(alone), alone) == ["A"]
    assert_proved(exact_structure(oral(tablets, {"into": "A", "amount": 50, "at": 0})), 4)


def test_a_later_dose_may_show_what_the_first_does_not():
    turnover = "d(x)/dt = a - b * x; y[t] ~ Normal(x[t], 1)"
    late = [{"at": [1, 3, 4], "doses": [{"into": "x", "amount": 1, "at": 2}]}]
    assert exact(turnover, "a b", initial={"x": "a / b"}, experiment=late).rank == 2


def test_cures_are_the_smallest_sets():
    chain = "d(x)/dt = -a * x; d(w)/dt = b * x - c * w; d(v)/dt = d * w; y[t] ~ Normal(v[t], 1)"
    found = exact(chain, "a b c d x0", initial={"x": "x0", "w": 0, "v": 0})
    assert_proved(found, 3, "b d x0")
    assert cures.to_fix(found) == [["b", "d"], ["b", "x0"], ["d", "x0"]]
    assert cures.to_measure(found) == [["x", "w"]]


def test_sums_of_products_are_found_without_a_walk():
    found = exact("y[t] ~ Normal((a * b - c * d + e) * t + f / a, 1)", "a b c d e f")
    formulas = Invariants(found, {}).completed([], [])
    assert [*map(to_text, formulas)] == ["a / f", "e + a * b - c * d"]


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_against_the_slopes_of_another_solver(seed):
    random, size = np.random.default_rng(seed), 3
    flows = [(i, j, k) for i, j, k in random.integers(size, size=(5, 3)).tolist()]
    truth = random.uniform(0.5, 1.5, len(flows) + size + 1)
    starts = random.integers(3, size=size)  # zero, known or unknown

    def rates(x, k):
        change = [0 * x[0]] * size
        for rate, (source, target, catalyst) in zip(k, flows, strict=False):
            flow = rate * x[source] * (x[catalyst] if catalyst else 1)
            change[source] = change[source] - flow
            change[target] = change[target] + flow * (target != source)
        return change

    def outputs(theta):
        first = [[0, 1 + i / 4, theta[len(flows) + i]][kind] + 0j for i, kind in enumerate(starts)]
        times = np.geomspace(0.01, 8, 60)
        path = solve_ivp(
            lambda _, x: rates(x, theta), (0, 8), first, "DOP853", times, rtol=1e-12, atol=1e-14
        )
        return theta[-1] * (path.y[0] + 2 * path.y[1])

    slopes = np.array([outputs(truth + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(truth))])
    strengths = np.linalg.svd(slopes, compute_uv=False)

    lines = [f"d(x{i})/dt = 0" for i in range(size)]
    for n, (source, target, catalyst) in enumerate(flows):
        flow = f"k{n} * x{source}" + f" * x{catalyst}" * (catalyst > 0)
        lines[source] += f" - {flow}"
        lines[target] += f" + {flow}" * (target != source)
    names = [f"k{n}" for n in range(len(flows))] + [f"s{i}" for i in range(size) if starts[i] == 2]
    found = exact(
        ";".join([*lines, "y[t] ~ Normal(c * (x0[t] + 2 * x1[t]), 1)"]),
        " ".join([*names, "c"]),
        initial={f"x{i}": [0, 1 + i / 4, f"s{i}"][kind] for i, kind in enumerate(starts)},
    )
    numerical = np.sum(strengths > 1e-11 * max(strengths[0], 1))
    assert found.rank == numerical if found.proved else found.rank >= numerical
