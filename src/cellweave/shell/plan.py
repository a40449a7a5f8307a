"""What a run will read and write, checked before anything is done."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kedro.io import DataCatalog
from kedro.pipeline import Pipeline

from cellweave.core.errors import InputError, listing
from cellweave.io.reading import input_files
from cellweave.shell.datasets.base import ResultDataset
from cellweave.shell.datasets.earlier import EmbeddingDataset, ReferenceDataset, StoredDataset
from cellweave.shell.datasets.sources import CountsDataset, SourceDataset
from cellweave.shell.output_folder import finish_publishing
from cellweave.shell.parameters import RunParams
from cellweave.shell.provenance import RUN_FILE, WORK, Provenance, sha256_of
from cellweave.shell.summaries import own_summaries

# The input's contents count towards a fingerprint, but not where it lies.
_NOT_IN_FINGERPRINT = {"params:input"}
# The files that these name are compared by their contents.
_PATHS = ("markers", "cell_table", "reference", "type_markers", "cluster_names", "gene_sets")
# These reach the nodes through the catalog, or through other parameters.
_INDIRECT = ("input", *_PATHS, "counts_layer", "preset")


@dataclass(frozen=True)
class Plan:
    output: Path
    # The datasets that are written to the output folder, and each of their subfolders' records.
    results: dict[str, ResultDataset]
    provenance: dict[str, Provenance]
    # What a partial run leaves of those subfolders.
    kept: list[Path]


def datasets_of(kind: type, names: Iterable[str], catalog: DataCatalog) -> dict[str, Any]:
    return {name: found for name in sorted(names) if isinstance(found := catalog.get(name), kind)}


def plan_run(pipeline: Pipeline, whole: Pipeline, catalog: DataCatalog, params: RunParams) -> Plan:
    """``pipeline`` is ``whole``, or a slice of it."""
    output, everything = _results_in_output(whole, catalog, params)
    results = {name: everything[name] for name in everything if name in pipeline.all_outputs()}
    sources = datasets_of(SourceDataset, pipeline.inputs(), catalog)
    _check_unused_options(whole, catalog, params)
    for folder in filter(None, [output, params.reference]):
        finish_publishing(Path(folder))
    written = {dataset.final_path.parent for dataset in results.values()}
    _check_sources(sources, written, output)
    earlier = datasets_of(ResultDataset, pipeline.inputs(), catalog)
    for dataset in earlier.values():
        dataset.check()
        dataset.is_run_input = True
    read = {dataset.final_path.parent for dataset in earlier.values()}
    digests = _digests(sources)

    continued = {}
    if len(pipeline.nodes) < len(whole.nodes):
        continued = _continued(read, written, digests, params)
    fresh = {folder.name for folder in written} - continued.keys()
    provenance = _provenance(whole, catalog, everything, read, digests, params) if fresh else {}
    provenance = {folder.name: (provenance | continued)[folder.name] for folder in written}
    # Whatever follows from a new file must be made from it.
    outdated = pipeline.all_outputs()
    if sequels := results.keys() & whole.all_inputs():
        outdated |= whole.from_inputs(*sequels).all_outputs()
    kept = [
        dataset.final_path
        for name, dataset in everything.items()
        if dataset.pipeline in continued.keys() & provenance
        and name not in outdated
        and dataset.exists()
    ]
    return Plan(output, results, provenance, kept)


def _results_in_output(
    whole: Pipeline, catalog: DataCatalog, params: RunParams
) -> tuple[Path, dict[str, ResultDataset]]:
    """A dataset that the user has pointed elsewhere is simply written there."""
    output, results = (
        Path(str(params.output)),
        datasets_of(ResultDataset, whole.all_outputs(), catalog),
    )
    folders = {dataset.final_path.parents[1] for dataset in results.values()}
    demos = {f for f in folders if f.parent == output.parent and f.name.startswith("demo-")}
    if len(demos) > 1:
        raise InputError("These pipelines have different demo data. Run them apart, or set input.")
    output = output if output in folders or not demos else demos.pop()
    return output, {n: d for n, d in results.items() if d.final_path.parents[1] == output}


def _digests(sources: dict[str, SourceDataset]) -> dict[str, str]:
    return {n: sha256_of(d.files()) for n, d in sources.items() if d.path and d.path.exists()}


def _continued(
    read: set[Path], written: set[Path], digests: dict[str, str], params: RunParams
) -> dict[str, Provenance]:
    """The records of the folders that were made as this partial run would make them."""
    now, continued = params.model_dump(), {}
    for folder in (f for f in read | written if (f / RUN_FILE).exists()):
        record = Provenance.read(folder)
        changed = [
            n for n, was in (record.params or {}).items() if n not in _PATHS and now.get(n) != was
        ]
        changed += [n for n in digests.keys() & record.sources if digests[n] != record.sources[n]]
        if record.params is not None and not changed:
            continued[folder.name] = record
        elif folder in read:
            cause = f"another {listing(changed)}" if changed else "an earlier release"
            raise InputError(
                f"{folder} was made with {cause}, so part of a pipeline cannot build on it. Run "
                "the whole pipeline, or give only output."
            )
    return continued


def _provenance(
    whole: Pipeline,
    catalog: DataCatalog,
    results: dict[str, ResultDataset],
    read: set[Path],
    digests: dict[str, str],
    params: RunParams,
) -> dict[str, Provenance]:
    sources = datasets_of(SourceDataset, whole.inputs(), catalog)
    digests = digests | _digests({n: d for n, d in sources.items() if n not in digests})
    origin, given = _origin(sources, read, digests, params), params.model_dump()
    steps = {
        folder: whole.to_outputs(*(n for n, d in results.items() if d.pipeline == folder))
        for folder in {dataset.pipeline for dataset in results.values()}
    }
    fingerprints = {folder: _fingerprint(step, catalog, digests) for folder, step in steps.items()}
    records = {}
    for folder, step in steps.items():
        built_on = {results[name].pipeline for name in step.all_outputs() & results.keys()}
        used = parameters_of(step) - {"device"} | {name for name in _INDIRECT if given[name]}
        records[folder] = Provenance(
            input=origin.input,
            input_sha256=origin.input_sha256,
            fingerprints=origin.fingerprints
            | {name: fingerprints[name] for name in sorted(built_on)},
            params={name: value for name, value in given.items() if name in used},
            # No file counts too: a partial run may not bring one.
            sources={name: digests.get(name, "") for name in step.inputs() & sources.keys()},
        )
    return records


def parameters_of(pipeline: Pipeline) -> set[str]:
    """The parameters and groups of them that its nodes take."""
    names = (name for name in pipeline.inputs() if name.startswith("params:"))
    return {name.removeprefix("params:").split(".")[0] for name in names}


def _check_unused_options(whole: Pipeline, catalog: DataCatalog, params: RunParams) -> None:
    cleans_hvae = {"hvae.embedding", "cleanup.confidence"} <= whole.all_outputs()
    if cleans_hvae and params.cleanup.source != "hvae":
        raise InputError(
            f"This run cleans hvae's embedding. For cleanup.source={params.cleanup.source}, add "
            "--pipeline cleanup."
        )
    references = datasets_of(ReferenceDataset, whole.inputs(), catalog).values()
    if params.reference and not any(dataset.path for dataset in references):
        raise InputError(
            "This pipeline does not use reference. To apply a trained model, run hvae_predict, "
            "supervised_predict, velocity_predict or splice_vae_predict."
        )


def _check_sources(sources: dict[str, SourceDataset], written: set[Path], output: Path) -> None:
    replaced = (
        written
        | {record.parent for record in output.glob(f"*/{RUN_FILE}")}
        | {output / WORK, *own_summaries(output)}
    )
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
    sources: dict[str, SourceDataset], read: set[Path], digests: dict[str, str], params: RunParams
) -> Provenance:
    """The user's file behind this run. A run on stored results takes over their record."""
    counts = next((n for n, d in sources.items() if isinstance(d, CountsDataset)), None)
    embeddings = {n: d for n, d in sources.items() if isinstance(d, EmbeddingDataset)}
    if counts is not None:
        stored = (d for n, d in sources.items() if isinstance(d, StoredDataset) and n in digests)
        records = (dataset.path.with_name(RUN_FILE) for dataset in stored)
        used = [Provenance.read(path.parent).fingerprints for path in records if path.exists()]
        source = str(path) if (path := sources[counts].path) else None
        return Provenance(
            input=source, input_sha256=digests.get(counts), fingerprints=dict(*used[:1])
        )
    folders = [*(dataset.path.parent for dataset in embeddings.values()), *sorted(read)]
    if not (recorded := [folder for folder in folders if (folder / RUN_FILE).exists()]):
        name = next(iter(embeddings), "")
        source = str(embeddings[name].path) if name else params.input
        return Provenance(input=source, input_sha256=digests.get(name), fingerprints={})
    origin = Provenance.read(recorded[0])
    for folder in recorded[1:]:
        origin.fingerprints |= Provenance.read(folder).fingerprints
    if params.input not in (None, origin.input) and (
        sha256_of(input_files(Path(str(params.input)))) != origin.input_sha256
    ):
        raise InputError(
            f"{recorded[0]} was made from {origin.input or 'the demo data'}, not from "
            f"{params.input}. Leave out input, or change output."
        )
    return origin


def _fingerprint(step: Pipeline, catalog: DataCatalog, digests: dict[str, str]) -> str:
    causes = {
        name: repr(catalog.load(name)) if name.startswith("params:") else digests.get(name)
        for name in sorted(step.inputs() - _NOT_IN_FINGERPRINT)
    }
    return hashlib.sha256(json.dumps(causes).encode()).hexdigest()
