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
from cellweave.methods.hvae.params import preset_values
from cellweave.parameters import RunParams

# Kedro 1.7 calls a function that OmegaConf 2.4 deprecates; users can do nothing about it.
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")

_PATHS = ("input", "output", "markers")


class ConfigLoader(OmegaConfigLoader):
    """Later layers win: ``conf/base``, the preset, ``conf/local`` or ``--env``, ``--params``."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return self._parameters.model_dump()
        if key == "catalog":
            paths = self._parameters.model_dump(include=set(_PATHS))
            self["globals"] = super().__getitem__("globals") | paths
        return super().__getitem__(key)

    @cached_property
    def _parameters(self) -> RunParams:
        try:
            base, local = map(self._read, (self.base_env, self.env or self.default_run_env))
            preset = {"hvae": preset_values((base | local).get("preset"))}
            values = OmegaConf.to_container(OmegaConf.merge(base, preset, local))
        except (YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
            raise InputError(f"The parameters cannot be read: {error}") from None
        given = RunParams.parse(values)  # type: ignore[arg-type]
        paths = {
            name: str(Path(path).expanduser().resolve())
            for name, path in given.model_dump(include=set(_PATHS), exclude_none=True).items()
        }
        paths.setdefault("output", str(self._default_output(paths.get("input"))))
        return given.model_copy(update=paths)

    def _read(self, env: str) -> dict[str, Any]:
        """One environment's parameters, with the command line's laid over them."""
        folder = str(Path(self.conf_source) / env)
        patterns = self.config_patterns["parameters"]
        from_files = self.load_and_merge_dir_config(folder, patterns, "parameters", set())
        return from_files or self.runtime_params

    def _default_output(self, source: str | None) -> Path:
        name = "demo-counts"
        if source is not None:
            name = f"{Path(source).stem}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        return Path(self.conf_source).resolve().parent / "data" / "runs" / name
