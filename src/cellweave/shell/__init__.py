"""All that ties the pipelines to Kedro, an output folder and MLflow."""
