# `make bench BENCH='sampling calls' RUNS=3` runs some of tests/bench/bench_TOPIC.py.
# A C file there is a program for them to run: tests/bench/NAME.c becomes build/bench/NAME.

BENCH_PROGRAMS := $(patsubst tests/bench/%.c,$(B)/bench/%,$(wildcard tests/bench/*.c))

$(B)/bench/%: $(B)/obj/tests/bench/%.o $(LIBRARY)
	$(link)

$(B)/bench/push_containers: $(PUSH_OBJECTS)

.PHONY: bench bench-programs

bench:
	$(Q)$(INSTALL_DEPS) build bench field
	$(Q)$(SUBMAKE) bench-programs
	$(Q)$(RUN_AS_ROOT) -m bench $(if $(RUNS),--runs $(RUNS)) $(BENCH)

bench-programs: all $(BENCH_PROGRAMS)
