# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target, linked with the other C files there.
#
#   make fuzz FUZZ=NAME FUZZ_SECONDS=600

FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 30
FUZZ_SUPPORT := $(filter-out $(B)/obj/tests/fuzz/fuzz_%,$(call objects,tests/fuzz))
FUZZ_BUILD = B=build/fuzz CC='$(CLANG)' SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -g'

.PHONY: fuzz run-fuzz

# The unit tests leave seeds, so they run first if a target has none and no recipe for them.
fuzz:
	$(Q)$(INSTALL_DEPS) build fuzz
	$(Q)$(if $(wildcard $(FUZZ:%=tests/fuzz/seeds_%.sh)),$(SUBMAKE) all)
	$(Q)$(if $(strip $(foreach name,$(FUZZ),\
		$(if $(wildcard $(SEEDS)/$(name) tests/fuzz/seeds_$(name).sh),,$(name)))),\
		$(SUBMAKE) test-unit)
	$(Q)$(SUBMAKE) --keep-going $(FUZZ_BUILD) run-fuzz

run-fuzz: $(FUZZ:%=run-fuzz-%)

run-fuzz-%: $(B)/fuzz_%
	$(Q)tests/fuzz/run $* $(FUZZ_SECONDS) $(FUZZ_FLAGS)

$(B)/fuzz_%: $(B)/obj/tests/fuzz/fuzz_%.o $(FUZZ_SUPPORT) $(LIBRARY)
	$(call link,-fsanitize=fuzzer)

$(B)/fuzz_config: $(CONFIG_OBJECTS)
$(B)/fuzz_bus_filter: $(B)/obj/daemon/bus/bus_filter.o
$(B)/fuzz_exports: $(call objects,ctl/modes ctl/views ctl/terminal ctl/command.c ctl/flags.c)
