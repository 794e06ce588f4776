"""The arrays of a check as one labelled data set, in memory and in netCDF.

Horizons differ in length, so the data set is padded with NaN. It is described as a list of
unpadded pieces, which lets the file be written and read without holding the padding.
"""

import io
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from estimable.errors import Place, ReportError
from estimable.report.reading import ascending, title
from estimable.report.storage import RUN_AGAIN
from estimable.results.check import Arrays, Check, Estimates, Horizon

if TYPE_CHECKING:
    import xarray

_OF_PARAMETERS = ("T", "parameter")
_OF_FITS = ("T", "estimator", "dataset")
_DIMENSIONS = {
    "truth": ("parameter",),
    "verdict": ("T",),
    "crlb_sd": _OF_PARAMETERS,
    "design": ("T", "dataset", "coordinate"),
    "observations": ("T", "dataset", "series", "step", "observed"),
    "state_truth": ("T", "dataset", "series", "step", "state"),
    "estimate": (*_OF_FITS, "parameter"),
    "outcome": _OF_FITS,
    "local_variance": (*_OF_FITS, "parameter"),
    "state_estimate": (*_OF_FITS, "series", "step", "state"),
}
# Variables, and the fields of `Arrays` and `Estimates` that they hold. Any other is a diagnostic.
_ARRAYS = {"design": "design", "observations": "data", "state_truth": "states"}
_ESTIMATES = {
    "estimate": "parameters",
    "outcome": "outcome",
    "local_variance": "local_variance",
    "state_estimate": "states",
}
_CHUNK_STEPS = 16
_CHUNK_VALUES = 2**16


@dataclass(frozen=True)
class _Piece:
    """The part of a variable at one horizon, and for one estimator if it has that dimension."""

    variable: str
    at: tuple[int, ...]
    values: np.ndarray

    @property
    def dimensions(self) -> tuple[str, ...]:
        return _DIMENSIONS.get(self.variable, _OF_FITS)

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "UO"


def _region(at: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int | slice, ...]:
    return (*at, *map(slice, shape))


def _layout(
    result: Check, arrays: Mapping[int, Arrays]
) -> tuple[list[_Piece], dict[str, np.ndarray]]:
    """The pieces, and the labels of each dimension."""
    horizons = ascending(result)
    estimators = list(dict.fromkeys(name for a in arrays.values() for name in a.estimates))
    truth = [parameter.truth for parameter in horizons[-1].parameters.values()]
    pieces = [
        _Piece("truth", (), np.array(truth, float)),
        _Piece("verdict", (), np.array([horizon.verdict for horizon in horizons])),
    ]
    for index, horizon in enumerate(horizons):
        pieces += _pieces(index, horizon, arrays.get(horizon.T), estimators)
    sizes = {"T": len(horizons)} | ({"estimator": len(estimators)} if estimators else {})
    for piece in pieces:
        for name, size in zip(piece.dimensions[len(piece.at) :], piece.values.shape, strict=True):
            sizes[name] = max(size, sizes.get(name, 0))
    known = {
        "T": [horizon.T for horizon in horizons],
        "step": range(1, sizes.get("step", 0) + 1),
        "estimator": estimators,
        "parameter": list(horizons[-1].parameters),
        "state": list(horizons[-1].states),
        "observed": result.model.get("observed", []),
    }
    labels = {
        name: np.array(known[name]) if len(known.get(name, ())) == size > 0 else np.arange(size)
        for name, size in sizes.items()
    }
    return pieces, labels


def _pieces(
    index: int, horizon: Horizon, arrays: Arrays | None, estimators: list[str]
) -> Iterator[_Piece]:
    bounds = [parameter.crlb_sd for parameter in horizon.parameters.values()]
    yield _Piece("crlb_sd", (index,), np.array(bounds, float))
    if arrays is None:
        return
    for variable, field in _ARRAYS.items():
        yield _Piece(variable, (index,), np.asarray(getattr(arrays, field)))
    for name, estimates in arrays.estimates.items():
        named = {variable: getattr(estimates, field) for variable, field in _ESTIMATES.items()}
        for variable, values in (named | estimates.diagnostics).items():
            if values is not None:
                yield _Piece(variable, (index, estimators.index(name)), np.asarray(values))


def _attributes(result: Check) -> dict[str, str | int]:
    return {"title": title(result), "format": result.format}


def to_dataset(result: Check, arrays: Mapping[int, Arrays]) -> xarray.Dataset:
    import xarray

    pieces, labels = _layout(result, arrays)
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for piece in pieces:
        if not piece.values.size:  # the states of a model that has none
            continue
        if piece.variable not in variables:
            shape = [len(labels[name]) for name in piece.dimensions]
            blank = np.full(shape, "", object) if piece.is_text else np.full(shape, np.nan)
            variables[piece.variable] = piece.dimensions, blank
        variables[piece.variable][1][_region(piece.at, piece.values.shape)] = piece.values
    coordinates = {name: values for name, values in labels.items() if values.size}
    return xarray.Dataset(variables, coordinates, _attributes(result))


def write_netcdf(result: Check, arrays: Mapping[int, Arrays], path: Path, mark: str) -> None:
    """The same data set as `to_dataset`. Chunks of pure padding take no space."""
    import h5netcdf
    import h5py

    pieces, labels = _layout(result, arrays)
    text = h5py.string_dtype()
    content = io.BytesIO()  # HDF5 can crash the process when a write to disk fails
    with h5netcdf.File(content, "w") as file:
        for name, values in labels.items():
            if values.size:
                file.dimensions[name] = values.size
                data = values.astype(text) if values.dtype.kind == "U" else values
                file.create_variable(name, (name,), data.dtype, data)
        for piece in pieces:
            if not piece.values.size:
                continue
            if piece.variable not in file.variables:
                file.create_variable(
                    piece.variable,
                    piece.dimensions,
                    text if piece.is_text else float,
                    fillvalue=None if piece.is_text else np.nan,
                    chunks=_chunks(piece.dimensions, labels),
                )
            values = piece.values.astype(text) if piece.is_text else piece.values
            file[piece.variable][_region(piece.at, values.shape)] = values
        index = json.dumps([[piece.variable, piece.at, piece.values.shape] for piece in pieces])
        file.attrs.update(_attributes(result) | {"fingerprint": mark, "pieces": index})
    path.write_bytes(content.getbuffer())


def _chunks(dimensions: tuple[str, ...], labels: dict[str, np.ndarray]) -> tuple[int, ...]:
    most = {"T": 1, "estimator": 1, "step": _CHUNK_STEPS, "dataset": 1}
    sizes = {name: len(labels[name][: most.get(name)]) for name in dimensions}
    if "dataset" in sizes:
        count = len(labels["dataset"])
        chunks = math.ceil(count * math.prod(sizes.values()) / _CHUNK_VALUES)
        sizes["dataset"] = math.ceil(count / chunks)
    return tuple(sizes.values())


def read_netcdf(path: Path, mark: str) -> dict[int, Arrays]:
    import xarray

    place = Place(str(path))
    try:
        with xarray.open_dataset(path, engine="h5netcdf", cache=False) as dataset:
            belongs = dataset.attrs["fingerprint"] == mark
            arrays = _unpadded(dataset) if belongs else None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise ReportError("is missing or damaged.", RUN_AGAIN, place) from error
    if arrays is None:
        cause = "does not match the report.json beside it: one was edited or is from another run."
        raise ReportError(cause, RUN_AGAIN, place)
    return arrays


def _unpadded(dataset: xarray.Dataset) -> dict[int, Arrays]:
    found: dict[tuple[int, ...], dict[str, Any]] = {}
    for variable, at, shape in json.loads(dataset.attrs["pieces"]):
        if variable in _ARRAYS or len(at) == 2:
            stored = dataset[variable][_region(at, shape)] if all(shape) else np.empty(shape)
            values = np.asarray(stored, str if variable == "outcome" else float)
            found.setdefault(tuple(at), {})[variable] = values
    arrays = {}
    for at, values_of in found.items():
        T = int(dataset["T"][at[0]])
        if len(at) == 1:
            arrays[T] = Arrays(**{field: values_of[name] for name, field in _ARRAYS.items()})
        else:
            fields = {field: values_of.pop(name, None) for name, field in _ESTIMATES.items()}
            estimator = dataset["estimator"][at[1]].item()
            arrays[T].estimates[estimator] = Estimates(**fields, diagnostics=values_of)
    return arrays
