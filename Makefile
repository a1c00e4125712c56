# Ochre's build. docs/install.md and docs/testing.md describe the targets.

PREFIX ?= /usr/local
ICD_DIR ?= /etc/OpenCL/vendors
DESTDIR ?=
# With `no`, missing packages are only listed. Debian's own build tools set DEB_HOST_ARCH.
export INSTALL_PACKAGES ?= $(if $(DEB_HOST_ARCH),no,yes)
SUITES ?= bookworm trixie sid

BUILD_PACKAGES := g++ llvm-22-dev libclang-22-dev liblld-22-dev lld-22 libpolly-22-dev clang-22 \
	libclc-22 libffi-dev libxml2-dev libz3-dev libzstd-dev zlib1g-dev ocl-icd-opencl-dev
SPIRV_PACKAGES := clang-15 llvm-spirv-15 spirv-tools
TEST_PACKAGES := clinfo libhsa-runtime-dev piglit pocl-opencl-icd python3-venv rocminfo \
	libegl-dev libgl-dev libgl1-mesa-dri libx11-dev xauth xvfb \
	$(SPIRV_PACKAGES)
APPLICATION_PACKAGES := clblast-tests clpeak darktable ffmpeg hashcat libreoffice-calc \
	python3-opencv python3-pyopencl

# Every cargo command names the same packages, so that cargo picks the same features and builds each
# crate once.
WORKSPACE := --release --workspace
override export CARGO_TARGET_DIR := $(CURDIR)/target
export PATH := $(PATH):$(HOME)/.cargo/bin

BUILT := target/release
STAGE := target/stage
LIBRARIES := libochre.so libochre_compiler.so libochre_emulator.so libochre_jit.so libochre_kfd.so
RUN := $(STAGE)/bin/ochre run
API_TESTS := $(BUILT)/api-tests
LINTERS := target/linters/bin
SHELL_SCRIPTS := .ci/run $(wildcard conformance/runner/applications/*.sh) $(addprefix vendors/, \
	archive/build archive/install check/inside check/run debian/build install need-packages)
CHECK_INSTALL := $(if $(filter 0,$(shell id -u)),,sudo) vendors/check/run
TIDY_SOURCES := $(filter-out $(patsubst %,compiler/shim/%.cpp,assembler frontend ir lines linker), \
	$(wildcard compiler/shim/*.cpp compiler/guards/*.cpp compiler/checks/*.cpp))

# The timeout makes a test that hangs fail. The tests' kernels stay out of the user's cache.
TEST := OCHRE_CHECK_LOCKS=1 OCHRE_CACHE_DIR="$$PWD/target/test-cache" \
	timeout 1800 $(STAGE)/bin/ochre run
MEMORY_TESTS := buffers:: maps:: placement:: rectangles:: transfers:: model::random_graphs_on_one

.PHONY: all demo test lint api-tests conformance bench install uninstall deb dist wheel \
	deb-check install-check clean
.NOTPARALLEL:

all:
	@vendors/need-packages $(BUILD_PACKAGES)
	@command -v cargo >/dev/null || \
		{ echo "Ochre needs Rust, and cargo is not on the PATH." >&2; exit 1; }
	cargo build $(WORKSPACE)
	@install -C -D -t $(STAGE)/lib/ochre $(addprefix $(BUILT)/,$(LIBRARIES) ochre-selftest)
	@install -C -D -t $(STAGE)/bin $(BUILT)/ochre
	@$(STAGE)/bin/ochre documentation $(STAGE)/share
	@mkdir -p $(STAGE)/vendors
	@printf '%s\n' "$$(pwd)/$(STAGE)/lib/ochre/libochre.so" >$(STAGE)/vendors/ochre.icd

demo: all
	@vendors/need-packages clinfo
	$(RUN) -- clinfo -l
	$(RUN) --quiet -- $(BUILT)/ochre-demo

test: api-tests lint
	$(TEST) --gpu gfx1030 -- cargo test $(WORKSPACE) --no-fail-fast
	$(TEST) --gpu gfx1030:small-bar --strict -- $(API_TESTS) --quiet
	$(TEST) --gpu gfx1030:large-bar --strict -- $(API_TESTS) --quiet $(MEMORY_TESTS)
	$(TEST) --gpu gfx1030:apu --strict -- $(API_TESTS) --quiet $(MEMORY_TESTS)
	$(TEST) --gpu gfx1030 --rocr -- $(API_TESTS) --quiet
	$(BUILT)/ochre-conformance piglit --every 20 --gpu gfx1030 --fresh --timeout 300 \
		--out target/test-results

# Cargo puts a hash in the name of a test program, and reports that name only in its messages.
api-tests: all
	@vendors/need-packages $(TEST_PACKAGES)
	cargo test $(WORKSPACE) --no-run --message-format=json-render-diagnostics \
		>$(BUILT)/test-programs.json
	@ln -sf "$$(grep -o 'deps/api-[0-9a-f]*"' $(BUILT)/test-programs.json | \
		tr -d '"' | tail -n 1)" $(API_TESTS)

lint: $(LINTERS)/mypy
	@vendors/need-packages $(BUILD_PACKAGES) clang-tidy-22 shellcheck
	cargo fmt --all --check
	shellcheck $(SHELL_SCRIPTS)
	printf '%s\n' $(TIDY_SOURCES) | xargs -P "$$(nproc)" -I {} clang-tidy-22 --quiet {} -- \
		-isystem "$$(llvm-config-22 --includedir)" $$(llvm-config-22 --cxxflags) -DNDEBUG
	cargo clippy $(WORKSPACE) --all-targets -- -D warnings
	$(LINTERS)/ruff check .
	$(LINTERS)/ruff format --check .
	$(LINTERS)/python -m mypy --strict --ignore-missing-imports \
		--cache-dir target/mypy-cache --exclude '^target/' .

# The linters come from PyPI, because Debian 12 has no ruff.
$(LINTERS)/mypy:
	@vendors/need-packages python3-venv
	/usr/bin/python3 -m venv target/linters
	$(LINTERS)/python -m pip install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0

# dpctl would otherwise bring Intel's OpenCL driver for CPUs, and test that.
target/dpctl/bin/pytest:
	@vendors/need-packages python3-venv
	/usr/bin/python3 -m venv target/dpctl
	target/dpctl/bin/python -m pip install --quiet --no-deps dpctl==0.21.1
	target/dpctl/bin/python -m pip install --quiet --no-warn-conflicts numpy pytest \
		'intel-sycl-rt==2025.3.*' 'intel-cmplr-lib-rt==2025.3.*'

conformance: export DPCTL := $(CURDIR)/target/dpctl
conformance: api-tests target/dpctl/bin/pytest
	@vendors/need-packages $(APPLICATION_PACKAGES)
	$(BUILT)/ochre-conformance $(if $(CTS),--cts "$(CTS)") $(if $(PEERS),--peers "$(PEERS)") $(ARGS)

bench: all
	@vendors/need-packages pocl-opencl-icd libhsa-runtime64-1 $(SPIRV_PACKAGES)
	$(BUILT)/ochre-bench $(if $(PEERS),--peers "$(PEERS)") $(ARGS)

# Under sudo, what the user built is installed as it is: root may have no Rust, and must not own
# files in target/.
BUILT_BY_USER := $(and $(SUDO_USER),$(filter 0,$(shell id -u)), \
	$(shell find $(STAGE) -prune ! -user 0 2>/dev/null))

install: $(if $(BUILT_BY_USER),,all)
	@vendors/install add "$(DESTDIR)" "$(PREFIX)" "$(ICD_DIR)"

uninstall:
	@vendors/install remove "$(DESTDIR)" "$(PREFIX)" "$(ICD_DIR)"

deb: all
	@vendors/need-packages dpkg-dev
	vendors/debian/build

dist: all
	@vendors/need-packages xz-utils
	vendors/archive/build

wheel: all
	@vendors/need-packages python3
	rm -rf target/wheel
	python3 -B vendors/wheel/backend.py target/wheel

deb-check: deb
	@vendors/need-packages debootstrap
	. /etc/os-release && $(CHECK_INSTALL) "$$VERSION_CODENAME" debian

install-check: deb dist wheel
	@vendors/need-packages debootstrap python3-venv
	for suite in $(SUITES); do $(CHECK_INSTALL) $$suite wheel dist debian || exit; done

clean:
	rm -rf target
