"""Reading a model file."""

import os
from importlib.util import find_spec
from pathlib import Path

from estimable.errors import ModelError, Place
from estimable.limits import MAX_MODEL_CHARACTERS
from estimable.readers.model import Model
from estimable.readers.toml import read_toml


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a TOML file, or in a PEtab problem's YAML file.

    Any mistake in it raises an `EstimableError` with its line.
    """
    if Path(path).suffix.lower() in (".yaml", ".yml"):
        return _load_petab(Path(path))
    return Model.from_keys(*read_toml(_read(Path(path)), str(path)))


def _load_petab(path: Path) -> Model:
    if not all(map(find_spec, ("petab", "libsbml"))):
        fix = "Install them: pip install 'estimable[petab]'"
        raise ModelError("A PEtab problem needs petab and python-libsbml.", fix, Place(str(path)))
    from estimable.readers.petab.problem import load_problem

    return load_problem(path)


def _read(path: Path) -> str:
    place = Place(str(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_MODEL_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ModelError("The model file is not UTF-8 text.", "Save it as UTF-8.", place) from None
    except OSError as error:
        raise ModelError(f"The model file cannot be read: {error.strerror}.", place=place) from None
    if len(text) > MAX_MODEL_CHARACTERS:
        raise ModelError(
            f"The model file is larger than the limit of {MAX_MODEL_CHARACTERS:,} characters.",
            'Move long inputs to a table: u = { file = "u.csv", column = "u" }.',
            place,
        )
    return text
