"""What a run will read and write, checked before anything is done."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from kedro.io import DataCatalog
from kedro.pipeline import Pipeline

from cellweave.datasets.base import ResultDataset
from cellweave.datasets.earlier import EmbeddingDataset, ReferenceDataset, StoredDataset
from cellweave.datasets.sources import CountsDataset, SourceDataset
from cellweave.errors import InputError
from cellweave.hooks.output_folder import WORK, finish_publishing
from cellweave.hooks.provenance import RECORD, Provenance, sha256_of
from cellweave.inputs.reading import input_files
from cellweave.parameters import RunParams

# The input's contents count towards a fingerprint, but not where it lies.
_NOT_IN_FINGERPRINT = {"params:input"}


@dataclass(frozen=True)
class Plan:
    output: Path
    results: dict[str, ResultDataset]
    provenance: dict[str, Provenance]


def plan_run(pipeline: Pipeline, catalog: DataCatalog, params: RunParams) -> Plan:
    results = {
        name: dataset
        for name in sorted(pipeline.all_outputs())
        if isinstance(dataset := catalog.get(name), ResultDataset)
    }
    sources = {
        name: dataset
        for name in sorted(pipeline.inputs())
        if isinstance(dataset := catalog.get(name), SourceDataset)
    }
    written = {dataset.final_path.parent for dataset in results.values()}
    output, *others = {folder.parent for folder in written}
    if others:
        raise InputError("These pipelines have different demo data. Run them apart, or set input.")
    _check_unused_options(results, sources, params)
    for folder in filter(None, [output, params.reference]):
        finish_publishing(Path(folder))
    _check_sources(sources, written, output)
    digests = {n: sha256_of(d.files()) for n, d in sources.items() if d.path and d.path.exists()}
    origin = _origin(sources, digests, params)

    steps = {
        folder: pipeline.to_outputs(*(n for n, d in results.items() if d.pipeline == folder))
        for folder in {dataset.pipeline for dataset in results.values()}
    }
    fingerprints = {folder: _fingerprint(step, catalog, digests) for folder, step in steps.items()}
    provenance = {}
    for folder, step in steps.items():
        built_on = {results[name].pipeline for name in step.all_outputs() & results.keys()}
        own = {name: fingerprints[name] for name in sorted(built_on)}
        provenance[folder] = origin.model_copy(update={"fingerprints": origin.fingerprints | own})
    return Plan(output, results, provenance)


def _check_unused_options(
    results: dict[str, ResultDataset], sources: dict[str, SourceDataset], params: RunParams
) -> None:
    if {
        "hvae_embedding",
        "cleanup_confidence",
    } <= results.keys() and params.cleanup.source != "hvae":
        raise InputError(
            f"This run cleans hvae's embedding. For cleanup.source={params.cleanup.source}, add "
            "--pipeline cleanup."
        )
    reads_reference = any(isinstance(d, ReferenceDataset) and d.path for d in sources.values())
    if params.reference and not reads_reference:
        raise InputError(
            "This pipeline does not use reference. To apply a trained model, run hvae_predict, "
            "supervised_predict, velocity_predict or splice_vae_predict."
        )


def _check_sources(sources: dict[str, SourceDataset], written: set[Path], output: Path) -> None:
    replaced = written | {record.parent for record in output.glob(f"*/{RECORD}")} | {output / WORK}
    for dataset in sources.values():
        if isinstance(dataset, StoredDataset) and dataset.path and dataset.path.parent in written:
            raise InputError(
                f"Run {dataset.path.parent.name} on its own first: this run reads its results."
            )
        dataset.check()
        if not (isinstance(dataset, StoredDataset) or dataset.is_rewritten):
            for path in dataset.files():
                _refuse_overlap(path.resolve(), replaced, output)


def _refuse_overlap(source: Path, replaced: set[Path], output: Path) -> None:
    if any(source.is_relative_to(folder) for folder in replaced):
        raise InputError(
            f"{source} lies among the results that this run may replace. Change output."
        )
    if output.is_relative_to(source):
        raise InputError(
            f"The output {output} would be written into the input {source}. Change output."
        )


def _origin(
    sources: dict[str, SourceDataset], digests: dict[str, str], params: RunParams
) -> Provenance:
    """The user's file behind this run. A run on stored results takes over their record."""
    counts = next((n for n, d in sources.items() if isinstance(d, CountsDataset)), None)
    embeddings = {n: d for n, d in sources.items() if isinstance(d, EmbeddingDataset)}
    if counts is not None:
        records = (d.path.with_name(RECORD) for n, d in embeddings.items() if n in digests)
        used = [Provenance.read(path.parent).fingerprints for path in records if path.exists()]
        return Provenance(
            input=params.input, input_sha256=digests.get(counts), fingerprints=dict(*used[:1])
        )
    name, stored = next(iter(embeddings.items()))
    if not stored.path.with_name(RECORD).exists():
        return Provenance(input=str(stored.path), input_sha256=digests[name], fingerprints={})
    origin = Provenance.read(stored.path.parent)
    if params.input not in (None, origin.input) and (
        sha256_of(input_files(Path(str(params.input)))) != origin.input_sha256
    ):
        raise InputError(
            f"{stored.path} was made from {origin.input or 'the demo data'}, not from "
            f"{params.input}. Leave out input, or change output."
        )
    return origin


def _fingerprint(step: Pipeline, catalog: DataCatalog, digests: dict[str, str]) -> str:
    causes = {
        name: repr(catalog.load(name)) if name.startswith("params:") else digests.get(name)
        for name in sorted(step.inputs() - _NOT_IN_FINGERPRINT)
    }
    return hashlib.sha256(json.dumps(causes).encode()).hexdigest()
