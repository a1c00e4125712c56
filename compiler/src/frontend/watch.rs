//! Counts the tokens that Clang reads, and stops a source before it exhausts the stack or the
//! memory, or takes unreasonably long.

use std::ffi::CStr;

use crate::limits;
use crate::report::Report;
use crate::shim::TokenSummary;

/// A long token counts as an extra step for every this many bytes.
const BYTES_PER_STEP: u32 = 8;

/// `&&` and `||` count for more than other operators, because Clang takes quadratic time over a
/// chain of them.
const LOGICAL_OPERATOR_WEIGHT: u32 = 5;

pub struct TokenLimits<'a> {
    report: &'a Report,
    /// Where the stack was at the first token.
    stack_top: Option<usize>,
    /// The tokens that have reached the parser.
    tokens: u64,
    /// All the tokens and macro expansions that the preprocessor has handled.
    steps: u64,
    /// The value of `steps` at the last parsed token that did not come from a macro.
    steps_before_macro: u64,
    depth: ExpressionDepth,
}

impl<'a> TokenLimits<'a> {
    pub fn new(report: &'a Report) -> Self {
        let depth = ExpressionDepth::default();
        Self { report, stack_top: None, tokens: 0, steps: 0, steps_before_macro: 0, depth }
    }

    /// Counts a token. An error is the message for the log.
    pub fn check(&mut self, token: TokenSummary) -> Result<(), &'static CStr> {
        if token.reads_clock {
            self.report.forbid_caching();
        }
        self.steps += u64::from(1 + token.length / BYTES_PER_STEP);
        if token.parsed {
            self.tokens += 1;
            if !token.from_macro {
                self.steps_before_macro = self.steps;
            }
            if self.depth.after(token) > limits::EXPRESSION_DEPTH {
                return Err(c"an expression chains more than 20,000 operators, \
                             or 4,000 logical ones; split it into statements");
            }
        }
        if self.depth.inner.dimensions > limits::DIMENSIONS {
            Err(c"an array has more than 256 dimensions")
        } else if !token.parsed && token.length > limits::MACRO_TOKEN_LENGTH {
            Err(c"a token in a macro is longer than 128 KiB")
        } else if self.tokens > limits::TOKENS {
            Err(c"the program has more than 10 million tokens after preprocessing")
        } else if self.steps - self.steps_before_macro > limits::STEPS_PER_MACRO {
            Err(c"a macro takes more than 5 million steps to expand")
        } else if self.steps > limits::PREPROCESSOR_STEPS {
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
/// Clang parses `a + b + c + …` in a loop, so the parser's stack does not show the depth. Later
/// stages then walk the tree recursively, and would overflow.
#[derive(Default)]
struct ExpressionDepth {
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

impl ExpressionDepth {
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
