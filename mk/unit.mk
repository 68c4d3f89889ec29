# Each tests/unit/test_NAME.c is a cmocka program, linked with the other C files there.
#
#   make test-unit UNIT=base

UNIT ?= $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(B)/obj/tests/unit/test_%,$(call objects,tests/unit))
# These run under TSan too.
THREADED_UNITS := base late_names replay store
# Where the tests leave inputs for the fuzzers.
SEEDS := build/seeds

.PHONY: test-unit run-unit

test-unit:
	$(Q)$(SUBMAKE) --keep-going --output-sync=target $(ASAN_BUILD) run-unit
	$(Q)$(SUBMAKE) --keep-going --output-sync=target $(TSAN_BUILD) run-unit \
		UNIT='$(filter $(THREADED_UNITS),$(UNIT))'

run-unit: $(UNIT:%=run-unit-%)

run-unit-%: $(B)/unit/test_%
	$(Q)TRACECTL_SEEDS=$(abspath $(SEEDS)) $< 2>&1

$(B)/unit/%: $(B)/obj/tests/unit/%.o $(B)/libunit.a $(LIBRARY)
	$(call link,-lcmocka)

$(B)/libunit.a: $(UNIT_SUPPORT)
	$(archive)

# The tests of modules that belong to a program, and so are not in the library.
$(B)/unit/test_access: $(B)/obj/daemon/captures/access.o $(CONFIG_OBJECTS)
$(B)/unit/test_config: $(CONFIG_OBJECTS)
$(B)/unit/test_presentation: $(B)/obj/ctl/terminal/columns.o
$(B)/unit/test_push: $(PUSH_OBJECTS)
$(B)/unit/test_retention: $(B)/obj/daemon/captures/retention.o
