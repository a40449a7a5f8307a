"""Everything that can be set for a run."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cellweave.methods.hvae.params import HVAEParams, Preset
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.options import DEFAULT_SEED, Options

Text = Annotated[str, Field(min_length=1)]


def _lower_none(value: Any) -> Any:
    return "none" if value == "None" else value


ColumnName = Annotated[Text, BeforeValidator(_lower_none)]


class RunParams(Options):
    input: Text | None = None
    output: Text | None = None
    overwrite: bool = False
    batch_key: ColumnName | None = None
    label_key: ColumnName | None = None
    counts_layer: Text | None = None
    markers: Text | None = None
    preset: Preset = None
    seed: int = Field(default=DEFAULT_SEED, ge=0, lt=2**32)
    device: Text = "auto"
    preprocess: PreprocessParams = PreprocessParams()
    hvae: HVAEParams = HVAEParams()
