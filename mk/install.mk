# `make install` and `make uninstall` (PREFIX, DESTDIR), and `make docs` for the generated page.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/tracectl
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions

define newline


endef

# Calls the named function with each source and its destination. The configuration is optional, so
# only the package puts the example into /etc.
define each_installed_file
$(call $(1),$(B)/tracectl,$(BINDIR)/tracectl)
$(call $(1),$(B)/tracectld,$(SBINDIR)/tracectld)
$(call $(1),packaging/systemd/tracectld.service.in,$(UNITDIR)/tracectld.service)
$(call $(1),packaging/systemd/tracectld.socket,$(UNITDIR)/tracectld.socket)
$(call $(1),packaging/systemd/tracectl.sysusers,$(SYSUSERSDIR)/tracectl.conf)
$(call $(1),packaging/man/tracectl.1.in,$(MANDIR)/man1/tracectl.1)
$(call $(1),packaging/man/tracectld.conf.5.in,$(MANDIR)/man5/tracectld.conf.5)
$(call $(1),packaging/man/tracectld.8.in,$(MANDIR)/man8/tracectld.8)
$(call $(1),packaging/completions/tracectl.bash.in,$(BASHDIR)/tracectl)
$(call $(1),packaging/completions/tracectl.zsh.in,$(ZSHDIR)/_tracectl)
$(call $(1),packaging/tracectld.conf,$(DOCDIR)/examples/tracectld.conf)
$(foreach page,$(wildcard docs/*.*),$(call $(1),$(page),$(DOCDIR)/$(notdir $(page)))$(newline))
endef

expand = $(PYTHON) packaging/generate.py $(B)/tracectl $(1) VERSION=$(VERSION) \
	SBINDIR='$(SBINDIR)' DOCDIR='$(DOCDIR)'
copy_file = install -D -m $(if $(filter $(PROGRAMS),$(1)),755,644) $(1) '$(DESTDIR)$(2)'
expand_file = $(call copy_file,/dev/null,$(2)) && $(call expand,$(1)) >'$(DESTDIR)$(2)'
install_file = $(Q)$(call $(if $(filter %.in,$(1)),expand_file,copy_file),$(1),$(2))
remove_file = $(Q)$(RM) '$(DESTDIR)$(2)'

.PHONY: install uninstall all-as-owner docs

# `sudo make install` builds as the user, who could not remove what root made in their checkout.
install: $(if $(filter 0:$(SUDO_UID),$(shell id -u):$(shell stat -c %u .)),all-as-owner,all)
	$(call each_installed_file,install_file)

all-as-owner:
	$(Q)setpriv --reuid $(SUDO_UID) --regid $(SUDO_GID) --init-groups \
		$(MAKE) --no-print-directory all

uninstall:
	$(call each_installed_file,remove_file)
	$(Q)for folder in '$(DESTDIR)$(DOCDIR)/examples' '$(DESTDIR)$(DOCDIR)'; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done

docs: $(B)/tracectl
	$(Q)$(call expand,packaging/options.md.in) >docs/options.md
