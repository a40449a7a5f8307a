"""Write the API reference from the docstrings: python docs/api.py > docs/api.md"""

import inspect
from collections.abc import Iterator
from typing import Any

import cellweave
from cellweave.models.base import Model
from cellweave.models.variational import VariationalModel

BASES = (Model, VariationalModel)


def arguments(function: Any) -> str:
    given = inspect.signature(function).parameters.values()
    shown = [p.replace(annotation=p.empty) for p in given if p.name not in ("self", "cls")]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def entry(name: str, thing: Any) -> str:
    if isinstance(thing, classmethod | staticmethod):
        thing = thing.__func__
    if inspect.isroutine(thing):
        name += arguments(thing)
    return f"- `{name}` {' '.join((inspect.getdoc(thing) or '').split())}".rstrip()


def section(kind: type) -> Iterator[str]:
    yield f"\n## {kind.__name__}\n"
    if kind.__doc__:
        yield f"{inspect.getdoc(kind)}\n"
    if bases := [base.__name__ for base in BASES if base in kind.__mro__[1:]]:
        yield f"It also has the calls of {' and '.join(bases)}.\n"
    for name, member in sorted(vars(kind).items()):
        if name == "__init__" and kind not in BASES:
            yield f"- `{kind.__name__}{arguments(member)}`"
        elif not name.startswith("_") and hasattr(member, "__get__"):
            yield entry(name, member)


def lines() -> Iterator[str]:
    yield "# API\n\nImport these from `cellweave`. `make api` writes this from the docstrings.\n"
    public = {name: getattr(cellweave, name) for name in cellweave.__all__}
    models = [kind for kind in public.values() if inspect.isclass(kind) and issubclass(kind, Model)]
    yield from (entry(name, thing) for name, thing in public.items() if thing not in models)
    for kind in (*BASES, *models):
        yield from section(kind)


if __name__ == "__main__":
    print(*lines(), sep="\n")
