//! The limits on one build. docs/compiler.md and the messages in `frontend/watch.rs` repeat these
//! numbers, and must change with them.

const MIB: usize = 1 << 20;

/// Heap memory in use at one time. hashcat's VeraCrypt kernels need more than 2 GiB.
pub const MEMORY: usize = 8192 * MIB;
/// One allocation. An array that grows without end meets this limit first.
pub const LARGEST_BLOCK: usize = 256 * MIB;
/// The stack of a job. Only the pages that it touches cost memory.
pub const STACK: usize = 256 * MIB;
/// The parser's share of the stack. Later stages recurse over the same tree with larger frames.
pub const PARSER_STACK: usize = 8 * MIB;
/// An included file.
pub const FILE_SIZE: u64 = 128 * MIB as u64;
pub const LOG_SIZE: usize = MIB;
/// Tokens in the program after preprocessing.
pub const TOKENS: u64 = 10_000_000;
/// Tokens and macro expansions that the preprocessor handles for one macro in the source.
pub const STEPS_PER_MACRO: u64 = 5_000_000;
/// The same steps, counted over the whole program.
pub const PREPROCESSOR_STEPS: u64 = 100_000_000;
/// A token that passes through a macro. Clang takes quadratic time to quote one.
pub const MACRO_TOKEN_LENGTH: u32 = 128 << 10;
/// Subscripts or array bounds in a row.
pub const DIMENSIONS: u32 = 256;
/// Operators on the way from the root of an expression to a leaf.
pub const EXPRESSION_DEPTH: u32 = 20_000;
/// Instructions in a kernel before optimisation, with `always_inline` functions counted at each
/// call.
pub const KERNEL_SIZE: u64 = 10_000_000;
/// Elements of a vector. LLVM takes quadratic time to split one.
pub const VECTOR_LANES: u32 = 1024;
