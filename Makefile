PYTHON ?= python3
# Extras to install. CUDA's libraries come by default where there is an NVIDIA driver.
EXTRAS ?= $(if $(shell command -v nvidia-smi),cuda)
UV := .tools/bin/uv
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: run test test-slow bench lint env

run: env
	$(BIN)/python run.py $(ARGS)

test: env
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: env
	$(PYTEST) -m slow $(ARGS)

bench: env
	$(BIN)/python -m benchmarks $(ARGS)

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy does not know package-dir, so it meets runner/ under its import name.
	@mkdir -p build/mypy && ln -sfn ../../runner build/mypy/tfrig
	$(BIN)/mypy -p tfrig -p models -m run
	$(BIN)/mypy examples benchmarks

# Without bytecode, every import of TensorFlow takes twice as long.
env: $(UV)
	@test -d .venv || echo "Building the environment in .venv; the first time takes a few minutes."
	@$(UV) sync --quiet --locked --inexact --compile-bytecode --no-python-downloads \
		$(addprefix --extra ,$(EXTRAS))

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv==0.13.15
