"""Random models with planted twins, ridges and plateaus, each written in a random disguise.

A model is one or two independent parts, whose answers follow from their algebra. Then every
parameter gets another origin, unit and name, time another unit, and the lines another order.
"""

from dataclasses import dataclass, field
from itertools import permutations, product
from math import inf, pi, prod, sqrt

import numpy as np

import estimable

STEPS = 16
NAMES = ["y", "z", "x", "w", "u", "e", "f"]  # of a part: two observed, three hidden, two noises
PARTS = []


@dataclass
class Part:
    """In the equations, {time} is 1, 2, 3, ... in some unit, and {rate} turns a rate into it."""

    equations: str
    parameters: dict  # a value, or (value, lower, upper)
    twins: list = field(default_factory=list)  # what each one changes
    endless: bool = False  # there are more twins than those
    lost: str = ""
    ranges: dict = field(default_factory=dict)
    initial: dict = field(default_factory=dict)


def part(function):
    PARTS.append(function)
    return function


def positive(value):
    return value, 0, inf


def noisy(mean, u, parameters, **answer):
    sd = positive(10 ** u(-3, -0.5))
    return Part(f"{{y}}[t] ~ Normal({mean}, {{s}})", {**parameters, "s": sd}, **answer)


@part
def line(u):
    return noisy("{a} + {b} * {time}", u, {"a": u(-5, 5), "b": u(-2, 2)})


@part
def decay(u):
    return noisy("{a} * exp(-{k} * {time})", u, {"a": u(2, 9), "k": positive(u(0.05, 0.5))})


@part
def saturation(u):
    parameters = {"top": positive(u(20, 90)), "half": positive(u(1, 9))}
    return Part("{y}[t] ~ Poisson({top} * {time} / ({half} + {time}))", parameters)


@part
def dose_response(u):
    parameters = {"a": u(-3, -1), "b": u(0.1, 0.5)}
    return Part("{y}[t] ~ Binomial(40, logistic({a} + {b} * {time}))", parameters)


@part
def frequency_below_nyquist(u):
    return noisy("{a} * cos({k} * {time})", u, {"a": positive(u(1, 4)), "k": (u(0.3, 2.8), 0, pi)})


@part
def hidden_autoregression(u):
    return Part(
        "{x}[t] = {k} * {x}[t-1] + {q} * {e}[t]; {y}[t] = {x}[t] + {s} * {f}[t]",
        {"k": (u(0.5, 0.9), -1, 1), "q": positive(u(0.5, 2)), "s": positive(u(0.3, 1))},
        initial={"x": "0"},
    )


@part
def broken_stick(u):
    parameters = {"a": u(0, 3), "d": u(0.5, 2), "c": u(4, 12)}
    return noisy("{a} + {d} * max(0, {time} - {c})", u, parameters)


@part
def threshold_autoregression(u):
    return Part(
        "{y}[t] = where({y}[t-1] > {c}, {a}, {b}) * {y}[t-1] + {e}[t]",
        {"c": u(-1, 1), "a": u(0.3, 0.7), "b": u(-0.6, -0.2)},
        initial={"y": "0.5"},
    )


@part
def near_twin(u):
    a = u(1, 3)
    return noisy(f"{{a}}^2 + {10 ** u(-4, -1)} * {{a}} * {{time}}", u, {"a": a})


@part
def square(u):
    centre, offset = u(-9, 9), 10 ** u(-2, 1)
    twins = [{"a": centre - offset}]
    return noisy(f"({{a}} - {centre})^2", u, {"a": centre + offset}, twins=twins)


@part
def hook(u):
    a, low, high = u(0.3, 3), u(3, 9), 10 ** u(1, 3)
    mean = f"9 * {{a}} / ({{a}} + {low}) / (1 + {{a}} / {high})"
    return noisy(mean, u, {"a": positive(a)}, twins=[{"a": low * high / a}])


@part
def cubic(u):
    roots = u(-9, -4), u(-2, 2), u(4, 9)
    sums = sum(roots), sum(prod(roots) / root for root in roots)
    mean = f"{{a}}^3 - {sums[0]} * {{a}}^2 + {sums[1]} * {{a}}"
    first = int(u(0, 3))
    twins = [{"a": root} for root in roots if root != roots[first]]
    return noisy(mean, u, {"a": roots[first]}, twins=twins)


@part
def two_beacons(u):
    a, b, slope = u(1, 5), u(6, 9), u(-1, 1)
    along = 2 * (a + slope * b) / (1 + slope**2)
    return Part(
        "{y}[t] ~ Normal(sqrt({a}^2 + {b}^2), 0.1);"
        f"{{z}}[t] ~ Normal(sqrt(({{a}} - 8)^2 + ({{b}} - {8 * slope})^2), 0.1)",
        {"a": a, "b": b},
        [{"a": along - a, "b": slope * along - b}],
    )


@part
def sum_and_product(u):
    a = u(0.5, 2)
    b = a + 10 ** u(-2, 0.5)
    mean = "{a} + {b} + {a} * {b} * {time}"
    return noisy(mean, u, {"a": a, "b": b}, twins=[{"a": b, "b": a}])


@part
def exponentials(u):
    terms = [(u(2, 9), u(0.8, 1.3) * rate) for rate in (1, 0.25, 0.04)[: int(u(2, 4))]]

    def values(order):
        return {
            f"{n}{i}": v for i, term in enumerate(order) for n, v in zip("ak", term, strict=True)
        }

    mean = " + ".join(f"{{a{i}}} * exp(-{{k{i}}} * {{time}})" for i in range(len(terms)))
    truth, *twins = map(values, permutations(terms))
    return noisy(mean, u, {name: positive(v) for name, v in truth.items()}, twins=twins)


@part
def two_peaks(u):
    a, b, m, n = u(2, 4), u(5, 8), u(3, 6), u(8, 13)
    mean = "{a} * exp(-({time} - {m})^2 / 3) + {b} * exp(-({time} - {n})^2 / 3)"
    twins = [{"a": b, "b": a, "m": n, "n": m}]
    return noisy(mean, u, {"a": a, "b": b, "m": m, "n": n}, twins=twins)


@part
def flip_flop(u):
    k, c, v = u(0.6, 1.5), u(0.5, 2), u(6, 12)
    return Part(
        "d({x})/dt = -{k} * {rate} * {x}; d({w})/dt = ({k} * {x} - {c} * {w} / {v}) * {rate};"
        "{y}[t] ~ Normal({w}[t] / {v}, 0.02)",
        {"k": positive(k), "c": positive(c), "v": positive(v)},
        [{"k": c / v, "v": c / k}],
        initial={"x": "50", "w": "0"},
    )


@part
def phase(u):
    parameters = {"a": positive(u(1, 4)), "p": (p := u(-3, 3))}
    twins = [{"p": p + 2 * pi}, {"p": p - 2 * pi}]
    return noisy("{a} * sin(0.7 * {time} + {p})", u, parameters, twins=twins, endless=True)


@part
def alias(u):
    k, p = u(0.3, 2.8), u(0.2, 2.9)
    parameters = {"k": (k, 0, 2 * pi), "p": (p, -pi, pi)}
    return noisy(
        "2 * sin({k} * {time} + {p})", u, parameters, twins=[{"k": 2 * pi - k, "p": pi - p}]
    )


@part
def moving_average(u):
    b, s = u(0.1, 0.8) * np.sign(u(-1, 1)), u(0.5, 2)
    equations = "{y}[t] = {s} * ({e}[t] + {b} * {e}[t-1])"
    return Part(equations, {"b": b, "s": positive(s)}, [{"b": 1 / b, "s": s * abs(b)}])


@part
def second_order_moving_average(u):
    roots, s = (u(0.4, 0.85), u(-0.7, -0.1) if u(0, 1) < 0.5 else u(0.1, 0.3)), u(0.5, 2)
    truth, *twins = (
        {"a": -a - b, "b": a * b, "s": s * sqrt(abs(prod(roots) / (a * b)))}
        for a, b in product(*((root, 1 / root) for root in roots))
    )
    equations = "{y}[t] = {s} * ({e}[t] + {a} * {e}[t-1] + {b} * {e}[t-2])"
    return Part(equations, truth | {"s": positive(s)}, twins)


@part
def two_side_pools(u):
    truth = {"a": u(0.2, 0.9), "b": u(0.2, 0.9), "k": u(0.7, 1.5), "m": u(0.1, 0.4)}
    return Part(
        "d({x})/dt = ({k} * {w} + {m} * {u} - ({a} + {b} + 0.1) * {x}) * {rate};"
        "d({w})/dt = ({a} * {x} - {k} * {w}) * {rate};"
        "d({u})/dt = ({b} * {x} - {m} * {u}) * {rate};"
        "{y}[t] ~ LogNormal(log({x}[t]), 0.01)",
        {name: positive(value) for name, value in truth.items()},
        [{"a": truth["b"], "b": truth["a"], "k": truth["m"], "m": truth["k"]}],
        initial={"x": "10", "w": "0", "u": "0"},
    )


@part
def mixture(u):
    share, a, b = u(0.2, 0.8), u(1, 3), u(6, 12)
    return Part(
        "{x}[t] ~ Bernoulli({p}); {y}[t] ~ Poisson({a} + {d} * {x}[t])",
        {"p": (share, 0, 1), "a": positive(a), "d": b - a},
        [{"p": 1 - share, "a": b, "d": a - b}],
    )


@part
def loadings(u):
    a, b = u(0.6, 2), u(-2, -0.6)
    return Part(
        "{x}[t] = 0.6 * {x}[t-1] + {e}[t];"
        "{y}[t] ~ Normal({a} * {x}[t], 0.5); {z}[t] ~ Normal({b} * {x}[t], 0.5)",
        {"a": a, "b": b},
        [{"a": -a, "b": -b}],
        initial={"x": "0"},
    )


@part
def sum_ridge(u):
    parameters = {"a": u(1, 3), "b": u(1, 3), "c": u(-1, 1)}
    return noisy("{a} + {b} + {c} * {time}", u, parameters, lost="a b")


@part
def delay_ridge(u):
    parameters = {"a": positive(u(2, 9)), "k": positive(u(0.1, 0.4)), "c": u(-2, 2)}
    return noisy("{a} * exp(-{k} * ({time} - {c}))", u, parameters, lost="a c")


@part
def scale_ridge(u):
    return Part(
        "{x}[t] = {k} * {x}[t-1] + {q} * {e}[t]; {y}[t] = {a} * {x}[t] + 0.5 * {f}[t]",
        {"k": (u(0.5, 0.9), -1, 1), "q": positive(u(0.5, 2)), "a": positive(u(0.5, 2))},
        lost="q a",
        initial={"x": "0"},
    )


@part
def twin_beside_ridge(u):
    k, m = u(0.6, 1.5), u(0.05, 0.3)
    parameters = {
        "a": positive(u(2, 5)),
        "b": positive(u(1, 3)),
        "k": positive(k),
        "m": positive(m),
    }
    mean = "{a} * {b} * (exp(-{m} * {time}) - exp(-{k} * {time})) / ({k} - {m})"
    return noisy(mean, u, parameters, twins=[{"k": m, "m": k}], lost="a b")


@part
def change_point(u):
    step = int(u(3, 13))
    parameters = {"a": u(0, 2), "b": u(3, 5), "c": step + u(0.01, 0.99)}
    mean = "where({time} > {c}, {b}, {a})"
    return noisy(mean, u, parameters, lost="c", ranges={"c": (step, step + 1)})


@part
def capacity_never_reached(u):
    parameters = {"b": u(0.5, 2), "c": STEPS + 10 ** u(-2, 2)}
    return noisy("{b} * min({time}, {c})", u, parameters, lost="c", ranges={"c": (STEPS, inf)})


@part
def knot_in_the_last_step(u):
    parameters = {"a": u(0, 3), "d": u(0.5, 2), "c": STEPS - u(0.1, 0.99)}
    mean, ranges = "{a} + {d} * max(0, {time} - {c})", {"c": (STEPS - 1, STEPS)}
    return noisy(mean, u, parameters, lost="d c", ranges=ranges)


@part
def reservoir(u):
    inflow = u(1, 2)
    highest = 5 * inflow * (1 - 0.8**STEPS)
    return Part(
        "{x}[t] = min(0.8 * {x}[t-1] + {a}, {c}); {y}[t] ~ Normal({x}[t], 0.1)",
        {"a": positive(inflow), "c": highest + u(0.01, 3)},
        lost="c",
        ranges={"c": (highest, inf)},
        initial={"x": "0"},
    )


@dataclass
class Planted:
    model: estimable.Model
    kinds: list
    units: dict  # each name as written -> (origin, unit): it is origin + unit * the plain value
    twins: list  # plain values of the parameters that are not lost
    endless: bool
    lost: set
    ranges: dict

    @property
    def verdict(self):
        return (
            "not observable" if self.lost else "locally observable" if self.twins else "observable"
        )

    def plain(self, name, value):
        origin, unit = self.units[name]
        return (value - origin) / unit

    def faults(self, horizon):
        """What is wrong with these findings, in words."""
        if horizon.verdict != self.verdict:
            return [f"{horizon.verdict}, not {self.verdict}: {horizon.reason}"]
        found = horizon.parameters
        lost = {name for name, each in found.items() if not each.observable}
        faults = [f"lost {sorted(lost)}"] * (lost != self.lost)
        truth = {name: self.plain(name, each.truth) for name, each in found.items()}
        doubled = {n for twin in self.twins for n in twin if not np.isclose(twin[n], truth[n])}
        if doubled != {name for name, each in found.items() if not each.unique} - lost:
            faults.append("the wrong parameters are unique")
        listed = [
            all(np.isclose(self.plain(n, other[n]), twin[n], 1e-4, 1e-5) for n in twin)
            for twin in self.twins
            for other in horizon.equivalent
        ]
        if not self.endless and not sum(listed) == len(self.twins) == len(horizon.equivalent):
            faults.append(f"{sum(listed)} of {len(self.twins)} twins, in {len(horizon.equivalent)}")
        for name, wanted in self.ranges.items():
            limits = zip(found[name].range or (None, None), (-inf, inf), strict=True)
            ends = sorted(self.plain(name, far if end is None else end) for end, far in limits)
            if not np.allclose(ends, wanted, atol=1e-3):
                faults.append(f"{name} has the range {ends}, not {wanted}")
        return faults


def planted(seed, kinds=None):
    random = np.random.default_rng(seed)
    u = lambda low, high: float(random.uniform(low, high))  # noqa: E731
    kinds = kinds or [PARTS[i] for i in random.integers(len(PARTS), size=1 + (u(0, 1) < 0.3))]
    # Hidden classes cannot be summed out beside a hidden continuous state.
    kinds = [mixture] if mixture in kinds else kinds
    labels = iter(f"v{i}" for i in random.permutation(99))
    step = 10 ** u(-3, 3)
    start = step * int(u(0, 2)) * int(u(0, 3000))
    clock = {"time": f"((clock[t] - {start}) / {step})", "rate": f"{1 / step}"}
    lines, parameters, initial, observed, noise = [], {}, {}, [], []
    answer = Planted(None, [kind.__name__ for kind in kinds], {}, [], False, set(), {})
    orbits = []
    for each in (kind(u) for kind in kinds):
        names = {name: next(labels) for name in [*each.parameters, *NAMES]}
        words, truth = {**names, **clock}, {}
        for name, spec in each.parameters.items():
            value, lower, upper = spec if isinstance(spec, tuple) else (spec, -inf, inf)
            unit = 10 ** u(-6, 6) * float(np.sign(u(-1, 3))) if u(0, 1) < 0.7 else 1.0
            origin = unit * 10 ** u(0, 4) * float(np.sign(u(-1, 1))) if u(0, 1) < 0.5 else 0.0
            words[name] = f"(({names[name]} - {origin}) / {unit})"
            ends = zip(
                ("lower", "upper"), sorted(origin + unit * b for b in (lower, upper)), strict=True
            )
            bounds = {key: end for key, end in ends if np.isfinite(end)}
            parameters[names[name]] = {"value": origin + unit * value, **bounds}
            answer.units[names[name]] = origin, unit
            if name not in each.lost.split():
                truth[name] = value
        lines += each.equations.format(**words).split(";")
        initial |= {names[name]: value for name, value in each.initial.items()}
        observed += [names[name] for name in "yz" if f"{{{name}}}" in each.equations]
        noise += [names[name] for name in "ef" if f"{{{name}}}" in each.equations]
        orbits.append([{names[n]: v for n, v in (truth | t).items()} for t in [{}, *each.twins]])
        answer.endless |= each.endless
        answer.lost |= {names[name] for name in each.lost.split()}
        answer.ranges |= {names[name]: ends for name, ends in each.ranges.items()}
    answer.twins = [{n: v for t in ts for n, v in t.items()} for ts in product(*orbits)][1:]
    answer.endless |= len(answer.twins) > 23
    if u(0, 1) < 0.3:
        lines.append(
            "unrelated[t] ~ Poisson(3)" if u(0, 1) < 0.5 else "unrelated[t] ~ Normal(0, 1)"
        )
        observed.append("unrelated")
    text = "\n".join(random.permutation([line.strip() for line in lines]))
    answer.model = estimable.Model(
        equations=text,
        observed=observed,
        noise=noise,
        parameters={str(name): parameters[name] for name in random.permutation(list(parameters))},
        initial=initial,
        constants={"dt": step} if "/dt" in text else {},
        inputs={"clock": [start + step * t for t in range(1, STEPS + 1)]}
        if "clock" in text
        else {},
    )
    return answer
