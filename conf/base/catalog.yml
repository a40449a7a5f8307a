# The config loader supplies the globals from the parameters.
# Anchors, not dataset factories: a factory would read braces in a user's path as its own.

# Kedro-Viz's layers.
_layers:
  - &in_input {kedro-viz: {layer: input}}
  - &in_prepared {kedro-viz: {layer: prepared}}
  - &in_model {kedro-viz: {layer: model}}
  - &in_results {kedro-viz: {layer: results}}
  - &in_cleaned {kedro-viz: {layer: cleaned}}
  - &in_reports {kedro-viz: {layer: reports}}

_kinds:
  - &dropped {type: cellweave.datasets.results.TableDataset, metadata: *in_prepared}
  - &prepared_cells {type: cellweave.datasets.results.H5adDataset, metadata: *in_prepared}
  - &model {type: cellweave.datasets.results.CheckpointDataset, metadata: *in_model}
  - &history {type: cellweave.datasets.results.HistoryDataset, metadata: *in_model}
  - &arrays {type: cellweave.datasets.results.NpzDataset, metadata: *in_results}
  - &cells {type: cellweave.datasets.results.H5adDataset, metadata: *in_results}
  - &table {type: cellweave.datasets.results.TableDataset, metadata: *in_results}
  - &optional_table {type: cellweave.datasets.results.OptionalTableDataset, metadata: *in_results}
  - &psi {type: cellweave.datasets.psi.PSIDataset, metadata: *in_results}
  - &metrics {type: cellweave.datasets.results.MetricsDataset, metadata: *in_reports}
  - &report {type: cellweave.datasets.results.ReportDataset, metadata: *in_reports}
  - &reference {type: cellweave.datasets.earlier.ReferenceDataset, metadata: *in_input}
  - &shared {type: MemoryDataset, copy_mode: assign}

# preprocess and hvae
counts:
  type: cellweave.datasets.sources.CountsDataset
  filepath: ${globals:input}
  metadata: *in_input
cell_table:
  type: cellweave.datasets.sources.CellTableDataset
  filepath: ${globals:cell_table}
  metadata: *in_input
marker_panel:
  type: cellweave.datasets.sources.MarkerDataset
  filepath: ${globals:markers}
  metadata: *in_input
preprocess_cells: {<<: *prepared_cells, filepath: "${globals:output}/preprocess/cells.h5ad"}
preprocess_query:
  <<: *prepared_cells
  type: cellweave.datasets.results.QueryDataset
  filepath: "${globals:output}/preprocess/query.h5ad"
preprocess_dropped_cells: {<<: *dropped, filepath: "${globals:output}/preprocess/dropped_cells.csv"}
preprocess_dropped_genes: {<<: *dropped, filepath: "${globals:output}/preprocess/dropped_genes.csv"}
hvae_model: {<<: *model, filepath: "${globals:output}/hvae/model.safetensors"}
hvae_history: {<<: *history, filepath: "${globals:output}/hvae/history.csv"}
hvae_embedding: {<<: *arrays, filepath: "${globals:output}/hvae/embedding.npz"}
hvae_cells: {<<: *cells, filepath: "${globals:output}/hvae/cells.h5ad"}
preprocess_metrics: {<<: *metrics, filepath: "${globals:output}/preprocess/metrics.json"}
preprocess_report: {<<: *report, filepath: "${globals:output}/preprocess/report.html"}
hvae_metrics: {<<: *metrics, filepath: "${globals:output}/hvae/metrics.json"}
hvae_report: {<<: *report, filepath: "${globals:output}/hvae/report.html"}

# cleanup
stored_embedding:
  type: cellweave.datasets.earlier.EmbeddingDataset
  filepath: ${globals:output}/${globals:cleanup_source}/embedding.npz
  metadata: *in_results
stored_cells:
  type: cellweave.datasets.earlier.EmbeddedCellsDataset
  filepath: ${globals:output}/${globals:cleanup_source}/cells.h5ad
  metadata: *in_results
stored_origin:
  type: cellweave.datasets.earlier.OriginDataset
  filepath: ${globals:output}/${globals:cleanup_source}/run.json
  metadata: *in_results
cleanup_confidence: {<<: *arrays, filepath: "${globals:output}/${globals:cleanup_folder}/confidence.npz", metadata: *in_cleaned}
cleanup_filtered: {<<: *arrays, filepath: "${globals:output}/${globals:cleanup_folder}/filtered.npz", metadata: *in_cleaned}
cleanup_cells: {<<: *cells, filepath: "${globals:output}/${globals:cleanup_folder}/cells.h5ad", metadata: *in_cleaned}
cleanup_markers: {<<: *table, filepath: "${globals:output}/${globals:cleanup_folder}/markers.csv", metadata: *in_cleaned}
cleanup_metrics: {<<: *metrics, filepath: "${globals:output}/${globals:cleanup_folder}/metrics.json"}
cleanup_report: {<<: *report, filepath: "${globals:output}/${globals:cleanup_folder}/report.html"}

# supervised
stored_classifier:
  type: cellweave.datasets.earlier.StoredModelDataset
  filepath: ${globals:stored_classifier}
  pipeline: supervised
  metadata: *in_input
supervised_dropped_cells: {<<: *dropped, filepath: "${globals:output}/supervised/dropped_cells.csv"}
supervised_evaluation: {<<: *arrays, filepath: "${globals:output}/supervised/evaluation.npz", metadata: *in_model}
supervised_model: {<<: *model, filepath: "${globals:output}/supervised/model.safetensors"}
supervised_history: {<<: *history, filepath: "${globals:output}/supervised/history.csv"}
supervised_embedding: {<<: *arrays, filepath: "${globals:output}/supervised/embedding.npz"}
supervised_predictions: {<<: *table, filepath: "${globals:output}/supervised/predictions.csv"}
supervised_cells: {<<: *cells, filepath: "${globals:output}/supervised/cells.h5ad"}
supervised_metrics: {<<: *metrics, filepath: "${globals:output}/supervised/metrics.json"}
supervised_report: {<<: *report, filepath: "${globals:output}/supervised/report.html"}

# hvae_predict
new_counts:
  type: cellweave.datasets.sources.NewCountsDataset
  filepath: ${globals:input}
  metadata: *in_input
hvae_reference: {<<: *reference, filepath: "${globals:reference}", pipeline: hvae}
hvae_predict_dropped_cells: {<<: *dropped, filepath: "${globals:output}/hvae_predict/dropped_cells.csv"}
hvae_predict_embedding: {<<: *arrays, filepath: "${globals:output}/hvae_predict/embedding.npz"}
hvae_predict_cells: {<<: *cells, filepath: "${globals:output}/hvae_predict/cells.h5ad"}
hvae_predict_metrics: {<<: *metrics, filepath: "${globals:output}/hvae_predict/metrics.json"}
hvae_predict_report: {<<: *report, filepath: "${globals:output}/hvae_predict/report.html"}

# supervised_predict
supervised_reference: {<<: *reference, filepath: "${globals:reference}", pipeline: supervised}
supervised_predict_dropped_cells: {<<: *dropped, filepath: "${globals:output}/supervised_predict/dropped_cells.csv"}
supervised_predict_embedding: {<<: *arrays, filepath: "${globals:output}/supervised_predict/embedding.npz"}
supervised_predict_predictions: {<<: *table, filepath: "${globals:output}/supervised_predict/predictions.csv"}
supervised_predict_cells: {<<: *cells, filepath: "${globals:output}/supervised_predict/cells.h5ad"}
supervised_predict_metrics: {<<: *metrics, filepath: "${globals:output}/supervised_predict/metrics.json"}
supervised_predict_report: {<<: *report, filepath: "${globals:output}/supervised_predict/report.html"}

# velocity
splicing_counts:
  type: cellweave.datasets.sources.SplicingCountsDataset
  filepath: ${globals:input}
  metadata: *in_input
smoothing_embedding:
  type: cellweave.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:velocity_embedding}
  metadata: *in_input
velocity_dropped_cells: {<<: *dropped, filepath: "${globals:velocity_output}/velocity/dropped_cells.csv"}
velocity_dropped_genes: {<<: *dropped, filepath: "${globals:velocity_output}/velocity/dropped_genes.csv"}
velocity_model: {<<: *model, filepath: "${globals:velocity_output}/velocity/model.safetensors"}
velocity_history: {<<: *history, filepath: "${globals:velocity_output}/velocity/history.csv"}
velocity_cells: {<<: *cells, filepath: "${globals:velocity_output}/velocity/cells.h5ad"}
velocity_permutation_scores: {<<: *table, filepath: "${globals:velocity_output}/velocity/permutation_scores.csv", metadata: *in_reports}
velocity_metrics: {<<: *metrics, filepath: "${globals:velocity_output}/velocity/metrics.json"}
velocity_report: {<<: *report, filepath: "${globals:velocity_output}/velocity/report.html"}

# velocity_predict
new_splicing_counts:
  type: cellweave.datasets.sources.NewSplicingCountsDataset
  filepath: ${globals:input}
  metadata: *in_input
new_smoothing_embedding:
  type: cellweave.datasets.earlier.OptionalEmbeddingDataset
  filepath: ${globals:velocity_predict_embedding}
  metadata: *in_input
velocity_reference: {<<: *reference, filepath: "${globals:reference}", pipeline: velocity}
velocity_predict_dropped_cells: {<<: *dropped, filepath: "${globals:velocity_output}/velocity_predict/dropped_cells.csv"}
velocity_predict_cells: {<<: *cells, filepath: "${globals:velocity_output}/velocity_predict/cells.h5ad"}
velocity_predict_permutation_scores: {<<: *table, filepath: "${globals:velocity_output}/velocity_predict/permutation_scores.csv", metadata: *in_reports}
velocity_predict_metrics: {<<: *metrics, filepath: "${globals:velocity_output}/velocity_predict/metrics.json"}
velocity_predict_report: {<<: *report, filepath: "${globals:velocity_output}/velocity_predict/report.html"}

# splice_vae
junctions:
  type: cellweave.datasets.sources.JunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  metadata: *in_input
splice_vae_dropped_junctions: {<<: *dropped, filepath: "${globals:splicing_output}/splice_vae/dropped_junctions.csv"}
splice_vae_model: {<<: *model, filepath: "${globals:splicing_output}/splice_vae/model.safetensors"}
splice_vae_history: {<<: *history, filepath: "${globals:splicing_output}/splice_vae/history.csv"}
splice_vae_embedding: {<<: *arrays, filepath: "${globals:splicing_output}/splice_vae/embedding.npz"}
splice_vae_cells: {<<: *cells, filepath: "${globals:splicing_output}/splice_vae/cells.h5ad"}
splice_vae_psi: {<<: *psi, filepath: "${globals:splicing_output}/splice_vae/psi.h5ad"}
splice_vae_differential: {<<: *optional_table, filepath: "${globals:splicing_output}/splice_vae/differential.csv"}
splice_vae_metrics: {<<: *metrics, filepath: "${globals:splicing_output}/splice_vae/metrics.json"}
splice_vae_report: {<<: *report, filepath: "${globals:splicing_output}/splice_vae/report.html"}

# splice_vae_predict
new_junctions:
  type: cellweave.datasets.sources.NewJunctionsDataset
  filepath: ${globals:input}
  counts_layer: ${globals:counts_layer}
  metadata: *in_input
splice_vae_reference: {<<: *reference, filepath: "${globals:reference}", pipeline: splice_vae}
splice_vae_predict_embedding: {<<: *arrays, filepath: "${globals:splicing_output}/splice_vae_predict/embedding.npz"}
splice_vae_predict_cells: {<<: *cells, filepath: "${globals:splicing_output}/splice_vae_predict/cells.h5ad"}
splice_vae_predict_psi: {<<: *psi, filepath: "${globals:splicing_output}/splice_vae_predict/psi.h5ad"}
splice_vae_predict_differential: {<<: *optional_table, filepath: "${globals:splicing_output}/splice_vae_predict/differential.csv"}
splice_vae_predict_metrics: {<<: *metrics, filepath: "${globals:splicing_output}/splice_vae_predict/metrics.json"}
splice_vae_predict_report: {<<: *report, filepath: "${globals:splicing_output}/splice_vae_predict/report.html"}

# Named so that Kedro-Viz puts the layers in order.
supervised_input: {<<: *shared, metadata: *in_prepared}
splice_vae_input: {<<: *shared, metadata: *in_prepared}
hvae_predict_input: {<<: *shared, metadata: *in_prepared}
supervised_predict_input: {<<: *shared, metadata: *in_prepared}
velocity_predict_input: {<<: *shared, metadata: *in_prepared}
splice_vae_predict_input: {<<: *shared, metadata: *in_prepared}
moments: {<<: *shared, metadata: *in_prepared}
mapped_cells: {<<: *shared, metadata: *in_results}
own_labels: {<<: *shared, metadata: *in_results}
new_labels: {<<: *shared, metadata: *in_results}

# What passes between nodes is shared, since a copy would double the count matrix.
"{in_memory}": *shared
