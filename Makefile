VENV ?= .venv
BIN := $(VENV)/bin
export MLFLOW_DISABLE_TELEMETRY := true
export KEDRO_DISABLE_TELEMETRY := true

.PHONY: install demo test test-slow lint mlflow viz picture api bench bench-quality constraints

install: $(VENV)/.with-dev

demo: install
	$(BIN)/kedro run
	$(BIN)/kedro run --pipeline supervised
	$(BIN)/kedro run --pipelines hvae_predict,supervised_predict --params reference=data/runs/demo-counts
	$(BIN)/kedro run --pipeline velocity
	$(BIN)/kedro run --pipeline velocity_predict --params reference=data/runs/demo-velocity
	$(BIN)/kedro run --pipeline splice_vae
	$(BIN)/kedro run --pipeline splice_vae_predict --params reference=data/runs/demo-splicing
	$(BIN)/kedro run --pipeline compare --params compare.covariates=donor
	@echo "Reports:" && ls data/runs/demo-*/*/report.html

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mlflow: install
	$(BIN)/cellweave mlflow

# Kedro-Viz has no switch for its version check at PyPI. A proxy without a host stops it.
viz: $(VENV)/.with-viz
	https_proxy=http:// $(BIN)/kedro viz run --host 127.0.0.1 --port 4141 --no-browser $(if $(OUTPUT),--params "output=$(OUTPUT)")

# The README's picture: the top of the demo's hvae report. Needs chromium.
picture: install
	$(BIN)/cellweave run --pipeline hvae
	$(BIN)/python docs/picture.py data/runs/demo-counts/hvae/report.html docs/demo.png

api: install
	$(BIN)/python docs/api.py > docs/api.md

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.table

bench-quality: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.integration
	$(BIN)/python -m benchmarks.biology
	$(BIN)/python -m benchmarks.grades
	$(BIN)/python -m benchmarks.clusters
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.cleanup
	$(BIN)/python -m benchmarks.junk
	$(BIN)/python -m benchmarks.names
	$(BIN)/python -m benchmarks.conditions
	$(BIN)/python -m benchmarks.whole_command
	$(BIN)/python -m benchmarks.labels
	$(BIN)/python -m benchmarks.novelty
	$(BIN)/python -m benchmarks.mapping
	$(BIN)/python -m benchmarks.reference_speed
	$(BIN)/python -m benchmarks.velocity
	$(BIN)/python -m benchmarks.velocity_speed
	$(BIN)/python -m benchmarks.splicing
	$(BIN)/python -m benchmarks.differential

constraints: install
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --upgrade \
		--no-header --no-annotate --quiet -o constraints.txt

$(VENV)/.with-%: pyproject.toml constraints.txt .python-version
	.ci/install $(VENV) --editable ".[$*]"
	touch $@
