//! The words, strings and punctuation of MLIR text.
//!
//! There is no token stream, because what a run of characters means depends on where it stands: `0x4xf32` is a
//! shape in a type. Each method consumes the blanks and comments that follow what it reads, so the offset is always
//! that of the next thing, which is where an error belongs.

use super::{Parser, Result};
use crate::DType;
use crate::text::number::Number;
use crate::text::{ParseError, dtype_name, is_word_byte, leading_word};

/// How deep regions, attributes, types and literals may nest, all told. It keeps the parser's stack small.
const MAX_DEPTH: usize = 100;

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a str {
        &self.source[self.offset..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.source.as_bytes().get(self.offset).copied()
    }

    pub fn at(&self, text: &str) -> bool {
        self.rest().starts_with(text)
    }

    /// Consumes `length` bytes, and the blanks and comments after them.
    pub fn advance(&mut self, length: usize) -> &'a str {
        let (consumed, mut rest) = self.rest().split_at(length);
        loop {
            rest = rest.trim_ascii_start();
            match rest.strip_prefix("//") {
                Some(comment) => rest = comment.split_once('\n').unwrap_or_default().1,
                None => break,
            }
        }
        self.offset = self.source.len() - rest.len();
        consumed
    }

    /// How many bytes in a row satisfy `accept`, after the next `skip`.
    pub fn run(&self, skip: usize, accept: impl Fn(u8) -> bool) -> usize {
        self.rest().bytes().skip(skip).take_while(|&byte| accept(byte)).count()
    }

    pub fn error_at(&self, offset: usize, message: impl Into<String>) -> ParseError {
        ParseError::new(self.source, offset, message.into())
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let found = if self.peek().is_none() { ", but the text ends" } else { "" };
        self.error_at(self.offset, format!("expected {what}{found}"))
    }

    /// Consumes `punctuation` if it is next.
    pub fn eat(&mut self, punctuation: &str) -> bool {
        let found = self.at(punctuation);
        if found {
            self.advance(punctuation.len());
        }
        found
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    /// The bare identifier that is next, or nothing.
    pub fn peek_word(&self) -> &'a str {
        leading_word(self.rest())
    }

    /// Consumes `word` if it is the whole of the next identifier.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    /// A name with its sigil, such as `%x` or `^bb0`.
    pub fn prefixed_name(&mut self, sigil: &str, what: &str) -> Result<&'a str> {
        match self.run(1, |byte| is_word_byte(byte) || byte == b'-') {
            length @ 1.. if self.at(sigil) => Ok(self.advance(1 + length)),
            _ => Err(self.expected(what)),
        }
    }

    /// A bare identifier or a string.
    pub fn name(&mut self, what: &str) -> Result<String> {
        match self.peek_word() {
            "" if self.at("\"") => self.text(),
            "" => Err(self.expected(what)),
            word => Ok(self.advance(word.len()).into()),
        }
    }

    /// `@name`.
    pub fn symbol(&mut self) -> Result<String> {
        self.expect("@")?;
        self.name("the name of a symbol")
    }

    /// An unsigned decimal number.
    pub fn natural<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let length = self.run(0, |byte| byte.is_ascii_digit());
        let number = self.rest()[..length].parse().map_err(|_| self.expected(what))?;
        self.advance(length);
        Ok(number)
    }

    /// The literal of a boolean, an integer or a real, which is empty if none is next.
    pub fn peek_number(&self) -> &'a str {
        if let word @ ("true" | "false") = self.peek_word() {
            return word;
        }
        let sign = usize::from(self.at("-"));
        let is_part = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-');
        let starts = self.run(sign, |byte| byte.is_ascii_digit()) > 0;
        &self.rest()[..if starts { self.run(0, is_part) } else { 0 }]
    }

    /// A number that fits `dtype`.
    pub fn number(&mut self, dtype: DType) -> Result<Number> {
        let literal = self.peek_number();
        let number = Number::parse(literal, dtype).ok_or_else(|| match literal {
            "" => self.expected(&format!("a value of type {}", dtype_name(dtype))),
            _ => self.error_at(self.offset, format!("{literal} does not fit {}", dtype_name(dtype))),
        })?;
        self.advance(literal.len());
        Ok(number)
    }

    /// An integer of 64 bits.
    pub fn integer(&mut self) -> Result<i64> {
        Ok(self.number(DType::I64)?.to_int() as i64)
    }

    /// `[1, 2]`.
    pub fn integers(&mut self) -> Result<Vec<i64>> {
        self.list("[", "]", Self::integer)
    }

    /// The bytes that `"0x..."` spells.
    pub fn hex_string(&mut self) -> Result<Vec<u8>> {
        let digits = self.rest().strip_prefix("\"0x").and_then(|rest| rest.split_once('"')).map(|(digits, _)| digits);
        let bytes =
            digits.and_then(|digits| const_hex::decode(digits).ok().filter(|bytes| 2 * bytes.len() == digits.len()));
        let bytes = bytes.ok_or_else(|| self.expected("`0x` and pairs of hex digits"))?;
        self.advance("\"0x\"".len() + 2 * bytes.len());
        Ok(bytes)
    }

    /// A string that must be UTF-8.
    pub fn text(&mut self) -> Result<String> {
        let start = self.offset;
        String::from_utf8(self.string()?).map_err(|_| self.error_at(start, "a name must be UTF-8"))
    }

    /// A string, with its escapes resolved.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        let (string, length) = self.string_literal()?;
        self.advance(length);
        Ok(string)
    }

    /// The string that is next, and the length of its literal.
    pub fn string_literal(&self) -> Result<(Vec<u8>, usize)> {
        if !self.at("\"") {
            return Err(self.expected("a string"));
        }
        let mut string = Vec::new();
        let mut rest = &self.rest().as_bytes()[1..];
        loop {
            let (byte, length) = match *rest {
                [b'"', ..] => break,
                [] | [b'\n', ..] => return Err(self.error_at(self.offset, "this string does not end")),
                [b'\\', byte @ (b'\\' | b'"'), ..] => (byte, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', ..] => match rest.get(1..3).and_then(hex_byte) {
                    Some(byte) => (byte, 3),
                    None => return Err(self.error_at(self.source.len() - rest.len(), "unknown escape")),
                },
                [byte, ..] => (byte, 1),
            };
            string.push(byte);
            rest = &rest[length..];
        }
        Ok((string, self.rest().len() - rest.len() + 1))
    }

    /// What `read` gives at an earlier `offset`. A literal comes ahead of the type that says how to read it.
    pub fn revisit<T>(&mut self, offset: usize, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let resume = std::mem::replace(&mut self.offset, offset);
        let value = read(self)?;
        self.offset = resume;
        Ok(value)
    }

    /// Items separated by commas, at least one.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items separated by commas, between `open` and `close`.
    pub fn list<T>(&mut self, open: &str, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.between(open, close, |this| if this.at(close) { Ok(Vec::new()) } else { this.separated(item) })
    }

    /// What `inner` reads between `open` and `close`. All recursion passes through here, where it is bounded.
    pub fn between<T>(&mut self, open: &str, close: &str, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach(1)?;
        self.expect(open)?;
        self.depth += 1;
        let value = inner(self)?;
        self.depth -= 1;
        self.expect(close)?;
        Ok(value)
    }

    /// Notes that what comes next nests `levels` deep.
    pub fn reach(&mut self, levels: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + levels);
        if self.deepest > MAX_DEPTH {
            return Err(self.error_at(self.offset, format!("nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }
}

/// The byte that two hexadecimal digits spell.
fn hex_byte(digits: &[u8]) -> Option<u8> {
    let &[high, low] = digits else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}
