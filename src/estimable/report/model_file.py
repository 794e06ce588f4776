"""A model's keys as the text of a model file, laid out as people write one."""

import re

import tomlkit
from tomlkit.items import Item

from estimable.report.storage import Json


def model_file(keys: Json) -> str:
    document = tomlkit.document()
    tables = {key: value for key, value in keys.items() if isinstance(value, dict)}
    for key, value in keys.items():
        if key == "equations":
            document[key] = tomlkit.string(f"{value.strip()}\n", multiline=True)
        elif key not in tables and key != "experiment":
            document[key] = _inline(value)
    for key, table in tables.items():
        plain = (
            {name: _number(entry) for name, entry in table.items()} if key == "initial" else table
        )
        document[key] = _table(plain)
    if experiments := keys.get("experiment"):
        document["experiment"] = tomlkit.items.AoT(list(map(_table, experiments)))
    return tomlkit.dumps(document)


def _number(start: object) -> object:
    """A start is kept as text, even where it was a number."""
    is_number = isinstance(start, str) and re.fullmatch(r"-?\d+(\.\d+)?", start)
    return float(str(start)) if is_number else start


def _table(entries: Json) -> tomlkit.items.Table:
    table = tomlkit.table()
    table.update({name: _inline(entry) for name, entry in entries.items()})
    return table


def _inline(value: object) -> Item:
    match value:
        case {"value": only, **rest} if not rest:
            return _inline(only)
        case dict():
            table = tomlkit.inline_table()
            table.update({key: _inline(entry) for key, entry in value.items()})
            return table
        case list():
            array = tomlkit.array()
            array.extend(map(_inline, value))
            return array
        case float() if value.is_integer() and abs(value) < 2**53:
            return tomlkit.item(int(value))
    return tomlkit.item(value)
