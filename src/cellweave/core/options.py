"""The base of every group of parameters."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from cellweave.core.errors import InputError

DEFAULT_SEED = 42
_PRESETS = {"1": "contrastive", "2": "classifier"} | {
    name: name for name in ("contrastive", "classifier", "published")
}


def _as_list(names: Any) -> Any:
    if isinstance(names, str):
        return [name.strip(" '\"") for name in names.strip("[]").split(",")]
    return names if names is None or isinstance(names, list) else [names]


# A list, or text such as a,b or [a, b].
Names = Annotated[list[str] | None, BeforeValidator(_as_list)]


def preset_name(preset: object) -> str | None:
    if preset is None:
        return None
    if str(preset).lower() not in _PRESETS:
        raise InputError(
            f"There is no preset {preset!r}. Choose contrastive (or 1), classifier (or 2) or "
            "published."
        )
    return _PRESETS[str(preset).lower()]


class Options(BaseModel):
    """Typed, bounded and immutable; unknown names are refused."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate ``values``, and say in one message what is wrong with them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(" ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def names(cls) -> list[str]:
        """Every parameter's name, dotted where it lies in a group."""
        names = []
        for name, field in cls.model_fields.items():
            group = field.default
            names += (
                [f"{name}.{n}" for n in group.names()] if isinstance(group, Options) else [name]
            )
        return names

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            return f"Parameter {name}={problem['input']!r} is not valid: {reason}."
        return cls.unknown(name)

    @classmethod
    def unknown(cls, name: str, others: Sequence[str] = ()) -> str:
        known = [*cls.names(), *others]
        same_option = [n for n in known if n.split(".")[-1] == name.split(".")[-1]]
        close = same_option or get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "The files in conf/base list them all."
        return f"Unknown parameter {name!r}. {hint}"
