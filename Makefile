# Builds build/tracectl and build/tracectld. Tests, lint and packaging are in mk/.
#
#   make SANITIZE=address,undefined B=build/asan     the same programs under sanitizers

VERSION := 0.1.0
B ?= build
# Generated sources do not depend on the flags, so every variant of the build shares them.
GEN := build/gen

CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	$(if $(WERROR),-Werror)
INCLUDES := -iquote userspace -iquote . -isystem $(GEN)
DEFINES := -D_GNU_SOURCE -DTRACECTL_VERSION='"$(VERSION)"'
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(DEFINES) $(INCLUDES) $(SANITIZE_FLAGS) \
	$(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZE_FLAGS) -Wl,--as-needed $(LDFLAGS)
LIBS := -lbpf -ldw -lelf -liberty -lZydis -lz -llzma -lsystemd -ljson-c -linih -lm

BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall -Wextra -Wno-unused-parameter \
	$(if $(WERROR),-Werror) -D__TARGET_ARCH_x86 -iquote . -idirafter /usr/include/x86_64-linux-gnu

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(B)/obj/%.o,$(call sources,$(1)))

SKELETONS := $(patsubst bpf/%.bpf.c,$(GEN)/%.skel.h,$(wildcard bpf/*.bpf.c))
# Headers that must exist before the first object is compiled. Files in mk/ add to it.
GENERATED := $(SKELETONS)
LIBRARY := $(B)/libtracectl.a
PROGRAMS := $(if $(wildcard ctl/main.c),$(B)/tracectl) $(if $(wildcard daemon/main.c),$(B)/tracectld)

# `make V=1` shows whole commands.
Q := $(if $(V),,@)
say = @mkdir -p $(@D)$(if $(V),,; printf '  %-6s %s\n' $(1) $@)

# For the targets in mk/. PYTHON is Debian's, which sees Debian's pytest, whatever PATH says.
PYTHON ?= /usr/bin/python3
INSTALL_DEPS := packaging/install-deps
AS_ROOT := tests/harness/as-root
SUBMAKE = +$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# A test program may name more objects as prerequisites; they must come before the archives.
objects_first = $(filter %.o,$^) $(filter %.a,$^)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS) $(LIBRARY)

include $(sort $(wildcard mk/*.mk))

$(B)/tracectl: $(call objects,ctl) $(LIBRARY)
$(B)/tracectld: $(call objects,daemon) $(LIBRARY)
$(B)/tracectl $(B)/tracectld:
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(LIBRARY): $(call objects,userspace)
	$(call say,AR)
	$(Q)$(RM) $@ && $(AR) qcs $@ $^

$(B)/obj/%.o: %.c | $(GENERATED)
	$(call say,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

$(GEN)/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.dwarf $<
	$(Q)$(BPFTOOL) gen object $@ $@.dwarf

$(GEN)/%.skel.h: $(GEN)/%.bpf.o
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	$(RM) -r build

-include $(shell find $(B)/obj $(GEN) -name '*.d' 2>/dev/null)
