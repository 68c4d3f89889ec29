# Unit tests: each tests/unit/test_NAME.c is a cmocka program, linked with the other files there.
# The end-to-end tests compile their workloads themselves: see tests/e2e/support.py.

PYTEST ?= /usr/bin/python3 -m pytest
UNIT_TESTS := $(patsubst tests/unit/%.c,$(B)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(B)/obj/tests/unit/test_%,$(call objects,tests/unit))

$(B)/unit/%: $(B)/obj/tests/unit/%.o $(B)/libunit.a $(LIBRARY)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $^ -lcmocka $(LIBS)

$(B)/libunit.a: $(UNIT_SUPPORT)
	$(call say,AR)
	$(Q)$(RM) $@ && $(AR) qcs $@ $^

.PHONY: test-unit run-unit

# `make test-unit UNIT=units` runs one.
test-unit:
	$(Q)$(MAKE) --no-print-directory B=build/asan SANITIZE=address,undefined CFLAGS='-O1 -g' run-unit

run-unit: $(if $(UNIT),$(B)/unit/test_$(UNIT),$(UNIT_TESTS))
	$(Q)status=0; for test in $^; do $$test || status=1; done; exit $$status
