PYTHON ?= python3
PYTHON_OLDEST ?= python3.10
CONDA ?= micromamba
GPU_PYTHON ?= 3.12
GPU_OUT ?= build
BIN := .venv/bin
FOLDERS := cases implementations reports harness
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BENCHMARK := PYTHONPATH=tests $(BIN)/python tests/benchmarks
CUDNN := build/cudnn/nvidia/cudnn/lib/libcudnn.so.9
CUDNN_LEGACY := build/cudnn8/nvidia/cudnn/lib/libcudnn.so.8

.PHONY: demo test lint matrix docs system test-cudnn test-models test-install test-oldest test-tf1
.PHONY: test-phones test-recurrences gpu gpu-kit gpu-rehearsal
.PHONY: bench bench-calibration bench-diagnosis bench-flakiness bench-narrow bench-recurrences bench-outputs
.PHONY: bench-whole bench-training

demo: .venv/installed
	mkdir -p build
	$(BIN)/rnnparity impact --html build/demo.html
	@echo "The report is build/demo.html"

# Compiled first, since the tests start hundreds of processes.
test: .venv/installed system build/triton/installed
	$(BIN)/python -m compileall -q $(FOLDERS)
	$(BIN)/python -m pytest -n 2 --dist loadgroup

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[all,dev]'
	touch $@

# Apart from .venv, so that only the tests of kernels import it. torch would import it in every process that compiles.
build/triton/installed: | .venv/installed
	$(INSTALL) --upgrade --no-deps --target $(@D) triton==3.9.0
	touch $@

# The tests open the reports in Chromium, and compile the C example.
system:
	@missing="$$(command -v cc >/dev/null || echo gcc libc6-dev) $$(command -v chromium >/dev/null || echo chromium)"; \
	if [ "$$missing" != " " ]; then \
		sudo=$$([ $$(id -u) = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq $$missing; \
	fi

# The source under the name that it installs as, for the linters and for a tree that is not installed.
.PHONY: build/view
build/view:
	mkdir -p $@/rnnparity
	$(foreach folder,$(FOLDERS),ln -sfn ../../../$(folder) $@/rnnparity/$(folder);)
	ln -sf $(addprefix ../../../,$(wildcard toplevel/*.py)) $@/rnnparity

lint: .venv/installed build/view
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/view $(BIN)/mypy --strict -p rnnparity
	PYTHONPATH=build/view $(BIN)/lint-imports

# Its sides and its baseline are in pyproject.toml. MATRIX=--quick leaves out their other code paths.
matrix: .venv/installed
	mkdir -p build
	$(BIN)/rnnparity matrix $(MATRIX) --json build/matrix.json --html build/matrix.html --junit build/matrix.xml

docs: matrix
	$(BIN)/python tests/generate_docs.py build/matrix.json

# With a GPU, cuDNN also needs cuBLAS, which comes as its dependency.
$(CUDNN): | .venv/installed
	$(INSTALL) $$(command -v nvidia-smi >/dev/null || echo --no-deps) --target build/cudnn nvidia-cudnn-cu12==9.29.0.40

$(CUDNN_LEGACY): | .venv/installed
	$(INSTALL) --no-deps --target build/cudnn8 nvidia-cudnn-cu12==8.9.7.29

test-cudnn: .venv/installed $(CUDNN) $(CUDNN_LEGACY)
	RNNPARITY_CUDNN=$(CUDNN) RNNPARITY_CUDNN_LEGACY=$(CUDNN_LEGACY) $(BIN)/python -m pytest -m cudnn tests/implementations/cudnn

test-models: .venv/installed
	$(BIN)/python -m pytest -m fetched

# Without their dependencies, which would bring a second torch and kernels for a GPU.
build/recurrences/installed: tests/recurrences.txt | .venv/installed
	$(INSTALL) --upgrade --no-deps --target $(@D) --requirement $<
	touch $@

test-recurrences: build/recurrences/installed
	HF_HUB_OFFLINE=1 $(BIN)/python -m pytest -m recurrences -o pythonpath='tests build/recurrences' tests/harness/commands

test-install: .venv/installed
	$(BIN)/python -m pytest -m install tests/test_install.py

# The lower bounds in pyproject.toml, all at once. They are installed first, and rnnparity must leave them alone.
# pip would search for many minutes.
test-oldest: IN_OLDEST = build/oldest/bin/uv pip install --quiet --python build/oldest/bin/python
test-oldest:
	test -x build/oldest/bin/python || $(PYTHON_OLDEST) -m venv build/oldest
	build/oldest/bin/pip install --quiet uv
	$(IN_OLDEST) --requirement tests/oldest.txt pytest pytest-xdist
	$(IN_OLDEST) --editable '.[torch,tensorflow,jax,onnx,data,hypothesis]'
	build/oldest/bin/python -m pytest -n 2 --dist loadgroup -m oldest tests/test_oldest.py

# An environment on top of .venv, since ExecuTorch brings much that nothing else needs.
build/phones/installed: pyproject.toml constraints.txt | .venv/installed
	$(BIN)/python -m venv --without-pip build/phones
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> $$(echo build/phones/lib/*/site-packages)/base.pth
	build/phones/bin/python -m pip install --quiet --constraint constraints.txt executorch ncnn pnnx MNN
	touch $@

test-phones: build/phones/installed
	build/phones/bin/python -m pytest -m phones tests/harness/commands/compare/whole/test_phone_runtimes.py

build/tf1/installed:
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/build/tf1 --channel conda-forge python=3.7 pip
	build/tf1/bin/python -m pip install --quiet tensorflow==1.15.5 'protobuf<3.21'
	touch $@

test-tf1: .venv/installed build/tf1/installed
	RNNPARITY_TF1=$(CURDIR)/build/tf1/bin/python $(BIN)/python -m pytest -m tf1 tests/harness/opening/test_interpreters.py tests/harness/commands/training

# What a GPU host with NumPy and ml_dtypes lacks. Copy the tree there with build/gpu-kit, and run `make gpu`.
gpu-kit: .venv/installed
	$(INSTALL) --upgrade --no-compile --only-binary :all: --python-version $(GPU_PYTHON) --target build/gpu-kit \
		jinja2 msgspec rich threadpoolctl typer typing-extensions

gpu: build/view
	PYTHONPATH=$(CURDIR)/build/view:$(CURDIR)/build/gpu-kit $(PYTHON) -m rnnparity gpu \
		--json $(GPU_OUT)/gpu.json --html $(GPU_OUT)/gpu.html --record $(GPU_OUT)/gpu.npz $(GPU)

# `make gpu` on the CPU, from a bare copy of the last commit, in an environment like such a host's.
gpu-rehearsal: gpu-kit
	test -x build/host/bin/python || python$(GPU_PYTHON) -m venv build/host
	build/host/bin/pip install --quiet 'torch==2.11.*' 'jax==0.11.*' flax nvidia-cudnn-cu13
	rm -rf build/bare && mkdir -p build/bare/build && git archive HEAD | tar -x -C build/bare
	cp -r build/gpu-kit build/bare/build
	$(MAKE) -C build/bare gpu PYTHON=$(CURDIR)/build/host/bin/python GPU=--rehearse

# Compiled first, as an installed package would be.
bench: .venv/installed
	$(INSTALL) polygraphy psutil
	$(BIN)/python -m compileall -q $(FOLDERS)
	$(BENCHMARK)/speed.py

bench-outputs: .venv/installed
	$(BENCHMARK)/outputs.py

bench-whole: .venv/installed
	$(INSTALL) polygraphy
	$(BENCHMARK)/whole.py

bench-narrow: .venv/installed
	$(BENCHMARK)/narrow_layers.py
	$(BENCHMARK)/decoder_speed.py

bench-training: .venv/installed
	$(BENCHMARK)/training_speed.py
	$(BENCHMARK)/training_causes.py

bench-calibration bench-diagnosis bench-flakiness bench-recurrences: bench-%: .venv/installed
	$(BENCHMARK)/$*.py
