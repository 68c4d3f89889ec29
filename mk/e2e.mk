# The end-to-end tests, on the host, under sanitizers and in guests. They compile their workloads
# themselves: see tests/harness/workloads.py.
#
#   make test-e2e TESTS='tests/e2e/test_stacks.py -k whole'
#   make test-vm KERNELS=6.1 TESTS='-k whole'

KERNELS ?= 6.1 6.12
# Tests that run at once; with 0 they run in pytest's own process. See tests/harness/sharing.py.
WORKERS ?= $(shell nproc)
E2E_PYTEST = -m pytest $(if $(filter-out 0,$(WORKERS)),--numprocesses=$(WORKERS) --dist=loadgroup)

# Each tests/tools/NAME.c is a program for these tests, linked with the library.
TEST_TOOLS := $(patsubst tests/tools/%.c,$(B)/tools/%,$(wildcard tests/tools/*.c))

$(B)/tools/%: $(B)/obj/tests/tools/%.o $(LIBRARY)
	$(link)

# As a shared library beside ASan's, gcc's UBSan ignores log_path, and tests/harness/sanitized would
# miss its reports. clang has no such flags, and links its runtimes in anyway.
ifneq ($(SANITIZE),)
$(PROGRAMS): private ALL_LDFLAGS += $(if $(findstring clang,$(shell $(CC) --version)),,\
	-static-libasan -static-libubsan -static-libtsan)
endif

.PHONY: e2e-programs test-e2e test-asan test-tsan test-vm

e2e-programs: all $(TEST_TOOLS) $(B)/bench/many_events

test-e2e: e2e-programs
	$(Q)$(RUN_AS_ROOT) $(E2E_PYTEST) $(TESTS)

test-asan test-tsan: test-%:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) e2e-programs
	$(Q)$(SUBMAKE) $(if $(filter asan,$*),$(ASAN_BUILD),$(TSAN_BUILD)) all
	$(Q)$(AS_ROOT) tests/harness/sanitized build/$* $(PYTHON) $(E2E_PYTEST) $(TESTS)

test-vm:
	$(Q)$(INSTALL_DEPS) build test vm
	$(Q)$(SUBMAKE) e2e-programs
	$(Q)$(HARNESS_ENV) $(PYTHON) -m vm --kernels '$(KERNELS)' -- $(TESTS)
