# The flame graph's page is embedded by the assembler, which the compiler's dependencies miss.
$(B)/obj/userspace/export/flamegraph.o: $(wildcard userspace/export/flamegraph/*)

LIBS += -lprotobuf-nanopb

# The tests of the reading commands describe their traces to this program.
$(B)/tools/make_trace: $(B)/obj/tests/tools/make_trace.o $(LIBRARY)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

test-e2e: $(B)/tools/make_trace
