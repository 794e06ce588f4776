"""Tables that print a row as soon as it is measured."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

PACKAGES = (
    *("estimable", "jax", "blackjax", "numpy", "scipy", "numpyro", "nutpie", "pymc"),
    *("cmdstanpy", "statsmodels", "deterministic_gaussian_sampling"),
)


def heading(title: str, text: str) -> None:
    print(f"\n## {title}\n\n{text.strip()}", flush=True)


def table(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def against(limit: str, met: bool) -> str:
    return f"{limit}: {'met' if met else 'MISSED'}"


def machine(cores: int) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    installed = {each.name.lower().replace("-", "_"): each.version for each in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return (
        f"{named[1] if named else platform.machine()}, {cores} of {os.cpu_count()} cores, "
        f"{memory / 1e9:.0f} GB, load {os.getloadavg()[0]:.2f} at the start. "
        f"Python {platform.python_version()}, {versions}."
    )
