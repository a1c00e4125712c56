//! Stops a source that would exhaust Clang's stack, memory or patience, by looking at its tokens.

use std::ffi::CStr;

use crate::limits;
use crate::report::Report;
use crate::shim::TokenSummary;

/// A token counts as one more step for each so many bytes.
const BYTES_PER_STEP: u32 = 8;

/// Clang takes quadratic time over a chain of `&&` or `||`.
const LOGICAL_OPERATOR_WEIGHT: u32 = 5;

pub struct Watch<'a> {
    report: &'a Report,
    /// Where the stack was at the first token.
    stack_top: Option<usize>,
    tokens: u64,
    work: u64,
    work_before_macro: u64,
    depth: Depth,
}

impl<'a> Watch<'a> {
    pub fn new(report: &'a Report) -> Self {
        let depth = Depth::default();
        Self { report, stack_top: None, tokens: 0, work: 0, work_before_macro: 0, depth }
    }

    pub fn see(&mut self, token: TokenSummary) -> Result<(), &'static CStr> {
        if token.reads_clock {
            self.report.forbid_caching();
        }
        self.work += u64::from(1 + token.length / BYTES_PER_STEP);
        if token.parsed {
            self.tokens += 1;
            if !token.from_macro {
                self.work_before_macro = self.work;
            }
            if self.depth.after(token) > limits::EXPRESSION_DEPTH {
                return Err(
                    c"an expression chains more than 20,000 operators, or 4,000 logical ones; split it into statements",
                );
            }
        }
        if self.depth.inner.dimensions > limits::DIMENSIONS {
            Err(c"an array has more than 256 dimensions")
        } else if !token.parsed && token.length > limits::MACRO_TOKEN_LENGTH {
            Err(c"a token in a macro is longer than 128 KiB")
        } else if self.tokens > limits::TOKENS {
            Err(c"the program has more than 10 million tokens after preprocessing")
        } else if self.work - self.work_before_macro > limits::PREPROCESSOR_STEPS {
            Err(c"a macro takes more than 5 million steps to expand")
        } else if self.work > limits::PREPROCESSOR_WORK {
            Err(c"preprocessing takes more than 100 million steps")
        } else if self.stack_top.get_or_insert(stack_position()).saturating_sub(stack_position())
            > limits::PARSER_STACK
        {
            Err(c"the program is nested too deeply")
        } else {
            Ok(())
        }
    }
}

fn stack_position() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

/// An upper bound on the depth of the expression being parsed.
///
/// Clang parses `a + b + c + …` in a loop, so the stack shows nothing, and then walks the tree by
/// recursion.
#[derive(Default)]
struct Depth {
    inner: Brackets,
    outer: Vec<Brackets>,
    previous: u8,
}

#[derive(Clone, Copy, Default)]
struct Brackets {
    /// Operators in the current expression, outside any inner brackets.
    operators: u32,
    /// The depth of the deepest inner brackets of that expression.
    deepest_operand: u32,
    /// The depth of the deepest expression that has ended.
    deepest_finished: u32,
    /// Square brackets in a row.
    dimensions: u32,
    /// Commas separate the items of an initialiser, and chain nothing.
    is_initializer: bool,
}

impl Brackets {
    fn depth(&self) -> u32 {
        self.operators + self.deepest_operand
    }

    fn end_expression(&mut self) {
        self.deepest_finished = self.deepest_finished.max(self.depth());
        (self.operators, self.deepest_operand) = (0, 0);
    }
}

impl Depth {
    fn after(&mut self, token: TokenSummary) -> u32 {
        let punctuator = token.punctuator;
        if punctuator == b'[' {
            self.inner.dimensions =
                if self.previous == b']' { self.inner.dimensions + 1 } else { 1 };
        }
        match punctuator {
            0 => {}
            b'(' | b'[' | b'{' => {
                let is_initializer =
                    punctuator == b'{' && (self.previous == b'=' || self.inner.is_initializer);
                self.outer.push(std::mem::replace(
                    &mut self.inner,
                    Brackets { is_initializer, ..Brackets::default() },
                ));
            }
            b')' | b']' | b'}' => self.close(),
            b';' => self.inner.end_expression(),
            b',' if self.inner.is_initializer => self.inner.end_expression(),
            b'&' | b'|' if token.length == 2 => self.inner.operators += LOGICAL_OPERATOR_WEIGHT,
            _ => self.inner.operators += 1,
        }
        // A word after a closing brace starts another statement or declaration.
        if self.previous == b'}' && punctuator == 0 {
            self.inner.end_expression();
        }
        self.previous = punctuator;
        self.inner.depth()
    }

    fn close(&mut self) {
        self.inner.end_expression();
        let closed = std::mem::replace(&mut self.inner, self.outer.pop().unwrap_or_default());
        self.inner.deepest_operand = self.inner.deepest_operand.max(closed.deepest_finished + 1);
    }
}
