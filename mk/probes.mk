# What the unit tests of probe sites read: tests/fixtures/probe_sites.s, without and with a function
# that switches stacks.

PROBE_FIXTURES := build/fixtures/sites.so build/fixtures/sites-switching.so

$(PROBE_FIXTURES): tests/fixtures/probe_sites.s
	$(call say,AS)
	$(Q)gcc -shared -nostartfiles -Wl,-z,noseparate-code -o $@ $< \
		$(if $(findstring switching,$@),-Xassembler --defsym=SWITCHES=1)

$(B)/unit/test_code $(B)/unit/test_selection: | $(PROBE_FIXTURES)
