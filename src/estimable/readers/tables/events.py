"""The event tables of pharmacometrics, with the meaning that their columns have in NONMEM."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from estimable.arrays import Flags, Floats, Indices
from estimable.errors import DataError
from estimable.limits import MAX_DOSES
from estimable.model.experiment import Change, Dose, Experiment, Measurement
from estimable.model.system import Dosing, System
from estimable.readers.model import Model
from estimable.readers.tables.cells import is_missing
from estimable.readers.tables.observations import Observations, observations
from estimable.readers.tables.table import Table, folded
from estimable.readers.tables.timed import on_timeline
from estimable.results.fit import TimeColumn

KEYS = ("ID", "TIME", "DV", "AMT")
_OPTIONAL = ("EVID", "MDV", "RATE", "II", "ADDL", "CMT", "DVID", "SS", "CENS", "BLQ")
_OBSERVATION, _DOSE, _OTHER = 0, 1, 2  # values of EVID
_OWN_DURATION = -2  # the RATE of a dose whose duration the model gives


def read_events(model: Model, table: Table, series: str | None) -> Observations:
    """Each subject becomes an experiment of one series."""
    system = model.system
    comment = "C" if folded(table.header[0]) == "c" else "#"
    is_event = np.array([not row[0].startswith(("#", comment)) for row in table.rows])
    table.refuse(np.full(1, not is_event.any()), 0, "so it is a comment, like all rows")
    table = table.only(is_event)
    table.require_no_summary([])
    covariates = [name for name in (*system.constants, *system.inputs) if name != "dt"]
    label = series or "ID"
    events = _Events(system, table, table.find([label, *KEYS, *_OPTIONAL, *covariates], [label]))
    given = {
        name: table.numbers(events.columns[name]) for name in covariates if name in events.columns
    }
    experiments, sources = [], []
    for name, rows in table.groups(events.columns[label]).items():
        rows = rows[np.argsort(events.time[rows], kind="stable")]
        if events.is_measured[rows].any():
            experiments.append(events.experiment(name, rows, given))
            sources.append(rows[events.is_measured[rows]])
    if not experiments:
        fix = "An observation has a DV, and EVID, MDV and AMT of 0."
        raise DataError("The event table holds no observation.", fix, table.top)
    time = TimeColumn(column=table.header[events.columns["TIME"]], counted="from 0")
    layout = on_timeline(model, table, experiments, sources)
    layout = replace(layout, time=time, times=events.time.tolist())
    columns = dict.fromkeys(system.observed, events.columns["DV"])
    labels = [each.name or "" for each in experiments]
    return observations(table, layout, columns, labels, list(events.notes()))


class _Events:
    """The columns, each checked. What cannot be honoured is refused."""

    def __init__(self, system: System, table: Table, columns: Mapping[str, int]) -> None:
        self._system, self._table, self.columns = system, table, columns
        self.time = table.numbers(columns["TIME"])
        self._refuse(~(self.time >= 0), "TIME", "but each row needs a time from 0 on")
        self._amount, self._rate, self._interval, self._further = map(
            self._numbers, ("AMT", "RATE", "II", "ADDL")
        )
        self._has_value = np.array([not is_missing(c) for c in table.cells(columns["DV"])], bool)
        kind, skipped = self._kinds(), self._numbers("MDV")
        self._refuse(~np.isin(skipped, (0, 1)), "MDV", "but it must be 0 or 1")
        self._is_dose = kind == _DOSE
        self.is_measured = (kind == _OBSERVATION) & (skipped == 0) & self._has_value
        self._states = [rate.name for rate in system.rates]
        self._into = self._places("CMT", self._is_dose, self._states, "state with a d(x)/dt line")
        self._require_plain_doses()
        self._variable = self._variables()

    def experiment(self, name: str, rows: Indices, covariates: Mapping[str, Floats]) -> Experiment:
        """Rows are in order, and a row's place among them is its rank."""
        known = {key: self._filled(key, values, rows) for key, values in covariates.items()}
        at = [{key: float(values[k]) for key, values in known.items()} for k in range(len(rows))]
        inputs, constants = (
            [{key: value for key, value in row.items() if key in names} for row in at]
            for names in (self._system.inputs, self._system.constants)
        )
        return Experiment(
            name=name,
            measurements=tuple(
                Measurement(
                    self._system.observed[self._variable[row]], self.time[row], k, inputs[k]
                )
                for k, row in enumerate(rows)
                if self.is_measured[row]
            ),
            doses=tuple(dose for k, row in enumerate(rows) for dose in self._doses(row, k)),
            constants=constants[0],
            # A row's covariates hold over the time that leads up to it.
            changes=tuple(
                Change(self.time[rows[k]], later, k + 0.5)
                for k, (earlier, later) in enumerate(pairwise(constants))
                if later != earlier
            ),
            place=self._table.place(rows[0]),
        )

    def notes(self) -> Iterator[str]:
        cells = self._table.cells(self.columns["DV"])
        is_lost = self._is_dose & self._has_value & (self._numbers("MDV") == 0)
        if rows := [row for row in np.flatnonzero(is_lost).tolist() if cells[row].strip("0.,")]:
            yield (
                f"A dose's row is no observation, so the DV in {self._table.named(rows[0])}"
                f"{' and others' * (len(rows) > 1)} was left out. Give a sample a row of its own."
            )

    def _doses(self, row: int, rank: int) -> Iterator[Dose]:
        if not self._is_dose[row]:
            return
        into, place = self._states[self._into[row]], self._table.place(row)
        amount, time, every = self._amount[row], self.time[row], self._interval[row]
        duration = amount / self._rate[row] if self._rate[row] > 0 else 0.0
        yield Dose(into, amount, time, duration, rank=rank, place=place)
        if further := self._further[row]:  # these come after any row of the same time
            yield Dose(into, amount, time + every, duration, every, further, math.inf, place)

    def _kinds(self) -> Floats:
        implied = np.where(self._amount != 0, _DOSE, _OBSERVATION) * 1.0
        if "EVID" not in self.columns:
            return implied
        kind = self._table.numbers(self.columns["EVID"])
        kind = np.where(np.isnan(kind), implied, kind)
        fix = "Give each occasion an ID of its own, with its times counted from the reset."
        self._refuse(np.isin(kind, (3, 4)), "EVID", "but resets are not supported", fix)
        fix = "Use 0 for an observation, 1 for a dose, and 2 for any other event."
        is_known = np.isin(kind, (_OBSERVATION, _DOSE, _OTHER))
        self._refuse(~is_known, "EVID", "which is no kind of event", fix)
        fix = "Give a dose a row of its own, with EVID = 1."
        self._refuse((kind != _DOSE) & (implied == _DOSE), "AMT", "but the row is no dose", fix)
        return kind

    def _require_plain_doses(self) -> None:
        is_dose, further = self._is_dose, self._further
        fix = "List the earlier doses, with ADDL and II."
        self._refuse(self._numbers("SS") != 0, "SS", "but steady states are not supported", fix)
        self._refuse(self._amount < 0, "AMT", "which is negative")
        is_count = (further >= 0) & (further == np.floor(further)) & (further <= MAX_DOSES)
        self._refuse(~is_count, "ADDL", f"but it must be a whole number from 0 to {MAX_DOSES:,}")
        lacks = is_dose & (further > 0) & (self._interval <= 0)
        self._refuse(lacks, "ADDL", "but II gives no time between the doses")
        dosing = [self._system.dosing.get(name, Dosing()) for name in self._states]
        is_modelled = np.array([*(bool(each.duration) for each in dosing), False])[self._into]
        unknown = is_dose & (self._rate < 0) & ~((self._rate == _OWN_DURATION) & is_modelled)
        fix = 'Give the rate, or write -2 and give the model [dosing] A = { duration = "D" }.'
        self._refuse(unknown, "RATE", "but the model has no such rate or duration", fix)
        fix = "Give the amount of the whole infusion."
        self._refuse((self._rate > 0) & is_dose & (self._amount == 0), "RATE", "but AMT is 0", fix)

    def _variables(self) -> Indices:
        """Which observed variable each row measures."""
        observed, cells = self._system.observed, self._table.cells(self.columns["DV"])
        is_exact = self.is_measured & np.array([not re.match(r"(?i)[<>b]", c) for c in cells])
        for flag in ("CENS", "BLQ"):
            fix = "Write a censored DV as <0.1, >50 or BLQ."
            self._refuse(is_exact & (self._numbers(flag) != 0), flag, "which is not read", fix)
        if "DVID" in self.columns:
            places = self._places("DVID", self.is_measured, observed, "observed variable")
            blank = np.array(list(map(is_missing, self._table.cells(self.columns["DVID"]))))
            self._refuse(self.is_measured & blank & (len(observed) > 1), "DVID", "but it is needed")
            return places
        rows = np.flatnonzero(self.is_measured)
        sampled = {self._table.rows[r][self.columns["CMT"]] for r in rows if "CMT" in self.columns}
        if len(observed) > 1 or len({c for c in sampled if not is_missing(c)} - {"0"}) > 1:
            raise DataError(
                "The table has no column 'DVID' to say which variable each DV measures, and the "
                "model or the column 'CMT' has several.",
                f"Add it, with the name or the place of one of: {', '.join(observed)}.",
                self._table.top,
            )
        return np.zeros(len(self._table), int)

    def _places(self, key: str, used: Flags, names: Sequence[str], kind: str) -> Indices:
        """Each cell is a name, or a place from 1. By default the first."""
        cells = self._table.cells(self.columns[key]) if key in self.columns else [""] * len(used)
        known = {folded(name): i for i, name in enumerate(names)}
        known |= {name: i for i, name in enumerate(names)}
        known |= {str(i + 1): i for i in range(len(names))} | {"0": 0} if names else {}
        cells = ["1" if is_missing(cell) else re.sub(r"[.,]0*$", "", cell) for cell in cells]
        places = np.array([known.get(cell, known.get(folded(cell), -1)) for cell in cells], int)
        fix = f"Write the name or the place of one of: {', '.join(names)}." if names else None
        column = key if key in self.columns else "AMT"
        self._refuse(used & (places < 0), column, f"but the model has no such {kind}", fix)
        return places

    def _filled(self, name: str, values: Floats, rows: Indices) -> Floats:
        """A covariate's empty cells take the subject's last value, or else its first."""
        is_given = ~np.isnan(values[rows])
        if not is_given.any():
            raise self._table.error(rows[0], self.columns[name], "has no value for this subject")
        return values[rows[is_given]][np.maximum(np.cumsum(is_given) - 1, 0)]

    def _numbers(self, key: str) -> Floats:
        """0 where the cell is empty or the column is absent."""
        if key not in self.columns:
            return np.zeros(len(self._table))
        return np.nan_to_num(self._table.numbers(self.columns[key]))

    def _refuse(self, faults: Flags, key: str, problem: str, fix: str | None = None) -> None:
        if faults.any():
            self._table.refuse(faults, self.columns[key], problem, fix)
