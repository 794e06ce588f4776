"""A result as strict, versioned JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from estimable.errors import Place, ReportError
from estimable.results.record import FORMAT, Record

type Json = dict[str, Any]  # as `json.loads` gives an object
RUN_AGAIN = "Run the command again with --out to write a new report."


def to_json(result: Record) -> Json:
    # By way of text, which turns an infinite bound inside the model into null.
    return json.loads(result.model_dump_json())


def write_json(content: Json, path: Path) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json[R: Record](kind: type[R], path: Path) -> tuple[R, Json]:
    """The record, and the JSON that it came from."""
    place = Place(str(path))
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        fix = "Give the directory that a report was saved in."
        raise ReportError(f"cannot be read: {error.strerror}.", fix, place) from error
    except (ValueError, RecursionError) as error:
        raise ReportError(f"is not valid JSON: {error}.", RUN_AGAIN, place) from error
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise ReportError("has no format version, so it is not a report.", RUN_AGAIN, place)
    if version > FORMAT:
        cause = f"has format {version}, and this version of estimable reads up to {FORMAT}."
        raise ReportError(cause, "Upgrade estimable.", place)
    try:
        return kind.model_validate(content), content
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}."
        raise ReportError(cause, RUN_AGAIN, place) from error
    except TypeError as error:  # a figure that is not a number
        raise ReportError(f"is damaged: {error}.", RUN_AGAIN, place) from error


def fingerprint(content: Json) -> str:
    """Ties other files to this JSON, however it is indented."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
