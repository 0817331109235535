# Each target sets up what it needs, under .venv and build.
# To use an environment that has PyTorch already, name it: make test VENV=/path/to/env

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
# For example -DGEMCUT_CUDA=OFF, or -DCMAKE_CUDA_ARCHITECTURES=90-real for one kind of GPU.
CMAKE_ARGS ?=
export CMAKE_ARGS
# GoogleTest filters, for the tests that take minutes under sanitizers or emulation.
SANITIZED_TESTS ?= -*Million*:*.ManyRows*:*SeveralLevels*
ARM_TESTS ?= -*.Seeded*:*Large*:*.Long*:*Million*:*.ManyRows*:*EachPowerOfTwo*:*SeveralLevels*:*.EveryForm*
export PATH := $(abspath $(VENV))/bin:$(PATH)

python := $(VENV)/bin/python
tools := 'scikit-build-core>=0.11' 'nanobind>=2.10' cmake ninja
need = command -v $(1) >/dev/null || { echo "gemcut needs $(2), and '$(1)' is not on PATH." >&2; exit 1; }

.PHONY: demo test test-core test-sanitized test-python test-arm test-gpu coverage bench-cpp install install-tests lint

demo: install
	$(python) -m gemcut bench --name sort-flat-1m 'sort-vocab-[16]*' sort-rows-1024 tiny-sort

test: test-core test-sanitized test-python

$(python):
	@$(call need,$(PYTHON),Python 3.10 or later)
	$(PYTHON) -m venv $(VENV) || { rm -f $(python); \
	  echo "gemcut needs Python's venv module (Debian: python3-venv)." >&2; exit 1; }

$(VENV)/.gemcut-tools: Makefile | $(python)
	@$(call need,$(or $(firstword $(CXX)),c++),a C++20 compiler (Debian: g++))
	$(python) -m pip install --quiet $(tools)
	touch $@

package = $(python) -m pip install --no-build-isolation -Cbuild-dir=$(BUILD)/package

install: $(VENV)/.gemcut-tools
	$(package) '.[torch]'

# The C++ tests are built beside the package, so that the kernels are compiled once.
install-tests: $(VENV)/.gemcut-tools
	$(package) -Ccmake.define.GEMCUT_TESTS=ON '.[test]'

test-core: install-tests
	tests/run-in-shards $(BUILD)/package/tests/cpp/gemcut_tests

test-sanitized: $(VENV)/.gemcut-tools
	cmake -S . -B $(BUILD)/sanitized -G Ninja -DGEMCUT_TESTS=ON -DGEMCUT_SANITIZE=ON -DGEMCUT_CUDA=OFF
	cmake --build $(BUILD)/sanitized
	tests/run-in-shards $(BUILD)/sanitized/tests/cpp/gemcut_tests --gtest_filter='$(SANITIZED_TESTS)'

test-python: install-tests
	$(python) -m pytest -q

# The emulated core is the oldest that there is, so any later instruction fails.
test-arm: $(VENV)/.gemcut-tools
	@$(call need,aarch64-linux-gnu-g++,a cross compiler (Debian: g++-aarch64-linux-gnu))
	@$(call need,qemu-aarch64,an emulator (Debian: qemu-user))
	cmake -S . -B $(BUILD)/arm -G Ninja --toolchain cmake/aarch64-linux-gnu.cmake -DGEMCUT_TESTS=ON -DGEMCUT_CUDA=OFF
	cmake --build $(BUILD)/arm
	tests/run-in-shards qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu \
	  $(BUILD)/arm/tests/cpp/gemcut_tests --gtest_filter='$(ARM_TESTS)'

test-gpu: install-tests
	tests/run-on-gpu $(BUILD)/package/tests/cpp/gemcut_tests

coverage: $(VENV)/.gemcut-tools
	$(python) -m pip install --quiet 'coverage>=7.10' gcovr
	tests/measure-coverage $(BUILD)/coverage

bench-cpp: $(VENV)/.gemcut-tools
	cmake -S . -B $(BUILD)/benchmarks -G Ninja -DGEMCUT_BENCHMARKS=ON $(CMAKE_ARGS)
	cmake --build $(BUILD)/benchmarks
	$(BUILD)/benchmarks/benchmarks/gemcut_race

lint: install-tests
	$(python) -m pip install --quiet --upgrade ruff mypy clang-format clang-tidy
	.ci/lint $(BUILD)/lint
