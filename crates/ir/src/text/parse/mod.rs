//! Reads MLIR text by recursive descent. The methods of the one [`Parser`] are spread over a file for each subject.

mod attribute;
mod custom;
mod dense;
mod location;
mod op;
mod resource;
mod scanner;
mod types;
mod verbatim;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use self::location::Locations;
use self::verbatim::Alias;
use super::ParseError;
use crate::{Dialect, Module, Values};

type Result<T> = std::result::Result<T, ParseError>;

/// Parses a module, or the ops of one. An op that none of `dialects` defines is foreign.
///
/// An op without `loc(...)` is located at its place in `source`. The module is not [verified](crate::verify).
pub fn parse(source: &str, dialects: &[Dialect]) -> Result<Module> {
    let mut parser = Parser::new(source.strip_prefix('\u{feff}').unwrap_or(source), dialects);
    parser.resource_section()?;
    while let Some(next) = parser.peek() {
        match next {
            b'#' | b'!' => parser.alias_definition()?,
            _ => parser.op(parser.module.body())?,
        }
    }
    parser.resolve_locations()?;
    Ok(parser.module.unwrapped())
}

struct Parser<'a> {
    source: &'a str,
    /// Where the next thing starts.
    offset: usize,
    /// How many brackets are open.
    depth: usize,
    /// The most brackets that have been open, counting those inside aliases.
    deepest: usize,
    dialects: &'a [Dialect],
    module: Module,
    /// The values that are in scope.
    values: FxHashMap<&'a str, Values>,
    /// Their names, in the order of their definitions.
    scope: Vec<&'a str>,
    aliases: FxHashMap<&'a str, Alias>,
    /// How many bytes of text the aliases that were used stand for.
    expanded: usize,
    locations: Locations<'a>,
    resources: FxHashMap<String, Bytes>,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str, dialects: &'a [Dialect]) -> Self {
        let mut parser = Self {
            source,
            offset: 0,
            depth: 0,
            deepest: 0,
            dialects,
            module: Module::default(),
            values: FxHashMap::default(),
            scope: Vec::new(),
            aliases: FxHashMap::default(),
            expanded: 0,
            locations: Locations::new(source),
            resources: FxHashMap::default(),
        };
        parser.advance(0);
        parser
    }
}
