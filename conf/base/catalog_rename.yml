rename.names:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:output}/rename/names.csv
  metadata: {kedro-viz: {layer: cleaned}}
rename.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:output}/rename/metrics.json
  metadata: {kedro-viz: {layer: reports}}
rename.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:output}/rename/report.html
  metadata: {kedro-viz: {layer: reports}}
