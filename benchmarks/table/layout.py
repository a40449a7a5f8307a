"""The stored results as one Markdown table."""

from benchmarks.kept import Result, stored
from benchmarks.table.commands import PIPELINES
from benchmarks.table.inputs import SIZES
from benchmarks.table.stopwatch import OURS, PEERS

_COMMANDS = {
    "registry": "`kedro registry list`",
    "first_run": "`preprocess`, creating the MLflow store",
    **{name: f"`{name}`" for name in PIPELINES},
}
_READ = dict.fromkeys(["import scvi", "Reading h5ad", "Gene selection"], 1.0)
_SUMMARY = dict.fromkeys(
    ["VELOVI.get_velocity", "VELOVI.get_latent_time", "VELOVI.get_directional_uncertainty"], 1.0
)
_VELOCITY = _SUMMARY | {"VELOVI.get_permutation_scores": 1, "VELOVI.get_latent_representation": 1}
_LABELS = {"scVI before scANVI": 1.0, "scANVI": 1}
# The rows whose peer is a sum of the peers' steps. There are half as many new cells.
_PEER_STEPS: dict[str, dict[str, float]] = {
    "preprocess": {"import scanpy": 1, "Reading h5ad": 1, "Gene selection": 1},
    "hvae": _READ | {"HVAE.train": 1, "HVAE.get_latent_representation": 1},
    "cleanup": {"import scanpy": 1, "Neighbours, Leiden, t-SNE, vote": 1},
    "hvae_predict": {"import scvi": 1, "HVAE.load": 1, "HVAE.map_query": 1},
    "supervised": _READ | _LABELS | {"SimCLR.predict": 1},
    "supervised_predict": {"import scvi": 1, "SimCLR.load": 1, "SimCLR.annotate": 1},
    "velocity": {"import scvi": 1, "VELOVI.preprocess": 1, "VELOVI.train": 1} | _VELOCITY,
    "velocity_predict": {"import scvi": 1, "scVelo on new cells": 1}
    | dict.fromkeys(_VELOCITY, 0.5),
    "SimCLR.train": _LABELS,
    "VELOVI.summarise": _SUMMARY,
}


def markdown() -> str:
    ours, peers = stored(OURS), stored(PEERS)
    rows = {key.rpartition(", ")[0] for key in ours}
    calls = sorted(rows - _COMMANDS.keys(), key=lambda row: ("." in row, row))
    header = ["Row", *(t for size in SIZES for t in (size.title(), "Peer", "Ratio")), "Growth"]
    lines = [[*header, "GB", "Peer's GB"], ["---"] * (len(header) + 2)]
    for row in [*(name for name in _COMMANDS if name in rows), *calls]:
        own = [ours.get(f"{row}, {size}") for size in SIZES]
        peer = [_peer(peers, row, size) for size in SIZES]
        cells = [_COMMANDS.get(row, f"`{row}`" if "." in row else row)]
        for mine, theirs in zip(own, peer, strict=True):
            cells += [_seconds(mine), _seconds(theirs), _ratio(theirs, mine)]
        lines.append([*cells, _ratio(own[1], own[0]), _memory(own), _memory(peer)])
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    processor, clock = (sum(r[time] for r in ours.values()) for time in ("seconds", "clock"))
    total = f"cellweave's rows took {processor:,.0f} s of processor time, and {clock:,.0f} s"
    return f"{table}\n\n{total} by the clock."


def _peer(peers: dict[str, Result], row: str, size: str) -> Result | None:
    if row not in _PEER_STEPS:
        return peers.get(f"{row}, {size}")
    steps = {f"{step}, {size}": share for step, share in _PEER_STEPS[row].items()}
    if not steps.keys() <= peers.keys():
        return None
    seconds = sum(share * peers[step]["seconds"] for step, share in steps.items())
    memory = max(peers[step].get("GB", 0) for step in steps)
    return {"seconds": seconds, "GB": memory, "scaled": any("scaled" in peers[s] for s in steps)}


def _seconds(result: Result | None) -> str:
    if result is None:
        return ""
    return "≈" * bool(result.get("scaled")) + _number(result["seconds"])


def _ratio(above: Result | None, below: Result | None) -> str:
    # Below a millisecond, the stored times have too few digits.
    if above is None or below is None or min(above["seconds"], below["seconds"]) < 0.001:
        return ""
    return f"{_number(above['seconds'] / below['seconds'])}x"


def _memory(results: list[Result | None]) -> str:
    if not any(sizes := [result and result.get("GB") for result in results]):
        return ""
    return " / ".join(f"{size:.1f}" if size else "-" for size in sizes)


def _number(value: float) -> str:
    if value < 0.001:
        return "<0.001"
    return (
        f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}" if value >= 0.01 else f"{value:.3f}"
    )
