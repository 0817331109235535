# Each target sets up what it needs, under .venv and build.
# To use an environment that has PyTorch already, name it: make test VENV=/path/to/env

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
# See docs/internals/development.md. For example, -DGEMCUT_CUDA=ON builds CUDA without a GPU.
CMAKE_ARGS ?=
export CMAKE_ARGS
FAMILY ?= sort
# OFF sanitizes the kernels of every instruction set, which takes minutes longer.
SANITIZES_NATIVE_ISA ?= ON
# GoogleTest filters, for the tests that take minutes under sanitizers or emulation.
SANITIZED_TESTS ?= -*Million*:*.ManyRows*:*SeveralLevels*
ARM_TESTS ?= -*.Seeded*:*Large*:*.Long*:*Million*:*.ManyRows*:*EachPowerOfTwo*:*SeveralLevels*:*.EveryForm*
# The wheel gets a ready adapter for the PyTorch of each of these Pythons.
WHEEL_PYTHONS ?=
# Code for sm_80 also runs on sm_86 and sm_89. The last one includes PTX, for later chips.
WHEEL_ARCHITECTURES ?= 80-real;90-real;100-real;120
export PATH := $(abspath $(VENV))/bin:$(PATH)

python := $(VENV)/bin/python
tools := 'scikit-build-core>=0.11' 'nanobind>=2.10' cmake ninja
need = command -v $(1) >/dev/null || { echo "gemcut needs $(2), and '$(1)' is not on PATH." >&2; exit 1; }

# Progress shows only with --verbose. The compilers don't share make's count of jobs.
package = MAKEFLAGS= CMAKE_ARGS="-DCMAKE_INSTALL_MESSAGE=NEVER $(1) $(CMAKE_ARGS)" \
  $(python) -m pip install --verbose --no-build-isolation -Cbuild-dir=$(BUILD)/package

.PHONY: demo demo-torch demo-package test test-core test-family test-sanitized test-python test-arm \
  test-gpu coverage bench-cpp install install-tests lint wheel

demo: $(VENV)/.gemcut-tools
	$(MAKE) --no-print-directory --jobs=2 demo-torch demo-package
	$(python) -m gemcut bench --no-peers --name sort-rows-1024 topk-experts max-columns triu-transposed \
	  randperm-1m unique-labels sample-1-peaked index-rows-3
	$(python) benchmarks/side_by_side.py examples/rank_clicks.py

demo-torch:
	$(python) -m pip install --no-compile 'torch>=2.10'

demo-package:
	$(call package,-DGEMCUT_CUDA=NATIVE -DGEMCUT_NATIVE_ISA=ON -DGEMCUT_TESTS=OFF) .

test: test-core test-sanitized test-python

$(python):
	@$(call need,$(PYTHON),Python 3.10 or later)
	$(PYTHON) -m venv $(VENV) || { rm -f $(python); \
	  echo "gemcut needs Python's venv module (Debian: python3-venv)." >&2; exit 1; }

$(VENV)/.gemcut-tools: Makefile | $(python)
	@$(call need,$(or $(firstword $(CXX)),c++),a C++20 compiler (Debian: g++))
	$(python) -m pip install $(tools)
	touch $@

install: $(VENV)/.gemcut-tools
	$(call package,-DGEMCUT_CUDA=AUTO -DGEMCUT_NATIVE_ISA=OFF -DGEMCUT_TESTS=OFF) '.[torch]'

wheel: $(VENV)/.gemcut-tools
	$(python) -m pip install --quiet 'auditwheel>=6.4' patchelf wheel
	MAKEFLAGS= CUDAARCHS='$(WHEEL_ARCHITECTURES)' CMAKE_ARGS="-DGEMCUT_CUDA=ON $(CMAKE_ARGS)" \
	  packaging/build-wheel $(BUILD)/wheel $(WHEEL_PYTHONS)

# The C++ tests are built beside the package, so that the kernels are compiled once.
install-tests: $(VENV)/.gemcut-tools
	$(call package,-DGEMCUT_CUDA=NATIVE -DGEMCUT_NATIVE_ISA=OFF -DGEMCUT_TESTS=ON) '.[test]'

test-core: install-tests
	tests/run-in-shards $(BUILD)/package/tests/cpp/gemcut_tests

# For work on a kernel: builds and tests one family, without its longest cases.
test-family: $(VENV)/.gemcut-tools
	cmake -S . -B $(BUILD)/$(FAMILY) -G Ninja -DGEMCUT_TESTS=ON -DGEMCUT_FAMILIES=$(FAMILY) \
	  -DGEMCUT_CUDA=NATIVE $(CMAKE_ARGS)
	cmake --build $(BUILD)/$(FAMILY)
	tests/run-in-shards $(BUILD)/$(FAMILY)/tests/cpp/gemcut_tests --gtest_filter='$(SANITIZED_TESTS)'

test-sanitized: $(VENV)/.gemcut-tools
	cmake -S . -B $(BUILD)/sanitized -G Ninja -DGEMCUT_TESTS=ON -DGEMCUT_SANITIZE=ON -DGEMCUT_CUDA=OFF \
	  -DGEMCUT_NATIVE_ISA=$(SANITIZES_NATIVE_ISA)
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
