# Every target sets up what it needs, in .venv. ARGS goes to pytest or to the benchmarks.
PYTHON ?= python3
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
BIN := $(CURDIR)/.venv/bin
PIP_INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
SOURCES := go.mod go.sum pyproject.toml setup.py $(wildcard *.go) \
	$(shell find connectors engine input internal output processor python -type f \( -name '*.go' -o -name '*.py' \))

export CGO_ENABLED := 0
export PATH := $(BIN):$(PATH)
# The tests must see the installed wheel and nothing else.
unexport PYTHONPATH
# golangci-lint caches findings with their paths, so a shared cache reports those of another checkout.
export GOLANGCI_LINT_CACHE := $(CURDIR)/build/golangci-lint

.PHONY: run test test-all lint bench soak generate wheels clean
.NOTPARALLEL:

run: .venv/installed
	"$(BIN)/rp-connect-python" run examples/orders.yaml

test: .venv/installed .venv/group-test
	go test -trimpath -shuffle=on ./...
	"$(BIN)/pytest" -m "not full and not soak" $(ARGS)

# Needs micromamba, and a C compiler for the race detector. Takes in real brokers and other Pythons.
test-all: .venv/installed .venv/group-test
	for python in $$("$(BIN)/python" scripts/conda_python.py); do \
		"$$python" -m pip install --quiet --no-deps --force-reinstall build/wheel/*.whl || exit; \
	done
	CGO_ENABLED=1 go test -trimpath -shuffle=on -race ./...
	"$(BIN)/pytest" -m "not soak" $(ARGS)

soak: .venv/installed .venv/group-test
	"$(BIN)/pytest" -m soak -s $(ARGS)

lint: .venv/installed .venv/group-lint
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	GOFLAGS=-trimpath $(GOLANGCI_LINT) run

bench: .venv/installed .venv/group-bench
	set -f; "$(BIN)/python" -m benchmarks $(ARGS)

generate: .venv/installed .venv/group-lint
	go generate ./...
	"$(BIN)/python" scripts/generate_reference.py

# The sdist and a wheel for each platform, in dist/.
wheels: .venv/group-build
	"$(BIN)/python" -m build --sdist
	for os in linux darwin; do for arch in amd64 arm64; do \
		GOOS=$$os GOARCH=$$arch "$(BIN)/python" -m build --wheel || exit; \
	done; done

clean:
	rm -rf .venv build dist python/*.egg-info python/rp_connect/bin

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) "pip>=25.1"
	touch $@

.venv/group-%: pyproject.toml .venv/created
	$(PIP_INSTALL) --group $*
	touch $@

# The first install brings the dependencies. The second replaces an older build of the same version.
.venv/installed: $(SOURCES) .venv/created
	@echo "Building the wheel. The first time takes a few minutes."
	rm -rf build/wheel
	"$(BIN)/python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheel .
	$(PIP_INSTALL) build/wheel/*.whl
	$(PIP_INSTALL) --no-deps --force-reinstall build/wheel/*.whl
	touch $@
