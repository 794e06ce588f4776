"""The test suite's models and their known answers, and the examples."""

import json
from pathlib import Path

from benchmarks.runner import ROOT

MODELS = ROOT / "tests" / "models"
ANSWERS = json.loads((MODELS / "answers.json").read_text())
EXAMPLES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("examples/**/*.toml"))
SLIDES = "paper_state_space"
SLIDES_EXACT = json.loads((MODELS / f"{SLIDES}.exact.json").read_text())


def model_file(name: str) -> Path:
    return ROOT / name if name.endswith(".toml") else MODELS / f"{name}.toml"
