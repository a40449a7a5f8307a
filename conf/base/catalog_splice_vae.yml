splice_vae.dropped_junctions:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.splicing}/splice_vae/dropped_junctions.csv
  metadata: {kedro-viz: {layer: prepared}}
splice_vae.model:
  type: cellweave.shell.datasets.results.CheckpointDataset
  filepath: ${globals:outputs.splicing}/splice_vae/model.safetensors
  metadata: {kedro-viz: {layer: model}}
splice_vae.history:
  type: cellweave.shell.datasets.results.HistoryDataset
  filepath: ${globals:outputs.splicing}/splice_vae/history.csv
  metadata: {kedro-viz: {layer: model}}
splice_vae.hidden_events:
  type: cellweave.shell.datasets.results.JsonDataset
  filepath: ${globals:outputs.splicing}/splice_vae/hidden_events.json
  metadata: {kedro-viz: {layer: model}}
splice_vae.embedding:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:outputs.splicing}/splice_vae/embedding.npz
  metadata: {kedro-viz: {layer: results}}
splice_vae.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:outputs.splicing}/splice_vae/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae.psi:
  type: cellweave.shell.datasets.psi.PSIDataset
  filepath: ${globals:outputs.splicing}/splice_vae/psi.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae.differential:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.splicing}/splice_vae/differential.csv
  metadata: {kedro-viz: {layer: results}}
splice_vae.expression:
  type: cellweave.shell.datasets.results.QueryDataset
  filepath: ${globals:outputs.splicing}/splice_vae/expression.h5ad
  metadata: {kedro-viz: {layer: results}}
splice_vae.within_types:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.splicing}/splice_vae/within_types.csv
  metadata: {kedro-viz: {layer: results}}
splice_vae.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.splicing}/splice_vae/metrics.json
  metadata: {kedro-viz: {layer: reports}}
splice_vae.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.splicing}/splice_vae/report.html
  metadata: {kedro-viz: {layer: reports}}
splice_vae.input: {type: MemoryDataset, copy_mode: assign, metadata: {kedro-viz: {layer: prepared}}}
