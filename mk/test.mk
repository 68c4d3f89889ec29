# Unit tests: each tests/unit/test_NAME.c is a cmocka program, linked with the other files there.
# The end-to-end tests compile their workloads themselves: see tests/harness/workloads.py.
#
#   make test-unit UNIT=base
#   make test-e2e TESTS='tests/e2e/test_sampling.py -k whole'
#   make test-vm KERNELS=6.1 TESTS='-k whole'

UNIT_TESTS := $(patsubst tests/unit/%.c,$(B)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(B)/obj/tests/unit/test_%,$(call objects,tests/unit))
SEEDS := build/seeds
KERNELS ?= 6.1 6.12

asan_build := B=build/asan SANITIZE=address,undefined CFLAGS='-O1 -g'
tsan_build := B=build/tsan SANITIZE=thread CFLAGS='-O1 -g'

# As a shared library beside ASan's, gcc's UBSan ignores log_path, and tests/harness/sanitized would
# miss its reports. clang has no such flags, and links its runtimes in anyway.
ifneq ($(SANITIZE),)
$(PROGRAMS): private ALL_LDFLAGS += $(if $(findstring clang,$(shell $(CC) --version)),,\
	-static-libasan -static-libubsan -static-libtsan)
endif

$(B)/unit/%: $(B)/obj/tests/unit/%.o $(B)/libunit.a $(LIBRARY)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(objects_first) -lcmocka $(LIBS)

$(B)/libunit.a: $(UNIT_SUPPORT)
	$(call say,AR)
	$(Q)$(RM) $@ && $(AR) qcs $@ $^

# Each tests/tools/NAME.c is a program for the end-to-end tests, linked with the library.
TEST_TOOLS := $(patsubst tests/tools/%.c,$(B)/tools/%,$(wildcard tests/tools/*.c))

$(B)/tools/%: $(B)/obj/tests/tools/%.o $(LIBRARY)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(objects_first) $(LIBS)

e2e-programs: all $(TEST_TOOLS)

.PHONY: e2e-programs test test-unit run-unit test-e2e test-asan test-tsan test-vm

test:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) test-unit
	$(Q)$(SUBMAKE) test-e2e

test-unit:
	$(Q)$(SUBMAKE) $(asan_build) run-unit

run-unit: $(if $(UNIT),$(UNIT:%=$(B)/unit/test_%),$(UNIT_TESTS))
	$(Q)failed=; for test in $^; do \
		TRACECTL_SEEDS=$(abspath $(SEEDS)) $$test || failed="$$failed $$test"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }

test-e2e: e2e-programs
	$(Q)$(AS_ROOT) TRACECTL_BUILD=$(B) $(PYTHON) -m pytest $(TESTS)

test-asan test-tsan: test-%:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) e2e-programs
	$(Q)$(SUBMAKE) $($*_build) all
	$(Q)$(AS_ROOT) tests/harness/sanitized build/$* $(PYTHON) -m pytest $(TESTS)

test-vm:
	$(Q)$(INSTALL_DEPS) build test vm
	$(Q)$(SUBMAKE) e2e-programs
	$(Q)PYTHONPATH=$(CURDIR)/tests $(PYTHON) -m vm --kernels '$(KERNELS)' -- $(TESTS)
