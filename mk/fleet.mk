# The daemon's retention and push are tested by themselves, without its loop.

$(B)/unit/test_retention: $(B)/obj/daemon/retention.o
$(B)/unit/test_push: $(patsubst %.c,$(B)/obj/%.o,$(wildcard daemon/push*.c))
