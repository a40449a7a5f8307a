"""VELOVI on AnnData, with the method names and results of scvi-tools' class."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from scipy import sparse
from torch import Tensor

from cellweave.core.errors import InputError, listing
from cellweave.core.options import DEFAULT_SEED
from cellweave.data.counts import Counts
from cellweave.data.gene_identity import aliases, is_numbering
from cellweave.data.gene_matching import align_genes
from cellweave.data.genes import require_unique
from cellweave.data.record import record_of
from cellweave.graph.maps import sample_rows
from cellweave.methods.velocity import posterior
from cellweave.methods.velocity.fitting import fit_velovi
from cellweave.methods.velocity.flow import extended_flow, rough_flow
from cellweave.methods.velocity.guidance import hints_of
from cellweave.methods.velocity.layers import MOMENTS, check_moments, moments_of
from cellweave.methods.velocity.module import STATES, VELOVIModule
from cellweave.methods.velocity.moment_table import MomentTable, dense
from cellweave.methods.velocity.objective import loss_terms
from cellweave.methods.velocity.params import (
    PEER_ORDER,
    PreparationParams,
    TrainingParams,
    VELOVIParams,
    model_preset,
    preparation_preset,
    under_our_names,
)
from cellweave.methods.velocity.permutation import permuted
from cellweave.methods.velocity.posterior import Draws
from cellweave.methods.velocity.preparation import prepare, recipe_of
from cellweave.methods.velocity.query import Genes, Query, Summary, Table
from cellweave.methods.velocity.steady_state import fit_steady_state
from cellweave.models.base import Rows
from cellweave.models.record import ModelRecord
from cellweave.models.variational import VariationalModel
from cellweave.training.device import choose_device, sharing_cores
from cellweave.training.objective import Terms
from cellweave.training.peer_arguments import training_arguments

_SAMPLED_CELLS = 5000


class VELOVIRecord(ModelRecord):
    # The spliced and the unspliced layer, and how counts became their moments.
    layers: list[str]
    preprocessing: dict[str, Any]


class VELOVI(VariationalModel[VELOVIParams, VELOVIRecord]):
    """Splicing kinetics for each gene, and a posterior over where each cell is in them.

    ``options`` are the model options of the ``velocity`` pipeline, with the same defaults; they
    beat ``preset``. It returns velocities even for cells that are not changing: the pipeline's
    verdict says whether to trust them. A query's ``batch_size`` and ``n_jobs`` change nothing.
    """

    _SETUP = "cellweave_velovi"
    _PARAMS = VELOVIParams
    module: VELOVIModule

    def __init__(
        self,
        adata: AnnData,
        n_hidden: int | None = None,
        n_latent: int | None = None,
        n_layers: int | None = None,
        dropout_rate: float | None = None,
        gamma_init_data: bool | None = None,
        linear_decoder: bool | None = None,
        *,
        preset: str | None = None,
        seed: int = DEFAULT_SEED,
        **options: Any,
    ) -> None:
        setup = self._setup_of(adata)
        shape = {"n_hidden": n_hidden, "n_latent": n_latent, "n_layers": n_layers}
        given = shape | {
            "dropout_rate": dropout_rate,
            "gamma_init_data": gamma_init_data,
            "linear_decoder": linear_decoder,
        }
        options |= {name: value for name, value in given.items() if value is not None}
        super().__init__(
            adata,
            model_preset(preset) | options,
            seed,
            preprocessing=recipe_of(adata),
            layers=[setup["spliced"], setup["unspliced"]],
            genes=adata.var_names.tolist(),
            gene_aliases=aliases(adata.var, adata.var_names),
        )
        self._build_module()

    @staticmethod
    def preprocess(
        adata: AnnData,
        *,
        preset: str | None = None,
        seed: int = DEFAULT_SEED,
        check_counts: bool = True,
        **options: Any,
    ) -> AnnData:
        """New cells with the scaled ``Ms`` and ``Mu`` of the genes that can be fitted.

        ``options`` are the pipeline's for layers, moments and genes.
        """
        params = PreparationParams.parse(preparation_preset(preset) | options)
        return prepare(adata, params, seed, check=check_counts)[0]

    @staticmethod
    def setup_anndata(
        adata: AnnData,
        spliced_layer: str = MOMENTS[0],
        unspliced_layer: str = MOMENTS[1],
        labels_key: str | None = None,
    ) -> None:
        """Check ``adata``, and note in its ``uns`` where the moments are, in whatever units.

        ``labels_key`` is the column that the option ``root`` refers to; ``label`` if not given.
        """
        check_moments(adata, spliced_layer, unspliced_layer)
        require_unique(adata.var_names, "genes")
        adata.uns[VELOVI._SETUP] = {"spliced": spliced_layer, "unspliced": unspliced_layer}
        if labels_key is not None:
            adata.uns[VELOVI._SETUP]["labels"] = labels_key

    @sharing_cores(cpu_count())
    def train(self, *peers: Any, **options: Any) -> None:
        """Fit the model. Give ``device`` and training options, or scvi-tools' arguments.

        After divergence or Ctrl-C, the model holds the last weights that were good.
        """
        device, split, options = training_arguments(PEER_ORDER, peers, options)
        self._set_training_options(TrainingParams, under_our_names(options))
        cells, table, target = self._chosen(None), self._table(None), choose_device(device)
        params, seed = self.params, self.record["seed"]
        is_new = not self.is_trained
        if is_new:
            self._set_units(table)
        rows = sample_rows(len(table), seed, _SAMPLED_CELLS)
        sample = table[rows].cpu()
        unspliced, spliced = sample.numpy().swapaxes(0, 1)
        if is_new:
            slope = torch.from_numpy(fit_steady_state(spliced, unspliced).slope).float()
            self.module.start_from_data(sample, slope if params.gamma_init_data else None)
        label_key = cells.uns.get(self._SETUP, {}).get("labels")
        flow, hints = None, hints_of(cells.obs, label_key, params, rows, spliced)
        if params.flow_weight:
            flow = extended_flow(rough_flow(spliced, unspliced, hints, seed), spliced, table)
        self._fit_on(target, len(table), lambda: fit_velovi(table, flow, params, seed, split))

    def get_latent_representation(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        give_mean: bool = True,
        mc_samples: int = 5000,
        batch_size: int | None = None,
        return_dist: bool = False,
    ) -> Any:
        """Each cell's posterior mean, one draw, or with ``return_dist`` its mean and variance."""
        query = self._query(adata, indices)
        mean, log_variance = posterior.encode(query.table, query.rows)
        if return_dist:
            return mean, np.exp(log_variance)
        if give_mean:
            return mean
        noise = torch.randn(mean.shape, generator=self._generator).numpy()
        return mean + np.exp(log_variance / 2) * noise

    def get_velocity(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        gene_list: Genes = None,
        n_samples: int = 1,
        n_samples_overall: int | None = None,
        batch_size: int | None = None,
        return_mean: bool = True,
        return_numpy: bool | None = None,
        velo_statistic: Literal["mean", "max"] = "mean",
        velo_mode: Literal["spliced", "unspliced"] = "spliced",
        clip: bool = True,
    ) -> Table:
        """Cells by genes, in the layer's units; with ``clip``, no loss exceeds the cell's level."""
        _check_choice("velo_statistic", velo_statistic, "mean", "max")
        _check_choice("velo_mode", velo_mode, "spliced", "unspliced")
        query = self._query(adata, indices, gene_list, n_samples, return_mean, n_samples_overall)

        def velocity(draws: Draws) -> Tensor:
            values = query.reduced(draws.velocity(velo_statistic, velo_mode))
            return draws.clipped(values, velo_mode) if clip else values

        return query.named(query.gather(velocity), return_numpy)

    def get_latent_time(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        gene_list: Genes = None,
        time_statistic: Literal["mean", "max"] = "mean",
        n_samples: int = 1,
        n_samples_overall: int | None = None,
        batch_size: int | None = None,
        return_mean: bool = True,
        return_numpy: bool | None = None,
    ) -> Table:
        """Cells by genes: the time since each gene turned on, from 0 to ``t_max``."""
        _check_choice("time_statistic", time_statistic, "mean", "max")
        query = self._query(adata, indices, gene_list, n_samples, return_mean, n_samples_overall)
        return query.named(query.of(lambda d: d.decoded.time(time_statistic)), return_numpy)

    def get_state_assignment(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        gene_list: Genes = None,
        hard_assignment: bool = False,
        n_samples: int = 20,
        batch_size: int | None = None,
        return_mean: bool = True,
        return_numpy: bool | None = None,
    ) -> tuple[Table, list[str]]:
        """Cells by genes by states, or a table of the likeliest; and the states' names."""
        query = self._query(adata, indices, gene_list, n_samples, return_mean)
        if hard_assignment and return_mean:
            likeliest = query.gather(lambda d: d.decoded.weights.mean(0).argmax(-2).byte())
            return query.named(np.array(STATES, object)[likeliest], False), list(STATES)
        return query.of(lambda d: d.decoded.weights).swapaxes(-1, -2), list(STATES)

    def get_expression_fit(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        gene_list: Genes = None,
        n_samples: int = 1,
        batch_size: int | None = None,
        return_mean: bool = True,
        return_numpy: bool | None = None,
        restrict_to_latent_dim: int | None = None,
    ) -> tuple[Table, Table]:
        """The fitted spliced and unspliced levels, in the layers' units."""
        if restrict_to_latent_dim not in (None, *range(self.params.n_latent)):
            raise InputError(f"restrict_to_latent_dim must be 0 to {self.params.n_latent - 1}.")
        query = self._query(adata, indices, gene_list, n_samples, return_mean)
        module = self.module
        both = query.of(
            lambda d: d.decoded.fit() * module.span + module.low, restrict_to_latent_dim
        )
        return query.named(both[..., 1, :], return_numpy), query.named(
            both[..., 0, :], return_numpy
        )

    def get_gene_likelihood(
        self,
        adata: AnnData | None = None,
        indices: Rows = None,
        gene_list: Genes = None,
        n_samples: int = 1,
        batch_size: int | None = None,
        return_mean: bool = True,
        return_numpy: bool | None = None,
    ) -> np.ndarray:
        """Cells by genes: the log density of both layers, each scaled from 0 to 1."""
        query = self._query(adata, indices, gene_list, n_samples, return_mean)
        return query.of(lambda draws: draws.decoded.log_likelihood(draws.moments))

    @torch.no_grad()
    def get_rates(self) -> dict[str, np.ndarray]:
        """For layers scaled from 0 to 1. Without time-dependent transcription, two are zero."""
        self._require_training()
        rates, zeros = self.module.rates._asdict().items(), torch.zeros(len(self.genes))
        return {
            name: (zeros if rate is None else rate).cpu().numpy().copy() for name, rate in rates
        }

    @torch.no_grad()
    def get_kinetics(self) -> pd.DataFrame:
        """For each gene, the rates that were fitted and the time at which it turns off."""
        rates = {name: values for name, values in self.get_rates().items() if values.any()}
        switch_time = self.module.switch_time.cpu().numpy()
        return pd.DataFrame(rates, self.genes).assign(switch_time=switch_time)

    def get_loadings(self) -> pd.DataFrame:
        """Genes by latent dimensions, for a model with ``linear_decoder=True``."""
        self._require_training()
        return pd.DataFrame(self.module.get_loadings(), self.genes).add_prefix("Z_")

    def get_directional_uncertainty(
        self,
        adata: AnnData | None = None,
        n_samples: int = 50,
        gene_list: Genes = None,
        n_jobs: int = -1,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """How far each cell's sampled velocities scatter, and their cosines with the mean."""
        return self._query(adata, None, gene_list, n_samples).uncertainty()

    def summarise(self, adata: AnnData | None = None, n_samples: int = 50) -> Summary:
        """Velocity, latent time and directional uncertainty, from one set of draws."""
        return self._query(adata, None, None, n_samples).summary()

    @sharing_cores(cpu_count())
    def get_permutation_scores(
        self, labels_key: str, adata: AnnData | None = None
    ) -> tuple[pd.DataFrame, AnnData]:
        """Genes by cell types, high where a gene is dynamic; and the cells, shuffled by type."""
        self._require_training()
        cells, seed = self._chosen(adata), self.record["seed"]
        scores, shuffled = permuted(
            cells, self._table(adata), self._layers(cells), labels_key, seed
        )
        shuffled.uns = {key: cells.uns[key] for key in cells.uns.keys() & {self._SETUP}}
        return scores.set_axis(self.genes[scores.index]), shuffled

    @classmethod
    def setup_preprocessed(cls, cells: AnnData) -> AnnData:
        """Cells with the moments ``Ms`` and ``Mu``, set up for a trained model's methods."""
        adata = AnnData(obs=cells.obs, var=cells.var, uns=dict(cells.uns))
        adata.layers.update({name: cells.layers[name] for name in MOMENTS if name in cells.layers})
        cls.setup_anndata(adata, labels_key=record_of(cells).get("label_key"))
        return adata

    def _new_module(self) -> VELOVIModule:
        return VELOVIModule(len(self.genes), self.params)

    def _loss_on(self, adata: AnnData | None) -> Callable[[np.ndarray], Terms]:
        table, params = self._table(adata), self.params
        return lambda rows: loss_terms(self.module, table[rows], None, 1, params)

    def _layers(self, cells: AnnData) -> list[str]:
        setup = cells.uns.get(self._SETUP)
        return [setup["spliced"], setup["unspliced"]] if setup else self.record["layers"]

    def _table(self, adata: AnnData | None) -> MomentTable:
        cells = self._chosen(adata)
        names = self._layers(cells)
        check_moments(cells, *names)
        found = cells.var_names
        if not found.equals(self.genes) or (self.gene_aliases and is_numbering(found)):
            nothing = Counts(sparse.csr_matrix((0, cells.n_vars)), cells.var, "")
            found = align_genes(nothing, self.genes, self.gene_aliases).names
        first = pd.Series(np.arange(len(found)), found)[~found.duplicated()]
        columns = first.reindex(self.genes, fill_value=-1).to_numpy()
        spliced, unspliced = (moments_of(cells, name) for name in names)
        return MomentTable(self.module, unspliced, spliced, columns)

    def _set_units(self, table: MomentTable) -> None:
        layers = table.unspliced, table.spliced
        low = np.stack([dense(layer.min(0)).ravel() for layer in layers])
        span = np.stack([dense(layer.max(0)).ravel() for layer in layers]) - low
        self.module.low.copy_(torch.from_numpy(low))
        self.module.span.copy_(torch.from_numpy(np.where(span > 0, span, 1)))

    def _query(self, adata: AnnData | None, *question: Any) -> Query:
        self._require_training()
        return Query.about(self._chosen(adata), self._table(adata), self._generator, *question)


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}.")
