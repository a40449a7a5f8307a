"""Which of each sample's matrices to merge, so that counts never meet normalised values."""

from contextlib import suppress

from anndata import AnnData

from cellweave.core.errors import InputError, listing
from cellweave.data.counts import Counts, find_counts
from cellweave.data.record import CellRecord, assemble, notes_of
from cellweave.io.formats.spliced import SPLICED_LAYERS
from cellweave.io.samples.merging import layer_names


def with_same_counts(samples: dict[str, AnnData]) -> dict[str, AnnData]:
    """Slots that hold counts in every sample keep their names, so that counts_layer applies."""
    held = {name: _slots_with_counts(sample) for name, sample in samples.items()}
    first, *others = held.values()
    shared = [slot for slot in first if all(slot in slots for slots in others)]
    is_uniform = bool(shared) and all(len(slots) == len(shared) for slots in held.values())
    chosen = {}
    for name, sample in samples.items():
        counts = [held[name][slot] for slot in shared]
        if not is_uniform:
            own = _only_counts(name, sample, list(held[name]))
            counts = counts or [own]
        note = f"Its counts are from {listing(c.slot for c in counts)}."
        record: CellRecord = {"notes": [*notes_of(sample), note]}
        chosen[name] = kept = assemble(counts[0].matrix, sample.obs, counts[0].var, {}, record)
        for slot, found in zip(shared, counts, strict=False):
            if slot == "raw":
                kept.raw = AnnData(found.matrix, var=found.var)
            elif slot != "X":
                kept.layers[slot] = found.matrix
    return chosen


def with_same_layers(samples: dict[str, AnnData]) -> dict[str, AnnData]:
    """For velocity: the layers that every sample has. X is the first of them."""
    first, *others = map(layer_names, samples.values())
    shared = [layer for layer in first if all(layer in layers for layers in others)]
    lacking = [n for n, s in samples.items() if not set(SPLICED_LAYERS) <= set(layer_names(s))]
    if not shared or 0 < len(lacking) < len(samples):
        raise InputError(
            f"The samples {listing(lacking)} lack the layers {listing(SPLICED_LAYERS)}. "
            "Give each sample's loom file, STARsolo run, or h5ad file with those layers."
        )
    main = "spliced" if "spliced" in shared else shared[0]
    chosen = {}
    for name, sample in samples.items():
        note = f"Only its layers {listing(shared)} are merged, and {main!r} replaces X."
        record: CellRecord = {"notes": [*notes_of(sample), note]}
        chosen[name] = assemble(sample.layers[main], sample.obs, sample.var, {}, record)
        chosen[name].layers.update({layer: sample.layers[layer] for layer in shared})
    return chosen


def _only_counts(name: str, sample: AnnData, slots: list[str]) -> Counts:
    try:
        return find_counts(sample)
    except InputError as error:
        # The usual cure, counts_layer, would name a slot that other samples lack.
        differing = (
            f"{listing(slots)} hold different counts, and the other samples do not have the same "
            "matrices. Save it with only the one to use."
        )
        raise InputError(f"Sample {name!r}: {differing if slots else error}") from None


def _slots_with_counts(sample: AnnData) -> dict[str, Counts]:
    held = {}
    for slot in ("X", *layer_names(sample), "raw"):
        with suppress(InputError):
            held[slot] = find_counts(sample, slot)
    return held
