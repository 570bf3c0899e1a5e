PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml meson.build $(shell find _ext src -type f -not -name '*.pyc')
INSTALL := $(BIN)/pip install --quiet --no-build-isolation
SANITIZED := $(abspath build/sanitized)
export PATH := $(BIN):$(PATH)

.PHONY: study test bench lint sanitize clean

study: $(VENV)/.built
	$(BIN)/robic study $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/pytest benchmarks --benchmark-quiet $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint _ext/*.pyx _ext/*.pxd _ext/*.pxi
	$(BIN)/mypy

# The tests, on a build with bounds checks, AddressSanitizer and UBSan. Needs gcc on Linux.
sanitize: $(VENV)/.dev
	CC=gcc $(INSTALL) --no-deps --upgrade --target $(SANITIZED) -Cbuild-dir=build/sanitize \
	  -Csetup-args=-Dbounds_checks=true -Csetup-args=-Db_sanitize=address,undefined \
	  -Csetup-args=-Db_lundef=false -Csetup-args=-Doptimization=1 \
	  -Csetup-args=-Dc_args=-fsanitize=float-cast-overflow .
	PYTHONPATH=$(SANITIZED) PYTHONMALLOC=malloc OPENBLAS_NUM_THREADS=1 \
	  LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1 \
	  $(BIN)/pytest --capture=sys $(ARGS)

clean:
	rm -rf $(VENV) build

$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --group build
	touch $@

$(VENV)/.built: $(VENV)/.tools $(SOURCES)
	$(INSTALL) -Cbuild-dir=build/release .
	touch $@

$(VENV)/.dev: $(VENV)/.built
	$(INSTALL) -Cbuild-dir=build/release --group dev '.[formula,plot,sklearn]'
	touch $@
