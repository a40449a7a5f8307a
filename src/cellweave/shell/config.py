"""The config loader: layers the parameters, validates them, and resolves each path once."""

import hashlib
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from kedro.config import MissingConfigException, OmegaConfigLoader
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError, safe_load

from cellweave.core.errors import InputError
from cellweave.methods.cleanup import params as cleanup
from cellweave.methods.hvae import params as hvae
from cellweave.methods.splicing import params as splicing
from cellweave.methods.supervised import params as supervised
from cellweave.methods.velocity import params as velocity
from cellweave.shell.parameters import RunParams
from cellweave.shell.project import CONF

# Kedro 1.7 calls a function that OmegaConf 2.4 deprecates; users can do nothing about it.
warnings.filterwarnings("ignore", r"register_new_resolver\(\) is deprecated")
# Kedro says this of any node that reads another namespace's dataset, such as hvae.cells.
warnings.filterwarnings("ignore", "One or more dataset names contain '.' characters")

_PATHS = (
    "input",
    "output",
    "markers",
    "cell_table",
    "reference",
    "type_markers",
    "cluster_names",
    "gene_sets",
)
_DEMOS = ("query", "velocity", "velocity-query", "splicing", "splicing-query", "study")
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
        if not Path(self.conf_source, self.env or self.default_run_env).is_dir():
            if self.env not in (None, self.default_run_env):
                raise InputError(
                    f"There is no folder conf/{self.env} for --env. Make it in a project."
                )
            self.env, self.default_run_env = None, self.base_env

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return self._parameters.model_dump()
        if key != "catalog":
            return super().__getitem__(key)
        self["globals"] = super().__getitem__("globals") | self._catalog_globals()
        # The installed version's entries lie beneath a project's, so an upgrade renews them.
        catalog = {}
        with suppress(MissingConfigException):
            catalog = super().__getitem__(key)
        patterns = self.config_patterns[key]
        return self.load_and_merge_dir_config(str(CONF / "base"), patterns, key, set()) | catalog

    @property
    def _parameters(self) -> RunParams:
        demo = "query" if self._given.reference else "counts"
        return self._given.model_copy(update={"output": self._output(demo)})

    @cached_property
    def _given(self) -> RunParams:
        try:
            env = self.env or self.default_run_env
            base = self._read(self.base_env)
            local = self.runtime_params if env == self.base_env else self._read(env)
            chosen = (base | local).get("preset")
            preset = {group: values_of(chosen) for group, values_of in _PRESETS.items()}
            values = OmegaConf.to_container(OmegaConf.merge(base, preset, local))
        except (YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
            raise InputError(f"The parameters cannot be read: {error}") from None
        given = RunParams.parse(values, own=self._declared())  # type: ignore[arg-type]
        paths = {
            name: str(Path(path).expanduser().resolve())
            for name, path in given.model_dump(include=set(_PATHS), exclude_none=True).items()
        }
        return given.model_copy(update=paths)

    def _declared(self) -> dict[str, Any]:
        """What conf/base itself holds. Any other name is mistyped."""
        files = Path(self.conf_source, self.base_env).rglob("parameters*.y*ml")
        return {k: v for file in files for k, v in (safe_load(file.read_bytes()) or {}).items()}

    def _read(self, env: str) -> dict[str, Any]:
        """One environment's parameters, with the command line's laid over them."""
        folder = str(Path(self.conf_source) / env)
        patterns = self.config_patterns["parameters"]
        from_files = self.load_and_merge_dir_config(folder, patterns, "parameters", set())
        return from_files or self.runtime_params

    def _output(self, demo: str) -> str:
        name = f"demo-{demo}"
        if source := self._given.input:
            name = f"{Path(source).stem}-{hashlib.sha256(source.encode()).hexdigest()[:8]}"
        return self._given.output or str(self._workspace / "data/runs" / name)

    def _catalog_globals(self) -> dict[str, Any]:
        params = self._parameters
        source, is_predicting = params.cleanup.source, params.supervised.run_type == "predict"
        return params.model_dump() | {
            "outputs": {demo: self._output(demo) for demo in _DEMOS},
            "cleanup_folder": "cleanup" if source == "hvae" else f"cleanup_{source}",
            "stored_classifier": (params.reference or params.output) if is_predicting else None,
        }
