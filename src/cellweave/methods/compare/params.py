"""The options of ``compare``; conf/base/parameters_compare.yml explains each."""

from pydantic import Field

from cellweave.core.options import Names, Options


class CompareParams(Options):
    control: str | None = None
    covariates: Names = None
    numeric: Names = None
    min_cells: int = Field(default=3, ge=1)
    fdr: float = Field(default=0.05, gt=0, lt=1)
    junctions: bool = False
