splice_vae_predict.reference:
  type: cellweave.shell.datasets.earlier.ReferenceDataset
  filepath: ${globals:reference}
  pipeline: splice_vae
  metadata: {kedro-viz: {layer: input}}
splice_vae_predict.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/embedding.npz
  metadata: {kedro-viz: {layer: results}}
splice_vae_predict.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae_predict.psi:
  type: cellweave.shell.datasets.psi.PSIDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/psi.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae_predict.differential:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/differential.csv
  metadata: {kedro-viz: {layer: results}}
splice_vae_predict.expression:
  type: cellweave.shell.datasets.results.QueryDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/expression.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae_predict.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/metrics.json
  metadata: {kedro-viz: {layer: reports}}
splice_vae_predict.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.splicing-query}/splice_vae_predict/report.html
  metadata: {kedro-viz: {layer: reports}}
splice_vae_predict.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
