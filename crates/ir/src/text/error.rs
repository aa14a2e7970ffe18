//! A syntax error, shown under the line that has it.

use std::fmt;

/// How many characters of a line are shown on each side of the error. A line with weights in it can be megabytes long.
const CONTEXT: usize = 60;

/// Why MLIR text could not be parsed, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// What is wrong.
    pub message: String,
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// The text of the line, split at the error.
    excerpt: Box<[String; 2]>,
}

impl ParseError {
    pub(super) fn new(source: &str, offset: usize, message: String) -> Self {
        let (before, after) = source.split_at(offset);
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let column = head.chars().count() + 1;
        let head = head.chars().skip(column.saturating_sub(CONTEXT + 1)).map(|c| if c == '\t' { ' ' } else { c });
        let excerpt = Box::new([head.collect(), tail.chars().take(CONTEXT).collect()]);
        Self { message, line: before.matches('\n').count() + 1, column, excerpt }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self { message, line, column, .. }, [head, tail]) = (self, &*self.excerpt);
        write!(f, "{line}:{column}: {message}\n{head}{tail}\n{:>width$}", '^', width = head.chars().count() + 1)
    }
}

impl std::error::Error for ParseError {}
