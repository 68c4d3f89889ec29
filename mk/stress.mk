# The limits that are too costly to try in CI, then a daemon's wear.
#
#   make stress STRESS='--cycles 50 --at-once 8 --soak 60'
#   make test-e2e TESTS='-m costly -k binaries'

.PHONY: stress

stress:
	$(Q)$(INSTALL_DEPS) build test
	$(Q)$(SUBMAKE) test-e2e TESTS='-m "costly and not guest_only"'
	$(Q)$(SUBMAKE) test-vm KERNELS=6.12 TESTS='-m "costly and guest_only"'
	$(Q)$(RUN_AS_ROOT) -m stress $(STRESS)
