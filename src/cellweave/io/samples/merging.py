"""Several samples as one AnnData: cells one below another, and features joined by id or name."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import is_too_large_to_hold, require_memory, require_shape
from cellweave.data.count_checks import cell_totals
from cellweave.data.counts import as_matrix, is_gene
from cellweave.data.gene_identity import (
    GENE_ID,
    gene_symbols,
    identifiers,
    is_numbering,
    lasting_form,
)
from cellweave.data.genes import column_mover
from cellweave.data.large.streamed import Matrix, StreamedCounts, blocks_of
from cellweave.data.record import assemble, record_of
from cellweave.io.tables.annotations import with_columns, with_storable_values
from cellweave.io.tables.cell_names import ORIGINAL_NAME, SAMPLE, barcodes_in

_IDS = "gene_ids"
_BATCH = "batch"
# Shallower barcodes have equal totals by chance.
_DEEP_ENOUGH = 50


def merge_samples(
    samples: dict[str, AnnData],
    columns: pd.DataFrame,
    features: str,
    min_shared: float,
    *,
    unlisted_is_zero: bool,
) -> AnnData:
    """``columns`` has a row for each sample. All have X, and the same layers."""
    parts = list(samples.values())
    var, places, note = _join_features({n: s.var for n, s in samples.items()}, features, min_shared)
    _require_main_features(samples, places, features, min_shared)
    if unlisted_is_zero:
        note += " A sample has zeros for those that it lacks."
    else:
        var, places, left_out = _in_every_sample(var, places)
        if len(left_out):
            note += f" Left out, since zeros would mislead: {listing(left_out)}."
    obs, moved = _stack_cells(samples, columns)
    notes = [f"Merged {len(obs):,} cells of {len(parts):,} samples: {listing(samples)}.", note]
    if moved:
        notes.append(f"The samples' own columns are kept as {listing(moved)}.")
    merged = assemble(_stack([s.X for s in parts], places, var), obs, var, {}, {"notes": notes})
    if repeated := _repeated_cells(merged):
        notes.append(
            f"Warning: the samples {listing(repeated)} hold cells with the same barcodes and "
            "totals, which now count twice. If one is a copy or a merge of others, leave it out."
        )
        record_of(merged)["notes"] = notes
    for name in layer_names(parts[0]):
        merged.layers[name] = _stack([s.layers[name] for s in parts], places, var)
    if parts[0].raw is not None:
        tables = {name: sample.raw.var for name, sample in samples.items()}
        var, places, _ = _in_every_sample(*_join_features(tables, features, min_shared)[:2])
        merged.raw = AnnData(_stack([s.raw.X for s in parts], places, var), var=var)
    return merged


def layer_names(adata: AnnData) -> list[str]:
    return [name for name in adata.layers if name is not None]


def _require_main_features(
    samples: dict[str, AnnData], places: list[np.ndarray], features: str, min_shared: float
) -> None:
    """A filter may have dropped some genes. A panel would cost the others most of theirs."""
    by_sample = dict(zip(samples, places, strict=True))
    largest = max(samples, key=lambda name: samples[name].n_vars)
    totals = np.asarray(as_matrix(samples[largest].X).sum(0), float).ravel()
    for name, own in by_sample.items():
        if totals[np.isin(by_sample[largest], own)].sum() < min_shared * totals.sum():
            raise InputError(
                f"Sample {name!r} lacks the {features} that hold most of the counts of "
                f"{largest!r}: it has {len(own):,} against {len(totals):,}. Give all the same."
            )


def _repeated_cells(merged: AnnData) -> list[str]:
    """The samples in which most cells have the barcode and the total of another cell."""
    barcodes = barcodes_in(merged.obs[ORIGINAL_NAME])
    cells = pd.DataFrame({"barcode": barcodes, "total": cell_totals(merged.X)})
    repeated = cells.duplicated(keep=False) & (cells["total"] > _DEEP_ENOUGH)
    shares = repeated.groupby(merged.obs[SAMPLE].to_numpy(object)).mean()
    return shares.index[shares > 0.5].tolist()


def _stack_cells(
    samples: dict[str, AnnData], columns: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    tables = [sample.obs for sample in samples.values()]
    first = {str(name).casefold(): name for obs in tables[::-1] for name in obs}
    spellings = ({n: first[str(n).casefold()] for n in obs} for obs in tables)
    own = pd.concat(
        obs.rename(columns={old: new for old, new in spelling.items() if new not in obs})
        for obs, spelling in zip(tables, spellings, strict=True)
    )
    rows = np.repeat(np.arange(len(samples)), [sample.n_obs for sample in samples.values()])
    names = pd.Categorical.from_codes(rows, list(samples))
    ours = pd.DataFrame({_BATCH: names, SAMPLE: names, ORIGINAL_NAME: own.index.to_numpy(object)})
    ours, _ = with_columns(ours, columns.iloc[rows])
    # A sheet's batch replaces ours, which only repeats the sample; its barcode must not.
    ours = ours.drop(columns=f"input_{_BATCH}", errors="ignore")
    if f"input_{ORIGINAL_NAME}" in ours:
        swapped = {
            ORIGINAL_NAME: f"sample_{ORIGINAL_NAME}",
            f"input_{ORIGINAL_NAME}": ORIGINAL_NAME,
        }
        ours = ours.rename(columns=swapped)
    obs, moved = with_columns(own, ours)
    spelling = {name.casefold(): name for name in ours}
    obs = obs.rename(columns={name: spelling[name.casefold()] for name in moved})
    cells = [f"{sample}_{cell}" for sample, cell in zip(names, own.index, strict=True)]
    return with_storable_values(obs.set_axis(cells)), list(moved.values())


def _join_features(
    tables: dict[str, pd.DataFrame], features: str, min_shared: float
) -> tuple[pd.DataFrame, list[np.ndarray], str]:
    """All samples' features, the place of each sample's among them, and a sentence on that."""
    tables = _named(tables, features)
    ids = {name: _ids(var) for name, var in tables.items()}
    by_id = {n: _keys(var, var.index if ids[n] is None else ids[n]) for n, var in tables.items()}
    by_name = {name: _keys(var, var.index) for name, var in tables.items()}
    if _least_alike(by_name)[0] < min_shared:
        tables = {name: var.set_axis(gene_symbols(var).tolist()) for name, var in tables.items()}
        by_name = {name: _keys(var, var.index) for name, var in tables.items()}
    has_ids = any(column is not None for column in ids.values())
    use_ids = has_ids and _least_alike(by_id)[0] >= min_shared
    keys = by_id if use_ids else by_name
    share, first, other = _least_alike(keys)
    if share < min_shared:
        raise InputError(
            f"Samples {first!r} and {other!r} share only {share:.0%} of their {features}: one has "
            f"{listing(tables[first].index, 3)}, the other {listing(tables[other].index, 3)}. "
            "Use samples of one species and reference, all named by symbols or all by ids."
        )
    codes, union = pd.factorize(np.concatenate(list(keys.values())))
    stacked = pd.concat(tables.values())
    common = [
        name
        for name in stacked
        if name in (_IDS, "feature_types", "genome") or all(name in t for t in tables.values())
    ]
    # A sample with a column of ids has symbols for names, so it is the one to name a gene.
    lacks_ids = np.concatenate([[_IDS not in var] * len(var) for var in tables.values()])
    order = np.argsort(lacks_ids, kind="stable")
    rows = order[np.unique(codes[order], return_index=True)[1]]
    everywhere = np.count_nonzero(np.bincount(codes) == len(tables))
    note = (
        f"The {features} were joined by {'id' if use_ids else 'name'}: {everywhere:,} of "
        f"{len(union):,} are in every sample."
    )
    places = np.split(codes, np.cumsum([len(var) for var in tables.values()])[:-1])
    return with_storable_values(stacked.iloc[rows][common]), places, note


def _in_every_sample(
    var: pd.DataFrame, places: list[np.ndarray]
) -> tuple[pd.DataFrame, list[np.ndarray], pd.Index]:
    """Without the genes that some sample does not list, whose place is -1; and their names."""
    kept = (np.bincount(np.concatenate(places)) == len(places)) | ~is_gene(var)
    if _IDS not in var:  # one sample may list a name twice, and another their sum
        kept |= var.index.isin(var.index[kept])
    numbers = np.where(kept, kept.cumsum() - 1, -1)
    return var[kept], [numbers[place] for place in places], var.index[~kept]


def _named(tables: dict[str, pd.DataFrame], features: str) -> dict[str, pd.DataFrame]:
    """Row numbers give way to the names in a column."""
    named = {
        sample: var.set_axis(gene_symbols(var).tolist()) if is_numbering(var.index) else var
        for sample, var in tables.items()
    }
    first = next(iter(named.values())).index
    numbered = [sample for sample, var in named.items() if is_numbering(var.index)]
    if numbered and not all(var.index.equals(first) for var in named.values()):
        raise InputError(
            f"The {features} of {listing(numbered)} are only numbered, and the samples' lists "
            "differ, so they cannot be matched. Add their symbols or ids as a column of var."
        )
    return named


def _ids(var: pd.DataFrame) -> pd.Series | None:
    """The column of ids, under whatever name."""
    columns = (n for n in identifiers(var).values() if n.str.match(GENE_ID).mean() > 0.5)
    return var[_IDS] if _IDS in var and not is_numbering(var[_IDS]) else next(columns, None)


def _keys(var: pd.DataFrame, names: Any) -> np.ndarray:
    """Distinct keys: a repeated name is numbered, and an antibody is not the gene of its name."""
    given = pd.Series(np.asarray(names, dtype=object))
    keys = lasting_form(given.where(given.notna(), var.index.to_numpy(object))).astype(object)
    keys = keys + np.where(is_gene(var), "\t", "\tother").astype(object)
    return (keys + keys.groupby(keys).cumcount().astype(str).astype(object)).to_numpy(object)


def _least_alike(keys: dict[str, np.ndarray]) -> tuple[float, str, str]:
    """The sample with most features, and the one with the smallest share of its own among them."""
    largest = max(keys, key=lambda name: len(keys[name]))
    known = pd.Index(keys[largest])
    return min((float((known.get_indexer(k) >= 0).mean()), largest, n) for n, k in keys.items())


def _stack(matrices: list[Any], places: list[np.ndarray], var: pd.DataFrame) -> Matrix:
    matrices = [as_matrix(matrix) for matrix in matrices]
    dtype = np.result_type(*(matrix.dtype for matrix in matrices))
    movers = (column_mover(place, len(var), dtype) for place in places)
    blocks = (
        (block @ mover).sorted_indices()
        for matrix, mover in zip(matrices, movers, strict=True)
        for block in blocks_of(matrix)
    )
    n_bytes = 8 * sum(matrix.nnz for matrix in matrices)
    require_shape(sum(matrix.shape[0] for matrix in matrices), len(var), "The merged samples")
    if any(isinstance(m, StreamedCounts) for m in matrices) and is_too_large_to_hold(n_bytes):
        return StreamedCounts.of(blocks)
    require_memory(2 * n_bytes, "Merging the samples")
    return sparse.vstack(list(blocks), format="csr")
