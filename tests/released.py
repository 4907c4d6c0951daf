"""Describes the public interface as data. stored/51d748b.json is this description of that release."""

import dataclasses
import inspect

import lab

_SPECIAL = ("__init__", "__len__")


def parameters(function):
    """Gives each parameter's name, kind and default. Those that start with an underscore are private."""
    listed = inspect.signature(function).parameters.values()
    return [[one.name, one.kind.name, repr(one.default)] for one in listed if not one.name.startswith("_")]


def members(kind):
    """Gives the parameters of each method, and None for each property or field."""
    names = [name for name in dir(kind) if not name.startswith("_") or name in _SPECIAL]
    found = {name: getattr(kind, name) for name in names}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {field.name: None for field in fields} | {
        name: None if isinstance(member, property) else parameters(member)
        for name, member in found.items()
        if isinstance(member, property) or inspect.isfunction(member) or inspect.ismethod(member)
    }


def signatures():
    """Maps each public function, and each member of a public class, to its parameters."""
    found = {}
    for name in lab.__all__:
        value = getattr(lab, name)
        found[name] = parameters(value) if inspect.isfunction(value) else None
        if inspect.isclass(value):
            found |= {f"{name}.{member}": listed for member, listed in members(value).items()}
    return found


def bases():
    """Maps each error to the classes that catch it."""
    errors = {name: getattr(lab, name) for name in lab.__all__ if name.endswith(("Error", "Warning"))}
    return {name: [base.__name__ for base in error.__mro__] for name, error in errors.items()}


def frames(stored):
    """Makes every public frame that needs no device."""
    cliffs, log = lab.recorded("cliffs"), lab.read(stored / "format-2.jsonl")
    model = lab.model("phi-3-mini", n=129, results=lab.recorded("phi-3"))
    return {
        "results": cliffs.to_frame(),
        "cliffs": cliffs.cliffs(),
        "comparison": lab.compare(cliffs).to_frame(),
        "explanation": lab.explain(cliffs, label="before", n=129).to_frame(),
        "log": log.to_frame(),
        "log's cliffs": log.cliffs(),
        "logs' comparison": lab.compare(log, log).to_frame(),
        "model": model.to_frame(),
        "model by tensor": model.by_tensor(),
    }
