# Needs only Python 3.11+ and make. uv goes into .uv, and everything else into .venv.
PYTHON ?= python3
UV_VERSION := 0.14.0
UV := .uv/$(UV_VERSION)/bin/uv

.PHONY: demo test lint benchmark install

demo: install
	.venv/bin/ratoon demo $(if $(PHOTOS),"$(PHOTOS)") $(ARGS)

test: install
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

benchmark: install
	.venv/bin/python -m benchmarks.production $(ARGS)

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# An existing .venv keeps its Python, and any package that was added to it.
install: $(UV)
	$(UV) sync --locked --inexact --python "$(if $(wildcard .venv/bin/python),.venv/bin/python,$(PYTHON))"

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Ratoon needs Python 3.11 or later; name one, as in: make demo PYTHON=python3.11" >&2; exit 1; }
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then \
		$(PYTHON) -m venv .uv/$(UV_VERSION) && .uv/$(UV_VERSION)/bin/python -m pip install --quiet uv==$(UV_VERSION); \
	else \
		echo "$(PYTHON) has no ensurepip, so it cannot install uv; on Debian or Ubuntu: sudo apt install python3-venv" >&2; \
		exit 1; \
	fi
	@echo '*' > .uv/.gitignore
