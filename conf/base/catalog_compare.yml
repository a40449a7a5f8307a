compare.cleaned:
  type: cellweave.shell.datasets.study.CleanedCellsDataset
  output: ${globals:outputs.study}
  metadata: {kedro-viz: {layer: cleaned}}
compare.origin:
  type: cellweave.shell.datasets.study.StudyOriginDataset
  source: ${globals:input}
  output: ${globals:outputs.study}
  metadata: {kedro-viz: {layer: input}}
compare.genes:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.study}/compare/genes.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.events:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.study}/compare/events.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.gene_sets:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.study}/compare/gene_sets.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.abundance:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.study}/compare/abundance.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.samples:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.study}/compare/samples.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.cell_counts:
  type: cellweave.shell.datasets.results.TableDataset
  filepath: ${globals:outputs.study}/compare/cell_counts.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.by_sample:
  type: cellweave.shell.datasets.results.OptionalTableDataset
  filepath: ${globals:outputs.study}/compare/by_sample.csv
  metadata: {kedro-viz: {layer: cleaned}}
compare.metrics:
  type: cellweave.shell.datasets.results.MetricsDataset
  filepath: ${globals:outputs.study}/compare/metrics.json
  metadata: {kedro-viz: {layer: reports}}
compare.report:
  type: cellweave.shell.datasets.results.ReportDataset
  filepath: ${globals:outputs.study}/compare/report.html
  metadata: {kedro-viz: {layer: reports}}
