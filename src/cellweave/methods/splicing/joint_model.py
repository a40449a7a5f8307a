"""SpliceVI on AnnData: one latent space for gene counts and junction reads."""

from dataclasses import replace
from typing import NotRequired

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import cpu_count
from scipy import sparse

from cellweave.core.errors import InputError, listing
from cellweave.core.limits import require_memory
from cellweave.data.counts import Counts
from cellweave.data.gene_identity import aliases
from cellweave.data.gene_matching import align_genes
from cellweave.methods.splicing import modalities
from cellweave.methods.splicing.joint_module import JointModule
from cellweave.methods.splicing.modalities import FEWEST_PAIRED, GENES
from cellweave.methods.splicing.model import EDDISPLICE, EDDISPLICERecord
from cellweave.methods.splicing.params import SPLICEVIParams
from cellweave.methods.splicing.reads import Reads
from cellweave.models.base import Rows
from cellweave.training.device import sharing_cores
from cellweave.training.minibatches import chosen_rows


class SPLICEVIRecord(EDDISPLICERecord):
    # The genes of the expression networks, and their other names.
    expressed: NotRequired[list[str]]
    expressed_aliases: NotRequired[dict[str, list[str]]]


class SPLICEVI(EDDISPLICE):
    """EDDISPLICE with an encoder and a decoder of gene counts, on the same latent space.

    Its cells come from ``SPLICEVI.pair``. A cell with one modality is embedded by that alone, and
    has the other decoded. New cells may be junction reads only.
    """

    _PARAMS = SPLICEVIParams
    module: JointModule
    record: SPLICEVIRecord

    @staticmethod
    def pair(
        junctions: AnnData,
        expression: AnnData,
        layer: str | None = None,
        *,
        check_counts: bool = True,
    ) -> AnnData:
        """The cells of either, matched by name, with gene counts in ``obsm["gene_counts"]``.

        ``layer`` is where ``expression`` has its raw counts; they are found if it is None.
        """
        return modalities.pair(junctions, expression, layer, check=check_counts)

    @property
    def expressed_genes(self) -> pd.Index:
        """The genes that it models. As in EDDISPLICE, ``genes`` holds the junctions."""
        return pd.Index(self.record["expressed"])

    @sharing_cores(cpu_count())
    @torch.no_grad()
    def get_normalized_expression(
        self, adata: AnnData | None = None, indices: Rows = None, library_size: float = 10_000
    ) -> pd.DataFrame:
        """Cells by the model's genes, observed or not, in the cells' own batches."""
        self._require_training()
        reads, module = self._reads(adata), self.module
        rows, genes = chosen_rows(len(reads), indices), self.expressed_genes
        require_memory(8 * len(rows) * len(genes), "The table of expression", "Give fewer indices")
        parts = [
            module.gene_log_shares(self._posterior.mean(module.encode(*chunk)), chunk[1])
            .exp()
            .cpu()
            for chunk in reads.in_chunks(rows)
        ]
        names = self._chosen(adata).obs_names[rows]
        return pd.DataFrame(torch.cat(parts).mul_(library_size).numpy(), names, genes, copy=False)

    @classmethod
    def setup_preprocessed(cls, cells: AnnData) -> AnnData:
        """Cells that a pipeline has checked, set up for a trained model's methods."""
        return modalities.with_genes(super().setup_preprocessed(cells), cells)

    def _build(self) -> None:
        cells = self._chosen(None)
        if GENES not in cells.obsm:
            raise InputError("The cells have no gene counts. Make them with SPLICEVI.pair.")
        counts, var = cells.obsm[GENES], cells.uns[GENES]
        params = SPLICEVIParams.parse(self.record["params"])
        names = var.index[
            modalities.variable_genes(counts, params.n_top_genes, self.record["seed"])
        ]
        self.record["expressed"], self.record["expressed_aliases"] = (
            names.tolist(),
            aliases(var, names),
        )
        super()._build()
        has_reads = self._reads(None).counts.getnnz(axis=1) > 0
        if (
            n_paired := (has_reads & (has_genes := counts.getnnz(axis=1) > 0)).sum()
        ) < FEWEST_PAIRED:
            raise InputError(
                f"Only {n_paired} cells have both junction reads and gene counts, and "
                f"{FEWEST_PAIRED} are needed. Cells are matched by name: those with reads are "
                f"{listing(cells.obs_names[has_reads], 2)}, and those with gene counts "
                f"{listing(cells.obs_names[has_genes], 2)}."
            )

    def _new_module(self) -> JointModule:
        params = SPLICEVIParams.parse(self.record["params"])
        return JointModule(*self._sizes(), len(self.expressed_genes), params)

    def _reads(self, adata: AnnData | None) -> Reads:
        cells, genes = self._chosen(adata), self.expressed_genes
        counts = sparse.csr_matrix((cells.n_obs, len(genes)), dtype=np.float32)
        if GENES in cells.obsm:
            given = Counts(cells.obsm[GENES], cells.uns[GENES], GENES)
            found = align_genes(given, genes, self.record["expressed_aliases"])
            return replace(
                super()._reads(adata), genes=found.matrix, missing_genes=genes.isin(found.missing)
            )
        return replace(super()._reads(adata), genes=counts)
