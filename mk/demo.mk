# Profiles Debian's own sqlite3, which is stripped and has no frame pointers.

DEMO := build/demo

.PHONY: demo

demo:
	$(Q)$(INSTALL_DEPS) build demo
	$(Q)$(SUBMAKE) all
	@mkdir -p $(DEMO)
	$(AS_ROOT) $(B)/tracectl record -o $(DEMO)/sqlite3.trace -- /usr/bin/sqlite3 :memory: \
		'.parameter set :rows 3000000' '.read tests/workloads/query.sql'
	$(B)/tracectl report $(DEMO)/sqlite3.trace
	$(B)/tracectl export $(DEMO)/sqlite3.trace --format flamegraph -o $(DEMO)/sqlite3.html
	@echo 'The flame graph is at file://$(abspath $(DEMO))/sqlite3.html'
