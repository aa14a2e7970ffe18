//! `loc(...)`. Of a location with several parts, the IR keeps the first: the name, the callee, the first one fused.

use rustc_hash::FxHashMap;

use super::{Parser, Result};
use crate::{Location, OpId, Value};

/// The longest chain of aliases that is followed.
const MAX_ALIAS_CHAIN: usize = 256;

/// A location as it is written. Its aliases are usually defined after their uses, at the end of the text.
#[derive(Clone)]
pub enum Written<'a> {
    Known(Location),
    Alias { name: &'a str, offset: usize },
}

/// What is needed to give each op its location.
#[derive(Default)]
pub struct Locations<'a> {
    line_starts: Vec<usize>,
    aliases: FxHashMap<&'a str, Written<'a>>,
    of_ops: Vec<(OpId, Written<'a>)>,
    pub of_arguments: Vec<(Value, Written<'a>)>,
    /// The ops that are written as part of the op around them, and so are where that is.
    pub of_their_owners: Vec<OpId>,
}

impl Locations<'_> {
    pub fn new(source: &str) -> Self {
        let line_starts = [0].into_iter().chain(source.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { line_starts, ..Self::default() }
    }

    fn in_source(&self, offset: usize) -> Location {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        Location::Text {
            file: "input".into(),
            line: line as u32,
            column: (offset - self.line_starts[line - 1] + 1) as u32,
        }
    }
}

impl<'a> Parser<'a> {
    /// `loc(...)`, if it is next.
    pub fn trailing_location(&mut self) -> Result<Option<Written<'a>>> {
        self.eat_word("loc").then(|| self.between("(", ")", Self::location)).transpose()
    }

    /// Reads the location of an `op` that starts at `offset`.
    pub fn locate(&mut self, op: OpId, offset: usize) -> Result<()> {
        let location = self.trailing_location()?.unwrap_or_else(|| Written::Known(self.locations.in_source(offset)));
        self.locations.of_ops.push((op, location));
        Ok(())
    }

    /// Reads the definition of the alias `name`.
    pub fn location_alias(&mut self, name: &'a str) -> Result<()> {
        let location = self.trailing_location()?;
        self.locations.aliases.extend(location.map(|location| (name, location)));
        Ok(())
    }

    /// Gives the ops their locations, once all aliases are known.
    pub fn resolve_locations(&mut self) -> Result<()> {
        for (op, written) in std::mem::take(&mut self.locations.of_ops) {
            self.module.set_location(op, self.resolved(&written, MAX_ALIAS_CHAIN)?);
        }
        for op in std::mem::take(&mut self.locations.of_their_owners).into_iter().rev() {
            let owner = self.module.parent_op(op).expect("it is in the region of an op");
            self.module.set_location(op, self.module[owner].location().clone());
        }
        for (argument, written) in std::mem::take(&mut self.locations.of_arguments) {
            self.module.set_argument_location(argument, self.resolved(&written, MAX_ALIAS_CHAIN)?);
        }
        Ok(())
    }

    fn resolved(&self, written: &Written, steps: usize) -> Result<Location> {
        match *written {
            Written::Known(ref location) => Ok(location.clone()),
            Written::Alias { name, offset } => match self.locations.aliases.get(name) {
                Some(target) if steps > 0 => self.resolved(target, steps - 1),
                Some(_) => Err(self.error_at(offset, format!("`{name}` leads through too many aliases"))),
                None => Err(self.error_at(offset, format!("`{name}` is not defined"))),
            },
        }
    }

    fn location(&mut self) -> Result<Written<'a>> {
        let offset = self.offset;
        if self.at("#") {
            Ok(Written::Alias { name: self.prefixed_name("#", "an alias")?, offset })
        } else if self.eat_word("unknown") {
            Ok(Written::Known(Location::Unknown))
        } else if self.eat_word("callsite") {
            self.between("(", ")", |this| {
                let callee = this.location()?;
                this.expect("at")?;
                this.location().map(|_caller| callee)
            })
        } else if self.peek_word() == "fused" {
            self.verbatim()?;
            Ok(self.list("[", "]", Self::location)?.into_iter().next().unwrap_or(Written::Known(Location::Unknown)))
        } else {
            self.name_or_place().map(Written::Known)
        }
    }

    /// `"name"`, `"name"(location)` or `"file":line:column`, which may go on `to line:column`.
    fn name_or_place(&mut self) -> Result<Location> {
        let name = self.text()?;
        if !self.eat(":") {
            if self.at("(") {
                self.between("(", ")", Self::location)?;
            }
            return Ok(Location::named(name));
        }
        let line = self.natural("a line")?;
        let column = if self.eat(":") { self.natural("a column")? } else { 0 };
        if self.eat_word("to") {
            self.advance(self.run(0, |byte| byte.is_ascii_digit() || byte == b':'));
        }
        Ok(Location::Text { file: name.into(), line, column })
    }
}
