# The config loader supplies the globals from the parameters.

counts:
  type: cellweave.datasets.sources.CountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}

cell_table:
  type: cellweave.datasets.sources.CellTableDataset
  filepath: ${globals:cell_table}
  metadata: {kedro-viz: {layer: input}}

marker_panel:
  type: cellweave.datasets.sources.MarkerDataset
  filepath: ${globals:markers}
  metadata: {kedro-viz: {layer: input}}

preprocess_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/preprocess/cells.h5ad
  metadata: {kedro-viz: {layer: prepared}}

preprocess_query:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/preprocess/query.h5ad
  metadata: {kedro-viz: {layer: prepared}}

preprocess_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

preprocess_dropped_genes:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/preprocess/dropped_genes.csv
  metadata: {kedro-viz: {layer: prepared}}

hvae_model:
  type: cellweave.datasets.results.CheckpointDataset
  filepath: ${globals:output}/hvae/model.safetensors
  metadata: {kedro-viz: {layer: model}}

hvae_history:
  type: cellweave.datasets.results.HistoryDataset
  filepath: ${globals:output}/hvae/history.csv
  metadata: {kedro-viz: {layer: model}}

hvae_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/hvae/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

hvae_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/hvae/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

preprocess_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/preprocess/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

preprocess_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/preprocess/report.html
  metadata: {kedro-viz: {layer: reporting}}

hvae_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/hvae/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

hvae_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/hvae/report.html
  metadata: {kedro-viz: {layer: reporting}}

stored_embedding:
  type: cellweave.datasets.earlier.EmbeddingDataset
  filepath: ${globals:output}/${globals:cleanup_source}/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

stored_cells:
  type: cellweave.datasets.earlier.EmbeddedCellsDataset
  filepath: ${globals:output}/${globals:cleanup_source}/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

stored_origin:
  type: cellweave.datasets.earlier.OriginDataset
  filepath: ${globals:output}/${globals:cleanup_source}/run.json
  metadata: {kedro-viz: {layer: embedding}}

cleanup_confidence:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/confidence.npz
  metadata: {kedro-viz: {layer: cleaned}}

cleanup_filtered:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/filtered.npz
  metadata: {kedro-viz: {layer: cleaned}}

cleanup_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/cells.h5ad
  metadata: {kedro-viz: {layer: cleaned}}

cleanup_markers:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/markers.csv
  metadata: {kedro-viz: {layer: cleaned}}

cleanup_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

cleanup_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/report.html
  metadata: {kedro-viz: {layer: reporting}}

stored_classifier:
  type: cellweave.datasets.earlier.StoredModelDataset
  filepath: ${globals:stored_classifier}
  pipeline: supervised
  metadata: {kedro-viz: {layer: input}}

supervised_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/supervised/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

supervised_evaluation:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/supervised/evaluation.npz
  metadata: {kedro-viz: {layer: model}}

supervised_model:
  type: cellweave.datasets.results.CheckpointDataset
  filepath: ${globals:output}/supervised/model.safetensors
  metadata: {kedro-viz: {layer: model}}

supervised_history:
  type: cellweave.datasets.results.HistoryDataset
  filepath: ${globals:output}/supervised/history.csv
  metadata: {kedro-viz: {layer: model}}

supervised_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/supervised/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

supervised_predictions:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/supervised/predictions.csv
  metadata: {kedro-viz: {layer: embedding}}

supervised_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/supervised/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

supervised_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/supervised/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

supervised_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/supervised/report.html
  metadata: {kedro-viz: {layer: reporting}}

new_counts:
  type: cellweave.datasets.sources.NewCountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}

hvae_reference:
  type: cellweave.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: hvae
  metadata: {kedro-viz: {layer: input}}

hvae_predict_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/hvae_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

hvae_predict_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/hvae_predict/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

hvae_predict_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/hvae_predict/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

hvae_predict_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/hvae_predict/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

hvae_predict_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/hvae_predict/report.html
  metadata: {kedro-viz: {layer: reporting}}

supervised_reference:
  type: cellweave.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: supervised
  metadata: {kedro-viz: {layer: input}}

supervised_predict_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/supervised_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

supervised_predict_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:output}/supervised_predict/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

supervised_predict_predictions:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:output}/supervised_predict/predictions.csv
  metadata: {kedro-viz: {layer: embedding}}

supervised_predict_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:output}/supervised_predict/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

supervised_predict_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:output}/supervised_predict/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

supervised_predict_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:output}/supervised_predict/report.html
  metadata: {kedro-viz: {layer: reporting}}

splicing_counts:
  type: cellweave.datasets.sources.SplicingCountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}

smoothing_embedding:
  type: cellweave.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:velocity_embedding}
  metadata: {kedro-viz: {layer: input}}

velocity_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:velocity_output}/velocity/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

velocity_dropped_genes:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:velocity_output}/velocity/dropped_genes.csv
  metadata: {kedro-viz: {layer: prepared}}

velocity_model:
  type: cellweave.datasets.results.CheckpointDataset
  filepath: ${globals:velocity_output}/velocity/model.safetensors
  metadata: {kedro-viz: {layer: model}}

velocity_history:
  type: cellweave.datasets.results.HistoryDataset
  filepath: ${globals:velocity_output}/velocity/history.csv
  metadata: {kedro-viz: {layer: model}}

velocity_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:velocity_output}/velocity/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

velocity_permutation_scores:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:velocity_output}/velocity/permutation_scores.csv
  metadata: {kedro-viz: {layer: reporting}}

velocity_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:velocity_output}/velocity/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

velocity_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:velocity_output}/velocity/report.html
  metadata: {kedro-viz: {layer: reporting}}

new_splicing_counts:
  type: cellweave.datasets.sources.NewSplicingCountsDataset
  filepath: ${globals:input}
  metadata: {kedro-viz: {layer: input}}

new_smoothing_embedding:
  type: cellweave.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:velocity_predict_embedding}
  metadata: {kedro-viz: {layer: input}}

velocity_reference:
  type: cellweave.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: velocity
  metadata: {kedro-viz: {layer: input}}

velocity_predict_dropped_cells:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:velocity_output}/velocity_predict/dropped_cells.csv
  metadata: {kedro-viz: {layer: prepared}}

velocity_predict_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:velocity_output}/velocity_predict/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

velocity_predict_permutation_scores:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:velocity_output}/velocity_predict/permutation_scores.csv
  metadata: {kedro-viz: {layer: reporting}}

velocity_predict_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:velocity_output}/velocity_predict/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

velocity_predict_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:velocity_output}/velocity_predict/report.html
  metadata: {kedro-viz: {layer: reporting}}

junctions:
  type: cellweave.datasets.sources.JunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  metadata: {kedro-viz: {layer: input}}

splice_vae_dropped_junctions:
  type: cellweave.datasets.results.TableDataset
  filepath: ${globals:splicing_output}/splice_vae/dropped_junctions.csv
  metadata: {kedro-viz: {layer: prepared}}

splice_vae_model:
  type: cellweave.datasets.results.CheckpointDataset
  filepath: ${globals:splicing_output}/splice_vae/model.safetensors
  metadata: {kedro-viz: {layer: model}}

splice_vae_history:
  type: cellweave.datasets.results.HistoryDataset
  filepath: ${globals:splicing_output}/splice_vae/history.csv
  metadata: {kedro-viz: {layer: model}}

splice_vae_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:splicing_output}/splice_vae/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:splicing_output}/splice_vae/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_psi:
  type: cellweave.datasets.psi.PSIDataset
  filepath: ${globals:splicing_output}/splice_vae/psi.h5ad
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_differential:
  type: cellweave.datasets.results.OptionalTableDataset
  filepath: ${globals:splicing_output}/splice_vae/differential.csv
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:splicing_output}/splice_vae/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

splice_vae_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:splicing_output}/splice_vae/report.html
  metadata: {kedro-viz: {layer: reporting}}

new_junctions:
  type: cellweave.datasets.sources.NewJunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  metadata: {kedro-viz: {layer: input}}

splice_vae_reference:
  type: cellweave.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: splice_vae
  metadata: {kedro-viz: {layer: input}}

splice_vae_predict_embedding:
  type: cellweave.datasets.results.NpzDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/embedding.npz
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_predict_cells:
  type: cellweave.datasets.results.H5adDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/cells.h5ad
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_predict_psi:
  type: cellweave.datasets.psi.PSIDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/psi.h5ad
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_predict_differential:
  type: cellweave.datasets.results.OptionalTableDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/differential.csv
  metadata: {kedro-viz: {layer: embedding}}

splice_vae_predict_metrics:
  type: cellweave.datasets.results.MetricsDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

splice_vae_predict_report:
  type: cellweave.datasets.results.ReportDataset
  filepath: ${globals:splicing_output}/splice_vae_predict/report.html
  metadata: {kedro-viz: {layer: reporting}}

# Named so that Kedro-Viz puts their layer before the models'.
supervised_input:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: prepared}}

splice_vae_input:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: prepared}}

moments:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: prepared}}

# What passes between nodes is shared, since a copy would double the count matrix.
"{in_memory}":
  type: MemoryDataset
  copy_mode: assign
