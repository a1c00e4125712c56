//! What one build may use. docs/compiler.md states these, and so do the messages in `frontend/watch.rs`.

const MIB: usize = 1 << 20;

/// Heap memory in use at one time.
pub const MEMORY: usize = 2048 * MIB;
/// The stack of a job's thread. Only the pages that it touches cost memory.
pub const STACK: usize = 256 * MIB;
/// The parser's share of the stack. Later stages recurse over the same tree with larger frames.
pub const PARSER_STACK: usize = 32 * MIB;
/// An included file.
pub const FILE_SIZE: u64 = 256 * MIB as u64;
pub const LOG_SIZE: usize = MIB;
/// Tokens in the program after preprocessing.
pub const TOKENS: u64 = 10_000_000;
/// Tokens and macro expansions that the preprocessor handles between two tokens of the program.
pub const PREPROCESSOR_STEPS: u64 = 5_000_000;
/// The same for the whole program, with a long token counting for more.
pub const PREPROCESSOR_WORK: u64 = 100_000_000;
/// Operators on the way from the root of an expression to a leaf.
pub const EXPRESSION_DEPTH: u32 = 20_000;
