# The programs that unit tests read, each built in the ways that people build theirs.
# They do not depend on our flags, so every variant of the build shares them.

FIXTURES := build/fixtures

awkward_flags_ld := -Wl,-z,lazy
awkward_flags_lld := -Wl,-z,lazy -fuse-ld=lld
awkward_flags_ibt := -Wl,-z,lazy,-z,force-ibt -fuse-ld=lld -fcf-protection
awkward_flags_fixed := -no-pie -fno-pie
awkward_flags_static := -static
AWKWARD := $(addprefix $(FIXTURES)/awkward-,ld lld ibt fixed static)

# musl has no CFI. In the bare one, neither has the program's own C, nor are there symbols.
musl_flags_musl-bare := -static -s -fno-asynchronous-unwind-tables
AWKWARD_MUSL := $(addprefix $(FIXTURES)/awkward-,musl musl-bare)

inlined_compiler_gcc5 := g++ -gdwarf-5
inlined_compiler_gcc4 := g++ -gdwarf-4 -gz -ffunction-sections -Wl,--gc-sections
inlined_compiler_clang5 := $(CLANG) --driver-mode=g++ -gdwarf-5 -fuse-ld=lld
inlined_compiler_clang4 := $(CLANG) --driver-mode=g++ -gdwarf-4 -no-pie
INLINED := $(addprefix $(FIXTURES)/inlined-,gcc5 gcc4 clang5 clang4)

# Without and with a function that switches stacks.
SITES := $(FIXTURES)/sites.so $(FIXTURES)/sites-switching.so

# The linker warns of each start-up file that is not marked for IBT.
$(AWKWARD): $(FIXTURES)/awkward-%: tests/fixtures/awkward.c
	$(call say,CC)
	$(Q)gcc -O2 -g -D_GNU_SOURCE -pthread $(awkward_flags_$*) -o $@ $< $(if $(filter ibt,$*),2>/dev/null)

$(AWKWARD_MUSL): $(FIXTURES)/awkward-%: tests/fixtures/awkward.c
	$(call say,CC)
	$(Q)musl-gcc -O2 -D_GNU_SOURCE $(musl_flags_$*) -o $@ $<

$(INLINED): $(FIXTURES)/inlined-%: tests/fixtures/inlined.cc
	$(call say,CXX)
	$(Q)$(inlined_compiler_$*) -O2 -o $@ $<

$(FIXTURES)/set_loc.so: tests/fixtures/set_loc.s
	$(call say,AS)
	$(Q)gcc -shared -nostdlib -o $@ $<

$(FIXTURES)/handwritten $(FIXTURES)/large: $(FIXTURES)/%: tests/fixtures/%.s
	$(call say,AS)
	$(Q)gcc -static -nostdlib -o $@ $<

$(FIXTURES)/handwritten32: tests/fixtures/handwritten32.s
	$(call say,AS)
	$(Q)gcc -m32 -static -nostdlib -o $@ $<

$(SITES): tests/fixtures/probe_sites.s
	$(call say,AS)
	$(Q)gcc -shared -nostartfiles -Wl,-z,noseparate-code -o $@ $< \
		$(if $(findstring switching,$@),-Xassembler --defsym=SWITCHES=1)

$(FIXTURES)/go: tests/workloads/go_stacks.go
	$(call say,GO)
	$(Q)go build -o $@ $<

$(FIXTURES)/go-pie: tests/workloads/go_stacks.go
	$(call say,GO)
	$(Q)go build -buildmode=pie -ldflags='-s -w -linkmode=external -extldflags=-fuse-ld=lld' -o $@ $<

$(B)/unit/test_symbols $(B)/unit/test_debug_file $(B)/unit/test_unwind_table: | $(AWKWARD)
$(B)/unit/test_store: | $(AWKWARD)
$(B)/unit/test_unwind_every_instruction: | $(AWKWARD) $(AWKWARD_MUSL)
$(B)/unit/test_code $(B)/unit/test_selection: | $(SITES)
$(B)/unit/test_lines: | $(INLINED) $(FIXTURES)/go $(FIXTURES)/go-pie
$(B)/unit/test_symbols: | $(FIXTURES)/go $(FIXTURES)/go-pie
$(B)/unit/test_unwind_table: | $(FIXTURES)/set_loc.so
$(B)/unit/test_infer_frames: | $(FIXTURES)/handwritten $(FIXTURES)/handwritten32 $(FIXTURES)/large

# A library in each of the ways that code reaches a thread-local variable.
tls_flags_exported :=
tls_flags_hidden := -ftls-model=global-dynamic '-DLINKAGE=__attribute__((visibility("hidden")))'
tls_flags_initial := -ftls-model=initial-exec
tls_flags_descriptor := -mtls-dialect=gnu2
THREAD_LOCAL := $(patsubst %,$(FIXTURES)/tls-%.so,exported hidden initial descriptor)

$(THREAD_LOCAL): $(FIXTURES)/tls-%.so: tests/fixtures/thread_local.c
	$(call say,CC)
	$(Q)gcc -O2 -s -shared -fPIC $(tls_flags_$*) -o $@ $<

$(B)/unit/test_thread_local: | $(THREAD_LOCAL)
