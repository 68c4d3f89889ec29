# The Debian package, and the slow tests of tracectl as users get it. See tests/package.

DEB := $(B)/deb/tracectl

.PHONY: deb test-package test-bare

deb:
	$(Q)$(INSTALL_DEPS) build deb
	$(Q)$(RM) -r $(B)/deb && mkdir -p $(DEB)/staged/etc/tracectl/tracectld.conf.d
	$(Q)$(SUBMAKE) install DESTDIR=$(DEB)/staged PREFIX=/usr UNITDIR=/lib/systemd/system \
		ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)cp packaging/tracectld.conf $(DEB)/staged/etc/tracectl
	$(Q)cp -r packaging/debian $(DEB) && cp LICENSE $(DEB)/debian/copyright
	$(Q)$(call expand,packaging/debian/changelog.in) \
		DATE="$$(git log -1 --format=%cD 2>/dev/null || date -R)" >$(DEB)/debian/changelog
	$(Q)cd $(DEB) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-check-builddeps \
		>../log 2>&1 || { cat ../log; exit 1; }
	$(Q)cp $(B)/deb/*.deb $(B) && echo $(B)/tracectl_$(VERSION)_amd64.deb

test-package: deb
	$(Q)$(INSTALL_DEPS) test vm package
	$(Q)$(RUN_AS_ROOT) -m pytest tests/package/test_package.py $(TESTS)

test-bare:
	$(Q)$(INSTALL_DEPS) package
	$(Q)$(RUN_AS_ROOT) -m pytest tests/package/test_from_source.py $(TESTS)
