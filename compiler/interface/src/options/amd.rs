//! Options of AMD's drivers that Ochre accepts and ignores. Applications pass them to any device
//! whose vendor is AMD.
//!
//! Most steered compilers that AMD has since replaced, and its own driver ignores them too.

/// Each is written `-fNAME` or `-fno-NAME`.
const FEATURES: &str = "\
    aa-for-barrier alias c99-inline debug-call debug-linker def-res-id disable-avx enable-dump \
    fma-enable force-jit force-llvm inline lib-no-inline macro-call mad-enable multi-level-call \
    only-bin-source per-pointer-uav stack-uav use-jit user-no-inline";

/// Each is written `-mNAME` or `-mno-NAME`.
const MACHINE_FEATURES: &str = "fast-fma fast-fmaf image-support small-global-objects";

/// Each is written `-NAME` or `--NAME`, with or without `=VALUE`.
const SETTINGS: &str = "\
    SRAE-threshold aa ap-threshold apt bfo buildlog cl-internal-kernel code-object-version \
    dump-flags dump-prefix ebb fdiv2fmul fe-gen-spirv force-wave-size-32 force-wgp-mode frontend \
    fuse-native ilcth ilkth ilsth inline-cost-threshold inline-kernel-size-threshold \
    inline-size-threshold just-kernel kernel kernel-cache kernel-cache-enforce-miss \
    kernel-cache-wipe legacy licm limit-scalar-registers limit-vector-registers liveness \
    lower-atomics lower-pipe-builtins m64 mem2reg memcombine-max-vec-gen print-compile-phases \
    prt-opt-liveness round-trip-spirv sc-dev-format sc-opt-level sc-si-opt-reg-alloc-strategy \
    sc-xnack-iommu scopt scras set-lds set-scalar-registers set-vector-registers simplifylibcall \
    slc spir-std sr-threshold srt stack-alignment time unroll-allow-partial unroll-count \
    unroll-threshold use-debugil verify-hwspir verify-lwspir waves-opt-kernel-threshold wgs wokth \
    xnack";

pub fn is_without_effect(word: &str) -> bool {
    let lists = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    let feature =
        |prefix| word.strip_prefix(prefix).map(|name| name.strip_prefix("no-").unwrap_or(name));
    let setting =
        word.split('=').next().and_then(|name| name.strip_prefix("--").or(name.strip_prefix('-')));
    // `-fbin-` chose what a binary holds, and `-fsc-` steered the shader compiler.
    let is_feature =
        |name: &str| lists(FEATURES, name) || name.starts_with("bin-") || name.starts_with("sc-");
    feature("-f").is_some_and(is_feature)
        || feature("-m").is_some_and(|name| lists(MACHINE_FEATURES, name))
        || setting.is_some_and(|name| lists(SETTINGS, name))
        // These pass options to the back end and to the finaliser.
        || word.starts_with("-Wb,")
        || word.starts_with("-Wh,")
}
