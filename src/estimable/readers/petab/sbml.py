"""What an SBML model says, in terms of its own identifiers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import libsbml

from estimable.errors import ModelError, Place
from estimable.model.source import located
from estimable.model.system import TIME, Event
from estimable.readers.petab.formulas import MathML, named, rate_of
from estimable.readers.petab.tables import read_text
from estimable.symbolic.derivative import derivative
from estimable.symbolic.expression import ONE, ZERO, Expr, number, substitute, total

_HARMLESS = {"layout", "render", "groups", "l3v2extendedmath"}  # packages that move nothing


@dataclass
class Network:
    """A species stands for its concentration, or for its amount if it has only substance units."""

    title: str | None
    initial: dict[str, Expr | None] = field(default_factory=dict)  # None where no value is given
    rules: dict[str, Expr] = field(default_factory=dict)  # hold at all times; reactions' rates too
    rates: dict[str, Expr] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)


def read_network(path: Path) -> Network:
    document = libsbml.readSBMLFromString(read_text(path).lstrip())
    try:
        with located(Place(str(path))):
            _require_supported(document, path)
            return _Reader(document.getModel(), path).network
    except RecursionError:
        raise ModelError("A formula is nested too deeply.", place=Place(str(path))) from None


def _require_supported(document: libsbml.SBMLDocument, path: Path) -> None:
    for fault in map(document.getError, range(document.getNumErrors())):
        if fault.isFatal() or (fault.isError() and (fault.isXML() or document.getModel() is None)):
            cause = f"This is not valid SBML: {fault.getShortMessage()}."
            raise ModelError(cause, place=Place(str(path), fault.getLine()))
    if (model := document.getModel()) is None:
        raise ModelError("The SBML file holds no model.")
    packages = [document.getPlugin(i).getPackageName() for i in range(document.getNumPlugins())]
    required = [name for name in packages if document.getPackageRequired(name) or name == "fbc"]
    required += map(document.getUnknownPackagePrefix, range(document.getNumUnknownPackages()))
    for name in set(required) - _HARMLESS:
        raise ModelError(f"The SBML package '{name}' is not supported.", "Export a plain model.")
    for element, kind in _unsupported(model):
        raise ModelError(f"{kind} are not supported.", place=Place(str(path), element.getLine()))


def _unsupported(model: libsbml.Model) -> Iterator[tuple[libsbml.SBase, str]]:
    yield from ((rule, "Algebraic rules") for rule in model.getListOfRules() if rule.isAlgebraic())
    yield from ((each, "Fast reactions") for each in model.getListOfReactions() if each.getFast())
    yield from ((each, "SBML constraints") for each in model.getListOfConstraints())
    for event in model.getListOfEvents():
        if event.isSetDelay() and libsbml.formulaToL3String(event.getDelay().getMath()) != "0":
            yield event, "Events with a delay"
        if event.isSetPriority() and model.getNumEvents() > 1:
            yield event, "Events with a priority"


class _Reader:
    def __init__(self, model: libsbml.Model, path: Path) -> None:
        self._model, self._path = model, path
        self._mathml = MathML({each.getId(): each for each in model.getListOfFunctionDefinitions()})
        self.network = Network(model.getName() or model.getId() or None)
        self._volumes: dict[str, Expr] = {}  # of each species that is a concentration
        self._read_values()
        changes = self._read_reactions()
        self._read_rules()
        self._read_rates(changes)
        self.network.events = [self._event(each) for each in model.getListOfEvents()]
        self._dilute()

    def _read_values(self) -> None:
        for each in self._model.getListOfCompartments():
            self._declare(each, number(each.getSize()) if each.isSetSize() else None)
        for each in self._model.getListOfParameters():
            self._declare(each, number(each.getValue()) if each.isSetValue() else None)
        for each in self._model.getListOfSpecies():
            home, volume = self._model.getCompartment(each.getCompartment()), ONE
            if home is None or home.getSpatialDimensionsAsDouble() != 0:
                volume = named(each.getCompartment())
            is_amount = each.getHasOnlySubstanceUnits() or volume is ONE
            if not is_amount:
                self._volumes[each.getId()] = volume
            if each.isSetInitialConcentration():
                self._declare(each, each.getInitialConcentration() * (volume if is_amount else ONE))
            elif each.isSetInitialAmount():
                self._declare(each, each.getInitialAmount() / (ONE if is_amount else volume))
            else:
                self._declare(each, None)

    def _read_reactions(self) -> dict[str, Expr]:
        """How fast the amount of each species changes."""
        changes: dict[str, Expr] = {}
        for reaction in self._model.getListOfReactions():
            name, law = reaction.getId(), reaction.getKineticLaw()
            if law is None:
                cause = f"The reaction '{name}' has no kinetic law."
                raise ModelError(cause, place=self._place(reaction))
            own = [*law.getListOfParameters(), *law.getListOfLocalParameters()]
            local = {named(each.getId()): number(each.getValue()) for each in own}
            (flux,) = substitute([self._formula(law)], local)
            self.network.rules[name], self.network.places[name] = flux, self._place(reaction)
            for each in reaction.getListOfReactants():
                used = self._stoichiometry(each) * flux
                changes[each.getSpecies()] = changes.get(each.getSpecies(), ZERO) - used
            for each in reaction.getListOfProducts():
                made = self._stoichiometry(each) * flux
                changes[each.getSpecies()] = changes.get(each.getSpecies(), ZERO) + made
        return changes

    def _stoichiometry(self, reference: libsbml.SpeciesReference) -> Expr:
        if reference.isSetStoichiometryMath():
            return self._formula(reference.getStoichiometryMath())
        given = reference.getStoichiometry() if reference.isSetStoichiometry() else 1.0
        if not reference.isSetId():
            return number(given)
        self._declare(reference, number(given))
        return named(reference.getId())

    def _read_rules(self) -> None:
        network = self.network
        for each in self._model.getListOfInitialAssignments():
            network.initial[self._target(each.getSymbol(), each)] = self._formula(each)
        for each in self._model.getListOfRules():
            table = network.rates if each.isRate() else network.rules
            table[self._target(each.getVariable(), each)] = self._formula(each)

    def _read_rates(self, changes: Mapping[str, Expr]) -> None:
        network, self._ruled = self.network, set(self.network.rates)
        for name, change in changes.items():
            if (species := self._model.getSpecies(name)) is None:
                raise ModelError(f"A reaction changes '{name}', which is not a species.")
            if species.getBoundaryCondition() or species.getConstant():
                continue
            if name in network.rates or name in network.rules:
                cause = f"Both a rule and a reaction change '{name}'."
                raise ModelError(cause, "Make it a boundary species.", network.places[name])
            factor = species.getConversionFactor() or self._model.getConversionFactor()
            change *= named(factor) if factor else ONE
            network.rates[name] = change / self._volumes.get(name, ONE)

    def _event(self, event: libsbml.Event) -> Event:
        trigger = event.getTrigger()
        test = ZERO if trigger is None else self._formula(trigger)
        assignments = event.getListOfEventAssignments()
        states = {self._target(a.getVariable(), a): self._formula(a) for a in assignments}
        # A compartment that changes its size keeps the amounts in it.
        new = {named(name): value for name, value in states.items()}
        for name, volume in self._volumes.items():
            size = self._size(volume)
            if name not in states | self.network.rules and size.symbols & new.keys():
                states[name] = named(name) * size / substitute([size], new)[0]
        for name in states:
            self.network.rates.setdefault(name, ZERO)
        was_true = trigger is None or trigger.getInitialValue()
        return Event(test, states, was_true, in_turn=not event.getUseValuesFromTriggerTime())

    def _dilute(self) -> None:
        """Concentrations fall as their compartment grows, unless a rule says how they move."""
        network = self.network
        for name, volume in self._volumes.items():
            size = self._size(volume)
            moving = [each for each in network.rates if named(each) in size.symbols]
            growth = total(derivative(size, named(each)) * rate_of(each) for each in moving)
            growth += derivative(size, TIME)
            if growth is not ZERO and name not in self._ruled and name not in network.rules:
                network.rates[name] = network.rates.get(name, ZERO) - named(name) * growth / size

    def _size(self, volume: Expr) -> Expr:
        """With the rules written out. A cycle among them is reported later."""
        rules = {named(name): rule for name, rule in self.network.rules.items()}
        for _ in rules:
            if not volume.symbols & rules.keys():
                break
            (volume,) = substitute([volume], rules)
        return volume

    def _declare(self, element: libsbml.SBase, value: Expr | None) -> None:
        self.network.initial[element.getId()] = value
        self.network.places[element.getId()] = self._place(element)

    def _target(self, name: str, element: libsbml.SBase) -> str:
        if name not in self.network.initial:
            cause = f"'{name}' is given a value, but the model does not declare it."
            raise ModelError(cause, place=self._place(element))
        return name

    def _formula(self, element: libsbml.SBase) -> Expr:
        with located(self._place(element)):
            return self._mathml(element.getMath())

    def _place(self, element: libsbml.SBase) -> Place:
        return Place(str(self._path), element.getLine())
