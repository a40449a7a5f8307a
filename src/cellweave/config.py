"""The config loader: layers the parameters, validates them, and resolves each path once."""

import hashlib
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from kedro.config import OmegaConfigLoader
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cellweave.errors import InputError
from cellweave.methods.cleanup import params as cleanup
from cellweave.methods.hvae import params as hvae
from cellweave.methods.supervised import params as supervised
from cellweave.parameters import RunParams

# Kedro 1.7 calls a function that OmegaConf 2.4 deprecates; users can do nothing about it.
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")

_PATHS = ("input", "output", "markers", "reference")
_PRESETS = {
    "hvae": hvae.preset_values,
    "cleanup": cleanup.preset_values,
    "supervised": supervised.preset_values,
}


class ConfigLoader(OmegaConfigLoader):
    """Later layers win: ``conf/base``, the preset, ``conf/local`` or ``--env``, ``--params``."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return self._parameters.model_dump()
        if key == "catalog":
            self["globals"] = super().__getitem__("globals") | _catalog_globals(self._parameters)
        return super().__getitem__(key)

    @cached_property
    def _parameters(self) -> RunParams:
        try:
            base, local = map(self._read, (self.base_env, self.env or self.default_run_env))
            chosen = (base | local).get("preset")
            preset = {group: values_of(chosen) for group, values_of in _PRESETS.items()}
            values = OmegaConf.to_container(OmegaConf.merge(base, preset, local))
        except (YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
            raise InputError(f"The parameters cannot be read: {error}") from None
        given = RunParams.parse(values)  # type: ignore[arg-type]
        paths = {
            name: str(Path(path).expanduser().resolve())
            for name, path in given.model_dump(include=set(_PATHS), exclude_none=True).items()
        }
        paths.setdefault("output", str(self._default_output(paths)))
        return given.model_copy(update=paths)

    def _read(self, env: str) -> dict[str, Any]:
        """One environment's parameters, with the command line's laid over them."""
        folder = str(Path(self.conf_source) / env)
        patterns = self.config_patterns["parameters"]
        from_files = self.load_and_merge_dir_config(folder, patterns, "parameters", set())
        return from_files or self.runtime_params

    def _default_output(self, paths: dict[str, str]) -> Path:
        name = "demo-query" if "reference" in paths else "demo-counts"
        if source := paths.get("input"):
            name = f"{Path(source).stem}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        return Path(self.conf_source).resolve().parent / "data" / "runs" / name


def _catalog_globals(params: RunParams) -> dict[str, str | None]:
    source, is_predicting = params.cleanup.source, params.supervised.run_type == "predict"
    return params.model_dump(include=set(_PATHS)) | {
        "cleanup_source": source,
        "cleanup_folder": "cleanup" if source == "hvae" else f"cleanup_{source}",
        "stored_classifier": (params.reference or params.output) if is_predicting else None,
    }
