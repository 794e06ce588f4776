"""The test suite's models and their known answers."""

import json
from pathlib import Path

from benchmarks.runner import ROOT

MODELS = ROOT / "tests" / "models"
ANSWERS = json.loads((MODELS / "answers.json").read_text())
SLIDES = "paper_state_space"
SLIDES_EXACT = json.loads((MODELS / f"{SLIDES}.exact.json").read_text())


def model_file(name: str) -> Path:
    return MODELS / f"{name}.toml"
