# The flame graph's page is embedded by the assembler, which the compiler's dependencies miss.
$(B)/obj/userspace/export/flamegraph.o: $(wildcard userspace/export/flamegraph/*)

LIBS += -lprotobuf-nanopb

$(B)/unit/test_presentation: $(B)/obj/ctl/columns.o
