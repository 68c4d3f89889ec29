# The daemon's own objects, for the programs that test them, and the stress program.

CONFIG_OBJECTS := $(patsubst %.c,$(B)/obj/%.o,daemon/config.c daemon/ini_file.c \
	$(wildcard daemon/push*.c))

$(B)/unit/test_config $(B)/fuzz_config: $(CONFIG_OBJECTS)
$(B)/fuzz_gate: $(B)/obj/daemon/gate.o

.PHONY: stress

# `make stress STRESS='--cycles 50 --at-once 8 --soak 60'` is a short one.
stress: all
	$(Q)$(AS_ROOT) TRACECTL_BUILD=$(B) PYTHONPATH=$(CURDIR)/tests $(PYTHON) -m stress $(STRESS)
