//! Aliases, and the types and attributes that are kept as text because only their dialects understand them.

use super::{Parser, Result};
use crate::Attribute;
use crate::text::is_word_byte;

/// Aliases of aliases can double at each step, so all uses together may stand for only this much text.
const MAX_EXPANSION: usize = 1 << 28;

/// What `#name` or `!name` stands for.
pub struct Alias {
    value: Attribute,
    text: String,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// `#name = attribute`, `#name = loc(...)` or `!name = type`.
    pub fn alias_definition(&mut self) -> Result<()> {
        let start = self.offset;
        let name = self.advance(self.peek_dialect_name().len());
        self.expect("=")?;
        if self.peek_word() == "loc" {
            return self.location_alias(name);
        }
        self.deepest = 0;
        let value = if name.starts_with('!') { Attribute::Type(self.ty()?.into()) } else { self.attribute()? };
        match self.aliases.insert(name, Alias { text: value.to_string(), value, depth: self.deepest }) {
            Some(_) => Err(self.error_at(start, format!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    /// The sigil that is next, with the name after it.
    pub fn peek_dialect_name(&self) -> &'a str {
        &self.rest()[..1 + self.run(1, is_word_byte)]
    }

    /// What the alias that is next stands for. A name with a dot or a body belongs to a dialect, and is no alias.
    pub fn alias(&mut self) -> Result<Option<Attribute>> {
        let name = self.peek_dialect_name();
        if name.contains('.') || self.rest()[name.len()..].starts_with('<') {
            return Ok(None);
        }
        Ok(Some(self.use_alias(name)?.value.clone()))
    }

    fn use_alias(&mut self, name: &str) -> Result<&Alias> {
        let alias =
            self.aliases.get(name).ok_or_else(|| self.error_at(self.offset, format!("`{name}` is not defined")))?;
        self.expanded += alias.text.len();
        self.reach(alias.depth)?;
        if self.expanded > MAX_EXPANSION {
            return Err(self.error_at(self.offset, "the aliases stand for too much text"));
        }
        self.advance(name.len());
        Ok(&self.aliases[name])
    }

    /// A name, and the body in angle brackets that may follow it, as text that stands on its own: on one line,
    /// without comments, and with aliases spelt out.
    pub fn verbatim(&mut self) -> Result<String> {
        let name = self.advance(self.peek_dialect_name().len());
        self.bracketed(name.into())
    }

    /// `text` with the body in angle brackets that may be next.
    pub fn bracketed(&mut self, mut text: String) -> Result<String> {
        let start = self.offset;
        let mut closers = Vec::new();
        let mut has_body = self.at("<");
        while has_body {
            let next = self.peek().ok_or_else(|| self.error_at(start, "this `<` is not closed"))?;
            match next {
                b'<' | b'[' | b'{' => closers.push(next + 2),
                b'(' => closers.push(b')'),
                b'>' | b']' | b'}' | b')' if closers.pop() != Some(next) => {
                    return Err(self.error_at(self.offset, "this bracket does not match the last that was opened"));
                }
                _ => {}
            }
            let end = self.copy_token(&mut text)?;
            has_body = !closers.is_empty();
            if has_body && self.offset > end {
                text.push(' ');
            }
        }
        Ok(text)
    }

    /// Moves one token to `text`, and gives the offset at which it ended.
    fn copy_token(&mut self, text: &mut String) -> Result<usize> {
        let length = match self.peek() {
            Some(b'"') => self.string_literal()?.1,
            Some(b'#' | b'!') if self.aliases.contains_key(self.peek_dialect_name()) => {
                let name = self.peek_dialect_name();
                let end = self.offset + name.len();
                text.push_str(&self.use_alias(name)?.text);
                return Ok(end);
            }
            _ if self.at("->") => 2,
            _ => self.run(0, |byte| is_word_byte(byte) || !byte.is_ascii()).max(1),
        };
        let end = self.offset + length;
        text.push_str(self.advance(length));
        Ok(end)
    }
}
