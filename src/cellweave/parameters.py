"""Everything that can be set for a run."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.hvae.params import HVAEParams, MappingParams
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.splicing.params import SpliceParams, SpliceQueryParams
from cellweave.methods.supervised.params import PredictionParams, SupervisedParams
from cellweave.methods.velocity.params import QueryParams, VelocityParams
from cellweave.options import DEFAULT_SEED, Options, preset_name

Text = Annotated[str, Field(min_length=1)]


def _lower_none(value: Any) -> Any:
    return "none" if value == "None" else value


ColumnName = Annotated[Text, BeforeValidator(_lower_none)]


class RunParams(Options):
    input: Text | None = None
    output: Text | None = None
    overwrite: bool = False
    reference: Text | None = None
    batch_key: ColumnName | None = None
    label_key: ColumnName | None = None
    sample_key: ColumnName | None = None
    counts_layer: Text | None = None
    markers: Text | None = None
    cell_table: Text | None = None
    preset: Annotated[str | None, BeforeValidator(preset_name)] = None
    seed: int = Field(default=DEFAULT_SEED, ge=0, lt=2**32)
    device: Text = "auto"
    devices: int = Field(default=1, ge=1, le=64)
    preprocess: PreprocessParams = PreprocessParams()
    hvae: HVAEParams = HVAEParams()
    cleanup: CleanupParams = CleanupParams()
    supervised: SupervisedParams = SupervisedParams()
    velocity: VelocityParams = VelocityParams()
    splice_vae: SpliceParams = SpliceParams()
    hvae_predict: MappingParams = MappingParams()
    supervised_predict: PredictionParams = PredictionParams()
    velocity_predict: QueryParams = QueryParams()
    splice_vae_predict: SpliceQueryParams = SpliceQueryParams()
