# Builds build/tracectl and build/tracectld. Tests, lint and packaging are in mk/.
#
#   make SANITIZE=address,undefined B=build/asan     the same programs under sanitizers
#   make V=1                                         shows whole commands

VERSION := 0.1.0
B ?= build
# The folder of userspace/arch and bpf/arch that the neutral headers beside it lead to.
ARCH := x86
# Generated sources do not depend on the flags, so every variant of the build shares them.
GEN := build/gen

CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)

# Hardened by default, so that the tests run what the package ships.
CFLAGS ?= -O2 -g -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE \
	-D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro,-z,now
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	$(if $(WERROR),-Werror)
INCLUDES := -iquote userspace -iquote . -isystem $(GEN)
# Where Debian 13 keeps that library's headers.
INCLUDES += -idirafter /usr/include/nanopb
DEFINES := -D_GNU_SOURCE -D__TARGET_ARCH_$(ARCH) -DTRACECTL_VERSION='"$(VERSION)"'
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(DEFINES) $(INCLUDES) $(SANITIZE_FLAGS) \
	$(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZE_FLAGS) -Wl,--as-needed $(LDFLAGS)
LIBS := -lbpf -ldw -lelf -liberty -lZydis -lz -ldeflate -llzma -lzstd -lsystemd -ljson-c -linih \
	-lprotobuf-nanopb -lm

BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall -Wextra -Wno-unused-parameter \
	$(if $(WERROR),-Werror) -D__TARGET_ARCH_$(ARCH) -iquote userspace -iquote . \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)

# The objects of the C files in those folders, or of those files.
objects = $(patsubst %.c,$(B)/obj/%.o,$(sort $(shell find $(1) -name '*.c')))

BPF_SOURCES := $(shell find bpf -name '*.bpf.c')
# The runtimes' walkers are compiled once, and linked into each object that takes stacks.
WALKER_SOURCES := $(filter bpf/runtimes/%,$(BPF_SOURCES))
WALKERS := $(patsubst %.bpf.c,$(GEN)/%.unlinked.o,$(notdir $(WALKER_SOURCES)))
WITH_WALKERS := calls crash gpu heap resident rocm sampling wall
SKELETONS := $(patsubst %.bpf.c,$(GEN)/%.skel.h,\
	$(notdir $(filter-out $(WALKER_SOURCES),$(BPF_SOURCES))))
vpath %.bpf.c $(sort $(dir $(BPF_SOURCES)))
LIBRARY := $(B)/libtracectl.a
PROGRAMS := $(B)/tracectl $(B)/tracectld

Q := $(if $(V),,@)
say = @mkdir -p $(@D)$(if $(V),,; printf '  %-6s %s\n' $(1) $@)

define archive
$(call say,AR)
$(Q)$(RM) $@ && $(AR) qcs $@ $^
endef

# A test program may name more objects as prerequisites; they must come before the archives.
define link
$(call say,LINK)
$(Q)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(1) $(LIBS)
endef

# For the targets in mk/. PYTHON is Debian's, which sees Debian's pytest, whatever PATH says.
PYTHON ?= /usr/bin/python3
INSTALL_DEPS := packaging/install-deps
AS_ROOT := tests/harness/as-root
HARNESS_ENV := TRACECTL_BUILD=$(B) PYTHONPATH='$(CURDIR)/tests'
RUN_AS_ROOT := $(AS_ROOT) $(HARNESS_ENV) $(PYTHON)
SUBMAKE = +$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
ASAN_BUILD := B=build/asan SANITIZE=address,undefined CFLAGS='-O1 -g'
TSAN_BUILD := B=build/tsan SANITIZE=thread CFLAGS='-O1 -g'
# The parts of the daemon that both unit tests and fuzzers link.
PUSH_OBJECTS := $(call objects,daemon/push)
CONFIG_OBJECTS := $(call objects,daemon/config) $(PUSH_OBJECTS)

.PHONY: all test clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS)

test:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) test-unit
	$(Q)$(SUBMAKE) test-e2e

include $(sort $(wildcard mk/*.mk))

$(B)/tracectl: $(call objects,ctl) $(LIBRARY)
$(B)/tracectld: $(call objects,daemon) $(LIBRARY)
$(PROGRAMS):
	$(link)

$(LIBRARY): $(call objects,userspace)
	$(archive)

# The flame graph's page is embedded by the assembler, which the compiler's dependencies miss.
PAGE := userspace/export/flamegraph
$(B)/obj/userspace/export/flamegraph.o: $(PAGE)/page.html $(PAGE)/style.css $(GEN)/flamegraph.js

# Its modules become one script, in which they share a scope. The data comes first, and main last.
$(GEN)/flamegraph.js: $(wildcard $(PAGE)/script/*.js)
	@mkdir -p $(@D)
	$(Q)sed -E '/^import /d; s/^export //' $(PAGE)/script/data.js \
		$(filter-out %/data.js %/main.js,$(sort $^)) $(PAGE)/script/main.js > $@

$(B)/obj/%.o: %.c Makefile | $(SKELETONS)
	$(call say,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

# Everything else that is compiled waits for the BPF programs, and so for this.
$(GEN)/libraries.ok: packaging/check-libraries
	$(Q)$< $(CLANG) $(BPFTOOL) $(CC) $(DEFINES) $(INCLUDES) $(CPPFLAGS) $(LDFLAGS)
	@mkdir -p $(@D) && touch $@

$(GEN)/%.unlinked.o: %.bpf.c | $(GEN)/libraries.ok
	$(call say,BPF)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

$(GEN)/%.bpf.o: $(GEN)/%.unlinked.o
	$(call say,LINK)
	$(Q)$(BPFTOOL) gen object $@ $^

$(WITH_WALKERS:%=$(GEN)/%.bpf.o): $(WALKERS)

$(GEN)/%.skel.h: $(GEN)/%.bpf.o
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	$(RM) -r build

-include $(shell find $(B)/obj $(GEN) -name '*.d' 2>/dev/null)
