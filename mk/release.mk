# This build against the released commit's own programs. See tests/release.
#
#   make test-release TESTS='-k daemon'

.PHONY: test-release

test-release:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) all
	$(Q)$(RUN_AS_ROOT) -m pytest tests/release $(TESTS)
