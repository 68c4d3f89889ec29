# The Debian package, the container image, and the slow tests of tracectl as users get it. See
# tests/package.

DEB := $(B)/deb/tracectl
# A package links its own release's libraries, so its version names that: 0.1.0+deb12.
DEB_VERSION = $(VERSION)+$(shell . /etc/os-release && \
	echo "$$ID$${VERSION_ID:-$$VERSION_CODENAME}" | sed 's/^debian/deb/; s/[^a-z0-9.]//g')
IMAGE ?= localhost/tracectl:$(VERSION)

.PHONY: deb image test-package test-bare

deb:
	$(Q)$(INSTALL_DEPS) build deb
	$(Q)$(RM) -r $(B)/deb && mkdir -p $(DEB)/staged/etc/tracectl/tracectld.conf.d
	$(Q)$(SUBMAKE) install DESTDIR=$(DEB)/staged PREFIX=/usr UNITDIR=/lib/systemd/system \
		ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)cp packaging/tracectld.conf $(DEB)/staged/etc/tracectl
	$(Q)cp -r packaging/debian $(DEB) && cp LICENSE $(DEB)/debian/copyright
	$(Q)$(call expand,packaging/debian/changelog.in) DEB_VERSION=$(DEB_VERSION) \
		DATE="$$(git log -1 --format=%cD 2>/dev/null || date -R)" >$(DEB)/debian/changelog
	$(Q)cd $(DEB) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-check-builddeps \
		>../log 2>&1 || { cat ../log; exit 1; }
	$(Q)$(RM) $(B)/tracectl_*.deb && cp $(B)/deb/*.deb $(B) && echo $(B)/tracectl_*.deb

image:
	$(Q)$(INSTALL_DEPS) build image
	$(Q)$(SUBMAKE) all
	$(Q)$(PYTHON) packaging/image.py $(B)/tracectl-image.tar $(IMAGE) $(B)/tracectl $(B)/tracectld
	@echo $(B)/tracectl-image.tar

test-package: deb
	$(Q)$(SUBMAKE) image
	$(Q)$(INSTALL_DEPS) test vm package
	$(Q)$(RUN_AS_ROOT) -m pytest tests/package/test_package.py \
		tests/package/test_kubernetes.py $(TESTS)

test-bare:
	$(Q)$(INSTALL_DEPS) package
	$(Q)$(RUN_AS_ROOT) -m pytest tests/package/test_from_source.py $(TESTS)
