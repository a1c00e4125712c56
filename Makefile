# Ochre's build. docs/install.md and docs/testing.md describe the targets.

PREFIX ?= /usr/local
ICD_DIR ?= /etc/OpenCL/vendors
DESTDIR ?=

BUILD_PACKAGES := g++ llvm-22-dev libclang-22-dev libclang-cpp22-dev liblld-22-dev libpolly-22-dev clang-22 lld-22 \
	libclc-22 libffi-dev libxml2-dev libz3-dev libzstd-dev zlib1g-dev ocl-icd-opencl-dev
DEMO_PACKAGES := clinfo
TEST_PACKAGES := $(DEMO_PACKAGES) libhsa-runtime-dev rocminfo pocl-opencl-icd piglit

# Every cargo command names the same packages, so that cargo picks the same features and builds each crate once.
WORKSPACE := --release --workspace
override export CARGO_TARGET_DIR := $(CURDIR)/target
export PATH := $(PATH):$(HOME)/.cargo/bin

BUILT := target/release
STAGE := target/stage
RUN := $(STAGE)/bin/ochre run

.PHONY: all demo test lint install uninstall clean
.NOTPARALLEL:

define stage
	@install -C -D -t $(STAGE)/lib/ochre $(BUILT)/libochre*.so
	@install -C -D -t $(STAGE)/bin $(BUILT)/ochre
	@mkdir -p $(STAGE)/vendors
	@printf '%s\n' "$$(pwd)/$(STAGE)/lib/ochre/libochre.so" >$(STAGE)/vendors/ochre.icd
endef

all:
	@vendors/need-packages $(BUILD_PACKAGES) $(EXTRA_PACKAGES)
	cargo build $(WORKSPACE)
	$(stage)

demo: EXTRA_PACKAGES = $(DEMO_PACKAGES)
demo: all
	$(RUN) -- clinfo -l
	$(RUN) -- $(BUILT)/ochre-demo

test: EXTRA_PACKAGES = $(TEST_PACKAGES)
test: all lint
	$(RUN) -- cargo test $(WORKSPACE)

lint:
	@vendors/need-packages $(BUILD_PACKAGES)
	cargo fmt --all --check
	cargo clippy $(WORKSPACE) --all-targets -- -D warnings

# Under sudo, what the user built is installed as it is: root may have no Rust, and must not own files in target/.
install: $(if $(and $(SUDO_USER),$(wildcard $(STAGE)/bin/ochre),$(filter 0,$(shell id -u))),,all)
	@vendors/install add "$(DESTDIR)" "$(PREFIX)" "$(ICD_DIR)"

uninstall:
	@vendors/install remove "$(DESTDIR)" "$(PREFIX)" "$(ICD_DIR)"

clean:
	rm -rf target
