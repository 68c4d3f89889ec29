# `make stress STRESS='--cycles 50 --at-once 8 --soak 60'` is a short one.

.PHONY: stress

stress:
	$(Q)$(INSTALL_DEPS) build
	$(Q)$(SUBMAKE) all
	$(Q)$(RUN_AS_ROOT) -m stress $(STRESS)
