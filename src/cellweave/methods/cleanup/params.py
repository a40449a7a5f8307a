"""The options of ``cleanup``; conf/base/parameters_cleanup.yml explains each."""

from typing import Any, Literal

from pydantic import Field

from cellweave.core.options import Options, preset_name


class CleanupParams(Options):
    source: str = Field(default="hvae", pattern=r"^\w+$")
    labels: bool | str = Field(default=False, union_mode="left_to_right")
    n_neighbors: int | None = Field(default=None, ge=2, le=500)
    resolution: float | None = Field(default=None, gt=0, le=100)
    flavor: Literal["igraph", "leidenalg"] = "igraph"
    n_iterations: int | None = Field(default=2, ge=1, le=1000)
    radius: float | None = Field(default=None, gt=0)
    cluster_min: float = Field(default=0.2, ge=0, le=1)
    quantil: float = Field(default=0.2, ge=0, le=1)
    quantil_max: float = Field(default=0.3, ge=0, le=1)
    damaged: bool = True
    doublets: bool = True
    doublet_threshold: float = Field(default=0.8, gt=0, le=1)
    subcluster: str | None = None
    no_plots: bool = False


_PUBLISHED = {
    "n_neighbors": 50,
    "resolution": 0.5,
    "flavor": "leidenalg",
    "n_iterations": None,
    "radius": 0.1,
    "cluster_min": 0.2,
    "quantil": 0.2,
    "quantil_max": 0.3,
    "damaged": False,
    "doublets": False,
}


def preset_values(preset: object) -> dict[str, Any]:
    """All presets clean up alike."""
    return dict(_PUBLISHED) if preset_name(preset) else {}
