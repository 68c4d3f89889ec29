# The daemon's own objects, for the programs that test them.

CONFIG_OBJECTS := $(patsubst %.c,$(B)/obj/%.o,daemon/config.c daemon/ini_file.c \
	$(wildcard daemon/push*.c))

$(B)/unit/test_config $(B)/fuzz_config: $(CONFIG_OBJECTS)
