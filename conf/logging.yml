version: 1
disable_existing_loggers: false
formatters:
  plain:
    format: "%(asctime)s  %(message)s"
    datefmt: "%H:%M:%S"
handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stderr
loggers:
  cellweave:
    level: INFO
  # Set this to INFO to follow each node and dataset.
  kedro:
    level: CRITICAL
  # Its hooks warn of each run that its Workflow view cannot show.
  kedro_viz:
    level: ERROR
root:
  handlers: [console]
