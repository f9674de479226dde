# Needs only Python and make. uv is fetched into .tools if it is missing, and finds Python 3.12.
UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt

.PHONY: setup demo test test-slow lint installs oldest docs examples notebooks calibrate trial bench pins

setup: .venv/dev

demo: .venv/base
	$(BIN)/python models/wine_clusters.py

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m slow

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel, and then the git URL, each installed in a new environment and run outside the checkout.
installs: | $(UV)
	set -e; uv="$$(command -v $(UV) | xargs realpath)"; away="$$(mktemp -d)"; trap 'rm -rf "$$away"' EXIT; \
	"$$uv" build --quiet --wheel --out-dir "$$away"; "$$uv" venv --quiet --python ">=3.12" "$$away/env"; cd "$$away"; \
	for source in ./*.whl "git+file://$(CURDIR)"; do \
		"$$uv" pip install --quiet --python env --constraints "$(CURDIR)/constraints.txt" --reinstall-package bayesmodels "$$source"; \
		env/bin/python -c "import bayesmodels as bm; bm.load(bm.linear.fit([1, 2, 4, 5], [2, 3, 9, 9]).save('fit.nc')).to_html('fit.html')"; \
	done

# The lowest versions that pyproject.toml admits, on a few quick tests that reach every library.
oldest: | $(UV)
	set -e; away="$$(mktemp -d)"; trap 'rm -rf "$$away"' EXIT; $(UV) venv --quiet --python 3.12 "$$away"; \
	$(UV) pip install --quiet --python "$$away" --resolution lowest-direct --editable ".[dask,polars,sklearn]" "pytest>=8.3" "pytest-xdist>=3.6"; \
	OMP_NUM_THREADS=1 "$$away/bin/pytest" tests/system/test_libraries.py

# The manual as a site, in site/. A warning is an error.
docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs/site . site
	@echo "Open site/index.html"

# Rewrites the outputs and pictures in the manual's pages.
examples: .venv/dev
	$(BIN)/python docs/site/examples.py

# Rewrites their outputs, and the gallery's pictures.
notebooks: .venv/dev
	$(BIN)/python docs/site/notebooks.py

# These rewrite their tables in docs/.
calibrate: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.calibration.defaults
	$(BIN)/python -m benchmarks.calibration.ranks
	$(BIN)/python -m benchmarks.calibration.evidence
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.calibration.checks
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.calibration.choice

trial: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.trial

bench: .venv/bench
	$(BIN)/python -m compileall -q src  # as an installed package has it
	$(BIN)/python -m benchmarks.speed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.first_use
	$(BIN)/python -m benchmarks.groups
	$(BIN)/python -m benchmarks.growth
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.calls
	$(BIN)/python -m benchmarks.streaming
	$(BIN)/python -m benchmarks.hidden_markov
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.survival
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.intermittent
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.placebos

# Rewrites the tested versions. The file holds versions only, and no download addresses.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-header --no-annotate pyproject.toml \
		--group dev --group bench --group docs --output-file constraints.txt

# pyenv's python3 refuses to start here unless it has the version in .python-version.
.tools/bin/uv:
	cd / && python3 -m pip install --quiet --disable-pip-version-check --target "$(CURDIR)/.tools" uv \
		|| (python3 -m venv "$(CURDIR)/.tools" && "$(CURDIR)/.tools/bin/pip" install --quiet uv)

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --python ">=3.12" .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable . --group demo && touch $@

.venv/dev: .venv/base
	$(INSTALL) --group dev && touch $@

.venv/bench: .venv/dev
	$(INSTALL) --group bench && touch $@

.venv/docs: .venv/base
	$(INSTALL) --group docs && touch $@
