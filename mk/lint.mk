# `make lint` checks everything; `make lint FILES='a.c b.py'` only those. A file that has passed
# clang-tidy is not checked again until it or one of its headers changes.

LINT_FOLDERS := bpf vmlinux userspace daemon ctl tests packaging .ci
FILES ?= $(shell find $(LINT_FOLDERS) -type f -not -name '*.pyc')

lint_c = $(filter %.c %.h %.cc %.hip,$(FILES))
lint_python = $(filter %.py,$(FILES))
lint_typed = $(filter-out tests/e2e/% tests/workloads/%,$(lint_python))
lint_shell = $(shell grep -IlE '^\#! ?/(usr/)?bin/(env )?(ba)?sh|^\# shellcheck shell=' $(FILES))
lint_page = $(filter $(PAGE)/script/%.js,$(FILES))
lint_layered = $(filter-out tests/% packaging/%,$(lint_c))
# The test kernel module compiles only inside a kernel's own build system.
lint_tidy = $(filter-out tests/vm/%,$(filter %.c,$(FILES)))

# The analyzer's default of 225,000 nodes a function takes ten times as long.
TIDY_FLAGS := -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=20000
tidy_cflags = $(if $(filter %.bpf.c,$<),$(BPF_CFLAGS),-std=gnu11 $(DEFINES) $(INCLUDES))

.PHONY: lint run-lint lint-format lint-layers lint-python lint-shell lint-page

lint:
	$(Q)$(INSTALL_DEPS) build lint
	$(Q)$(SUBMAKE) --keep-going --output-sync=target run-lint

ifneq ($(filter run-lint,$(MAKECMDGOALS)),)
run-lint: lint-format lint-layers lint-python lint-shell lint-page $(lint_tidy:%=build/lint/%.ok)
	@echo 'lint: $(words $(sort $(lint_c) $(lint_python) $(lint_shell) $(lint_page))) files are clean'

-include $(shell find build/lint -name '*.d' 2>/dev/null)
endif

lint-format:
	$(Q)$(if $(lint_c),clang-format --dry-run --Werror $(lint_c))

lint-layers:
	$(Q)$(PYTHON) -B -m doctest tests/lint/layers.py
	$(Q)$(PYTHON) tests/lint/layers.py $(lint_layered)

lint-python:
	$(Q)$(if $(lint_python),$(PYTHON) -m flake8 $(lint_python))
	$(Q)$(if $(lint_typed),$(PYTHON) -m mypy --strict --no-error-summary $(lint_typed))

lint-shell:
	$(Q)$(if $(lint_shell),shellcheck $(lint_shell))

# Debian's ESLint finds its own modules only with Debian's Node, unless it is told where they are.
lint-page:
	$(Q)$(if $(lint_page),tsc -p $(PAGE)/script/jsconfig.json)
	$(Q)$(if $(lint_page),NODE_PATH=/usr/share/nodejs eslint --format unix $(lint_page))

build/lint/%.ok: % .clang-tidy | $(SKELETONS)
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet $< -- $(tidy_cflags) $(TIDY_FLAGS)
	$(Q)$(CLANG) $(tidy_cflags) -w -M -MP -MT $@ -MF $(@:.ok=.d) $<
	@touch $@
