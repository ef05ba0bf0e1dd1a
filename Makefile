PYTHON ?= python3
BIN := .venv/bin
# Old enough that its output loads beside protobuf 5. It would pin the runtime, so it lives apart.
PROTOC := grpcio-tools==1.64.3

.PHONY: run demo install test lint proto

run: .venv/.installed  ## Test this machine with the quick plan
	@$(BIN)/seatrial run --plan quick

demo: .venv/.installed  ## The dashboard, on a simulated fleet with a few faults
	@SEATRIAL_HOME=.venv/demo $(BIN)/seatrial simulate --nodes 64 --plan llm --speed 4 --top \
		--fault slow:sim0003/gpu2=0.15 --fault crash:sim0021/gpu5 --fault hang:sim0040/gpu0 --fault offline:sim0057

install: .venv/.installed

test: .venv/.installed-dev  ## Five files at a time, since the long tests mostly wait
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 5 --dist loadfile --no-loadscope-reorder

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv/.installed-dev  ## Regenerate the protobuf code
	PYTHONPATH=.venv/protoc $(BIN)/python -m grpc_tools.protoc -Iproto \
		--python_out=proto --pyi_out=proto proto/seatrial_proto/v1/*.proto

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	$(BIN)/pip install -q --no-deps --only-binary :all: --upgrade --target .venv/protoc $(PROTOC) \
		|| echo "No $(PROTOC) for this Python: the test of the generated code will be skipped."
	@touch $@
