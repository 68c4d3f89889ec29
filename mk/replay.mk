# Saving a capture's ring contents, and replaying them with no kernel. See tests/replay.

REPLAY_OBJECTS := $(call objects,tests/replay/replay.c tests/replay/recording.c)
SAVER := $(B)/tools/saving-tracectl

wrap = $(1:%=-Wl,--wrap=%)

$(SAVER): $(call objects,ctl tests/replay/save.c) $(LIBRARY)
	$(call link,$(call wrap,ring_take space_history_apply kernel_tables_want_process))

$(FIXTURES)/replayed: tests/fixtures/replayed.s
	$(call say,AS)
	$(Q)gcc -nostdlib -static-pie -Wl,-z,noseparate-code,--section-start=.text=0x800 -o $@ $<

$(B)/unit/test_replay: $(REPLAY_OBJECTS) | $(FIXTURES)/replayed
$(B)/unit/test_replay: private ALL_LDFLAGS += $(call wrap,symbols_load unwind_table_load lines_load)
$(B)/bench/replay_samples: $(REPLAY_OBJECTS)
bench-programs: $(SAVER)

.PHONY: replayed-rings

# The counts in tests/unit/test_replay.c are those of the folded stacks that this prints.
replayed-rings: $(SAVER) $(FIXTURES)/replayed
	env -i SAVE_TO=tests/fixtures/replayed.rings $(SAVER) record --frequency 49 \
		--format folded -o - -- $(FIXTURES)/replayed
