# Real programs from Debian, each checked against its own account of itself. See tests/field.
#
#   make test-field TESTS='-k nginx -s'      -s shows the figures that are compared

.PHONY: test-field

test-field:
	$(Q)$(INSTALL_DEPS) build field
	$(Q)$(SUBMAKE) all
	$(Q)$(RUN_AS_ROOT) -m pytest tests/field $(TESTS)
