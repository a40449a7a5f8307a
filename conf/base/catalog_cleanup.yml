cleanup.source_embedding:
  type: cellweave.shell.datasets.earlier.EmbeddingDataset
  filepath: ${globals:output}/${globals:cleanup.source}/embedding.npz
  metadata: {kedro-viz: {layer: results}}
cleanup.source_cells:
  type: cellweave.shell.datasets.earlier.EmbeddedCellsDataset
  filepath: ${globals:output}/${globals:cleanup.source}/cells.h5ad
  metadata: {kedro-viz: {layer: results}}
cleanup.source_origin:
  type: cellweave.shell.datasets.earlier.OriginDataset
  filepath: ${globals:output}/${globals:cleanup.source}/run.json
  metadata: {kedro-viz: {layer: results}}
cleanup.reference:
  type: cellweave.shell.datasets.earlier.StoredModelDataset
  filepath: ${globals:reference}
  pipeline: supervised
  metadata: {kedro-viz: {layer: input}}
cleanup.confidence:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/confidence.npz
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.filtered:
  type: cellweave.shell.datasets.results.NpzDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/filtered.npz
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.cells:
  type: cellweave.shell.datasets.results.H5adDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/cells.h5ad
  compressed: true
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.markers:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/markers.csv
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.dots:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/dot_plot.csv
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.clusters:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/clusters.csv
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.names:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/names.csv
  metadata: {kedro-viz: {layer: cleaned}}
cleanup.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/metrics.json
  metadata: {kedro-viz: {layer: reports}}
cleanup.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:output}/${globals:cleanup_folder}/report.html
  metadata: {kedro-viz: {layer: reports}}
