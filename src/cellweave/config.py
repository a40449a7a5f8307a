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
from cellweave.methods.splicing import params as splicing
from cellweave.methods.supervised import params as supervised
from cellweave.methods.velocity import params as velocity
from cellweave.parameters import RunParams
from cellweave.project import CONF

# Kedro 1.7 calls a function that OmegaConf 2.4 deprecates; users can do nothing about it.
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")

_PATHS = ("input", "output", "markers", "cell_table", "reference")
_PRESETS = {
    "hvae": hvae.preset_values,
    "cleanup": cleanup.preset_values,
    "supervised": supervised.preset_values,
    "velocity": velocity.preset_values,
    "splice_vae": splicing.preset_values,
}


class ConfigLoader(OmegaConfigLoader):
    """Later layers win: ``conf/base``, the preset, ``conf/local`` or ``--env``, ``--params``."""

    def __init__(self, *in_order: Any, workspace: Path | None = None, **named: Any) -> None:
        """Results go under ``workspace`` by default: the folder that holds ``conf``, if None."""
        super().__init__(*in_order, **named)
        self._workspace = workspace or Path(self.conf_source).resolve().parent
        self._own_base = self.base_env
        if not Path(self.conf_source, self.env or self.default_run_env).is_dir():
            if self.env not in (None, self.default_run_env):
                raise InputError(
                    f"There is no folder conf/{self.env} for --env. Make it in a project."
                )
            self.env, self.default_run_env = None, self.base_env
        if not any(Path(self.conf_source, self.base_env).glob("catalog*")):
            self.base_env = str(CONF / "base")

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return self._parameters.model_dump()
        if key == "catalog":
            self["globals"] = super().__getitem__("globals") | self._catalog_globals()
        return super().__getitem__(key)

    @property
    def _parameters(self) -> RunParams:
        return self._given.model_copy(update={"output": self._output("demo-counts", "demo-query")})

    @cached_property
    def _given(self) -> RunParams:
        try:
            env = self.env or self.default_run_env
            base = self._read(self._own_base)
            local = self.runtime_params if env == self._own_base else self._read(env)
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
        return given.model_copy(update=paths)

    def _read(self, env: str) -> dict[str, Any]:
        """One environment's parameters, with the command line's laid over them."""
        folder = str(Path(self.conf_source) / env)
        patterns = self.config_patterns["parameters"]
        from_files = self.load_and_merge_dir_config(folder, patterns, "parameters", set())
        return from_files or self.runtime_params

    def _output(self, demo: str, demo_query: str) -> str:
        params = self._given
        name = demo_query if params.reference else demo
        if source := params.input:
            name = f"{Path(source).stem}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        return params.output or str(self._workspace / "data/runs" / name)

    def _catalog_globals(self) -> dict[str, str | None]:
        params = self._parameters
        source, is_predicting = params.cleanup.source, params.supervised.run_type == "predict"
        velocity_output = self._output("demo-velocity", "demo-velocity-query")

        def hvae_embedding(wanted: str | None, pipeline: str) -> str | None:
            return f"{velocity_output}/{pipeline}/embedding.npz" if wanted == "X_hvae" else None

        return params.model_dump(include=set(_PATHS)) | {
            "cleanup_source": source,
            "cleanup_folder": "cleanup" if source == "hvae" else f"cleanup_{source}",
            "stored_classifier": (params.reference or params.output) if is_predicting else None,
            "counts_layer": params.counts_layer,
            "splicing_output": self._output("demo-splicing", "demo-splicing-query"),
            "velocity_output": velocity_output,
            "velocity_embedding": hvae_embedding(params.velocity.embedding, "hvae"),
            "velocity_predict_embedding": hvae_embedding(
                params.velocity_predict.embedding, "hvae_predict"
            ),
        }
