"""The options of ``preprocess``; conf/base/parameters_preprocess.yml explains each."""

from pydantic import Field

from cellweave.core.options import Options


class PreprocessParams(Options):
    check_counts: bool = True
    min_counts: float | None = Field(default=None, ge=0)
    min_genes: int = Field(default=1, ge=1)
    max_mito_fraction: float = Field(default=1.0, ge=0, le=1)
    min_cells: int = Field(default=1, ge=1)
    n_top_genes: int | None = Field(default=2000, ge=2)
    ignore_marker_case: bool = False
    query_fraction: float = Field(default=0.0, ge=0, lt=1)
