PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench experiments mutants soak fuzz clean

demo: .venv/installed
	$(BIN)/minimr wordcount README.md docs/*.md --top 10
	$(BIN)/python examples/make_customers.py 50000 | $(BIN)/minimr train - --label left --folds 5

test: .venv/installed
	$(BIN)/pytest -n auto --dist worksteal

# mypy and import-linter see cli/ as minimr.cli only in an installed tree.
lint: .venv/installed
	$(BIN)/pip install --quiet -e '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build .venv/tree
	$(BIN)/pip install --quiet --no-deps --target .venv/tree .
	rm -rf build
	cd .venv/tree && ../bin/mypy --config-file ../../pyproject.toml -p minimr -p blockstore
	cd .venv/tree && ../bin/lint-imports --config ../../pyproject.toml

# minimr and the peers are installed apart, each as its users would have it.
bench:
	$(PYTHON) -m venv .venv/peers .venv/bench
	.venv/peers/bin/pip install --quiet -r benchmarks/requirements.txt
	.venv/bench/bin/pip install --quiet '.[dask,spark]'
	rm -rf build
	.venv/bench/bin/python benchmarks/run.py --peers-python .venv/peers/bin/python $(ARGS)

experiments:
	$(PYTHON) -m venv .venv/experiments
	.venv/experiments/bin/pip install --quiet '.[plots,weka]'
	rm -rf build
	.venv/experiments/bin/python benchmarks/experiments.py $(ARGS)

mutants: .venv/installed
	$(BIN)/python tests/mutants.py

soak: .venv/installed
	$(BIN)/python tests/soak.py $(ARGS)

fuzz: .venv/installed
	$(BIN)/python tests/fuzz.py 5000

clean:
	rm -rf .venv build dist *.egg-info

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[test]'
	touch $@
