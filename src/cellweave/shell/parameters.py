"""Everything that can be set for a run."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from omegaconf import OmegaConf
from pydantic import BeforeValidator, ConfigDict, Field

from cellweave.core.errors import InputError
from cellweave.core.options import DEFAULT_SEED, Options, preset_name
from cellweave.methods.cleanup.params import CleanupParams
from cellweave.methods.compare.params import CompareParams
from cellweave.methods.hvae.params import HVAEParams, MappingParams
from cellweave.methods.preprocess.params import PreprocessParams
from cellweave.methods.splicing.params import SpliceParams, SpliceQueryParams
from cellweave.methods.supervised.params import PredictionParams, SupervisedParams
from cellweave.methods.velocity.params import QueryParams, VelocityParams

Text = Annotated[str, Field(min_length=1)]


def _lower_none(value: Any) -> Any:
    return "none" if value == "None" else value


ColumnName = Annotated[Text, BeforeValidator(_lower_none)]


class RunParams(Options):
    """cellweave's own parameters, and beside them those of a user's pipelines."""

    model_config = ConfigDict(extra="allow")

    input: Text | None = None
    output: Text | None = None
    overwrite: bool = False
    reference: Text | None = None
    batch_key: ColumnName | None = None
    label_key: ColumnName | None = None
    sample_key: ColumnName | None = None
    condition_key: ColumnName | None = None
    counts_layer: Text | None = None
    markers: Text | None = None
    cell_table: Text | None = None
    type_markers: Text | None = None
    cluster_names: Text | None = None
    gene_sets: Text | None = None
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
    compare: CompareParams = CompareParams()
    hvae_predict: MappingParams = MappingParams()
    supervised_predict: PredictionParams = PredictionParams()
    velocity_predict: QueryParams = QueryParams()
    splice_vae_predict: SpliceQueryParams = SpliceQueryParams()

    @classmethod
    def parse(cls, values: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> Self:
        """Other names must be among the ``own`` defaults, and text takes its default's type."""
        ours = {name: value for name, value in values.items() if name in cls.model_fields}
        others = {name: value for name, value in values.items() if name not in ours}
        return super().parse(ours | cls._like(others, own or {}))

    @classmethod
    def _like(cls, values: Mapping[str, Any], defaults: Mapping[str, Any], group: str = "") -> dict:
        checked = dict(values)
        for name, value in values.items():
            if name not in defaults:
                raise InputError(cls.unknown(f"{group}{name}", [f"{group}{n}" for n in defaults]))
            if isinstance(value, dict) and isinstance(defaults[name], dict) and defaults[name]:
                checked[name] = cls._like(value, defaults[name], f"{group}{name}.")
            elif isinstance(value, str) and not isinstance(defaults[name], str):
                checked[name] = OmegaConf.from_dotlist([f"value={value}"]).value
        return checked
