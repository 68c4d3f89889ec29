# `make install` (PREFIX, DESTDIR), `make deb`, and `make docs` for the page that is generated.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/tracectl
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions

MAN_PAGES := tracectl.1 tracectld.conf.5 tracectld.8
DEB := $(B)/deb/tracectl

expand = $(PYTHON) packaging/generate.py $(B)/tracectl packaging/$(1).in VERSION=$(VERSION) \
	SBINDIR='$(SBINDIR)' DOCDIR='$(DOCDIR)'
# install_file SOURCE DESTINATION; install_expanded TEMPLATE DESTINATION
install_file = install -D -m 644 $(1) '$(DESTDIR)$(2)'
install_expanded = $(call install_file,/dev/null,$(2)) && $(call expand,$(1)) >'$(DESTDIR)$(2)'

.PHONY: install deb docs test-package

# The configuration is optional, so only the package puts the example into /etc.
install: all
	$(Q)install -D $(B)/tracectl '$(DESTDIR)$(BINDIR)/tracectl'
	$(Q)install -D $(B)/tracectld '$(DESTDIR)$(SBINDIR)/tracectld'
	$(Q)$(call install_expanded,systemd/tracectld.service,$(UNITDIR)/tracectld.service)
	$(Q)$(call install_file,packaging/systemd/tracectld.socket,$(UNITDIR)/tracectld.socket)
	$(Q)$(call install_file,packaging/systemd/tracectl.sysusers,$(SYSUSERSDIR)/tracectl.conf)
	$(Q)$(foreach page,$(MAN_PAGES),$(call install_expanded,man/$(page),$(DATADIR)/man/man$(subst .,,$(suffix $(page)))/$(page)) &&) true
	$(Q)$(call install_expanded,completions/tracectl.bash,$(DATADIR)/bash-completion/completions/tracectl)
	$(Q)$(call install_expanded,completions/tracectl.zsh,$(ZSHDIR)/_tracectl)
	$(Q)$(call install_file,packaging/tracectld.conf,$(DOCDIR)/examples/tracectld.conf)
	$(Q)install -m 644 -t '$(DESTDIR)$(DOCDIR)' $(wildcard docs/*.*)

deb:
	$(Q)$(INSTALL_DEPS) build deb
	$(Q)$(RM) -r $(B)/deb && mkdir -p $(DEB)/staged/etc/tracectl/tracectld.conf.d
	$(Q)$(SUBMAKE) install DESTDIR=$(DEB)/staged PREFIX=/usr UNITDIR=/lib/systemd/system \
		ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)cp packaging/tracectld.conf $(DEB)/staged/etc/tracectl
	$(Q)cp -r packaging/debian $(DEB) && cp LICENSE $(DEB)/debian/copyright
	$(Q)$(call expand,debian/changelog) DATE="$$(git log -1 --format=%cD 2>/dev/null || date -R)" \
		>$(DEB)/debian/changelog
	$(Q)cd $(DEB) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-check-builddeps \
		>../log 2>&1 || { cat ../log; exit 1; }
	$(Q)cp $(B)/deb/*.deb $(B) && echo $(B)/tracectl_$(VERSION)_amd64.deb

docs: $(B)/tracectl
	$(Q)$(call expand,options.md) >docs/options.md

# Installs the package in a guest that boots systemd. The first run makes that guest's root.
test-package: deb
	$(Q)$(INSTALL_DEPS) test vm package
	$(Q)$(AS_ROOT) TRACECTL_BUILD=$(B) $(PYTHON) -m pytest tests/package $(TESTS)
