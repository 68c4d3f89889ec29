# The runtimes' walkers as plain C, on saved memory. See tests/walkers.
#
#   make saved-walks WALKS=python     saves those of tests/fixtures/walks anew, as root

WALKER_OBJECTS := $(call objects,tests/walkers)

# As in BPF, where a word may be read at any offset of an array of bytes.
$(B)/obj/tests/walkers/walkers.o: private ALL_CFLAGS += -Wno-unused-parameter \
	-Wno-missing-prototypes -fno-strict-aliasing -fno-sanitize=alignment

$(B)/unit/test_walkers $(B)/fuzz_walkers $(B)/tools/save_walk: $(WALKER_OBJECTS)

.PHONY: saved-walks

saved-walks: e2e-programs
	$(Q)$(RUN_AS_ROOT) -m walkers.save $(WALKS)
