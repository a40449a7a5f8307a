"""What a run will read and write, checked before anything is done."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from kedro.io import DataCatalog
from kedro.pipeline import Pipeline

from cellweave.datasets.base import ResultDataset
from cellweave.datasets.sources import SourceDataset
from cellweave.errors import InputError
from cellweave.hooks.provenance import RECORD, Provenance
from cellweave.parameters import RunParams

# The input's contents count towards a fingerprint, but not where it lies.
_NOT_IN_FINGERPRINT = {"params:input"}


@dataclass(frozen=True)
class Plan:
    results: dict[str, ResultDataset]
    provenance: dict[str, Provenance]


def plan_run(pipeline: Pipeline, catalog: DataCatalog, params: RunParams) -> Plan:
    results = {
        name: dataset
        for name in sorted(pipeline.all_outputs())
        if isinstance(dataset := catalog.get(name), ResultDataset)
    }
    sources = {
        name: dataset.path
        for name in pipeline.inputs()
        if isinstance(dataset := catalog.get(name), SourceDataset) and dataset.path
    }
    folders = {dataset.final_path.parent for dataset in results.values()}
    folders |= {record.parent for record in Path(str(params.output)).glob(f"*/{RECORD}")}
    for path in sources.values():
        _check_source(path, folders)
    digests = {name: _sha256(path) for name, path in sources.items()}

    steps = {
        folder: pipeline.to_outputs(*(n for n, d in results.items() if d.pipeline == folder))
        for folder in {dataset.pipeline for dataset in results.values()}
    }
    fingerprints = {folder: _fingerprint(step, catalog, digests) for folder, step in steps.items()}
    provenance = {}
    for folder, step in steps.items():
        built_on = {results[name].pipeline for name in step.all_outputs() & results.keys()}
        provenance[folder] = Provenance(
            input=params.input,
            input_sha256=digests.get("counts"),
            fingerprints={name: fingerprints[name] for name in sorted(built_on)},
        )
    return Plan(results, provenance)


def _check_source(path: Path, result_folders: set[Path]) -> None:
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.")
    if not result_folders.isdisjoint(path.parents):
        raise InputError(f"{path} lies among the results that this run may replace. Change output.")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fingerprint(step: Pipeline, catalog: DataCatalog, digests: dict[str, str]) -> str:
    causes = {
        name: repr(catalog.load(name)) if name.startswith("params:") else digests.get(name)
        for name in sorted(step.inputs() - _NOT_IN_FINGERPRINT)
    }
    return hashlib.sha256(json.dumps(causes).encode()).hexdigest()
