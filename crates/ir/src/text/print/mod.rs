//! Writes MLIR text. This file has regions and the generic form of ops; types and attributes print through their own `Display`.

mod attribute;
mod builtin;
mod names;
mod properties;
mod tensorflow;
mod types;

use std::fmt::{self, Display, Formatter, from_fn};

use self::attribute::quoted;
use self::names::Name;
use crate::{Attributes, Location, Module, Op, OpId, Region, Type, Value};

/// MLIR text. `{:#}` adds each op's location.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Printer { module: self, f, names: names::of(self), indent: 0 }.op(self.root())
    }
}

/// `items`, with commas between them.
fn commas<I: IntoIterator<Item: Display> + Clone>(items: I) -> impl Display {
    from_fn(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}

struct Printer<'a, 'f> {
    module: &'a Module,
    f: &'a mut Formatter<'f>,
    names: Vec<Name>,
    indent: usize,
}

impl<'a> Printer<'a, '_> {
    fn op(&mut self, id: OpId) -> fmt::Result {
        let op = &self.module[id];
        write!(self.f, "{:1$}", "", self.indent)?;
        self.results(op.results())?;
        // An op has its custom form only if that says all there is to it.
        self.builtin_form(op).or_else(|| self.tensorflow_form(op)).unwrap_or_else(|| self.generic_form(op))?;
        if self.f.alternate() {
            match op.location() {
                Location::Unknown => write!(self.f, " loc(unknown)"),
                Location::Name(name) => write!(self.f, " loc({})", quoted(name.as_bytes())),
                Location::Text { file, line, column } => {
                    write!(self.f, " loc({}:{line}:{column})", quoted(file.as_bytes()))
                }
            }?;
        }
        writeln!(self.f)
    }

    fn results(&mut self, results: &[Value]) -> fmt::Result {
        let declared = Vec::from_iter(results.iter().filter_map(|result| self.names[result.index()].declaration()));
        if declared.is_empty() { Ok(()) } else { write!(self.f, "{} = ", commas(&declared)) }
    }

    fn generic_form(&mut self, op: &'a Op) -> fmt::Result {
        write!(self.f, "{}", quoted(op.name().as_bytes()))?;
        self.after_name(op)
    }

    /// `(operands) <{properties}> (regions) {attributes} : type`
    fn after_name(&mut self, op: &'a Op) -> fmt::Result {
        let (properties, others): (Vec<_>, Vec<_>) =
            op.attributes().iter().partition(|(name, _)| properties::is_property(op.name(), name));
        write!(self.f, "({})", self.values(op.operands()))?;
        if !properties.is_empty() {
            write!(self.f, " <{}>", attribute::dictionary(&properties))?;
        }
        for (index, &region) in op.regions().iter().enumerate() {
            self.f.write_str(if index == 0 { " (" } else { ", " })?;
            self.region(region, true)?;
        }
        self.f.write_str(if op.regions().is_empty() { "" } else { ")" })?;
        if !others.is_empty() {
            write!(self.f, " {}", attribute::dictionary(&others))?;
        }
        write!(self.f, " : {}", self.type_of(op))
    }

    /// `name %a, %b : types`
    fn terminator(&mut self, name: &str, op: &'a Op) -> Option<fmt::Result> {
        (op.results().is_empty() && op.attributes().is_empty()).then(|| match op.operands() {
            [] => self.f.write_str(name),
            operands => write!(self.f, "{name} {} : {}", self.values(operands), commas(self.types(operands))),
        })
    }

    fn region(&mut self, region: Region, with_arguments: bool) -> fmt::Result {
        writeln!(self.f, "{{")?;
        if with_arguments && !self.module.arguments(region).is_empty() {
            let arguments = self.arguments(region);
            writeln!(self.f, "{:2$}^bb0({}):", "", commas(&arguments), self.indent)?;
        }
        self.indent += 2;
        self.module.ops(region).try_for_each(|op| self.op(op))?;
        self.indent -= 2;
        write!(self.f, "{:1$}}}", "", self.indent)
    }

    /// The declarations of a region's arguments.
    fn arguments(&self, region: Region) -> Vec<String> {
        let declare = |&argument: &Value| format!("{}: {}", self.names[argument.index()], self.module.ty(argument));
        self.module.arguments(region).iter().map(declare).collect()
    }

    fn values(&self, values: &[Value]) -> impl Display + use<> {
        commas(values.iter().map(|value| self.names[value.index()]).collect::<Vec<_>>())
    }

    fn types(&self, values: &'a [Value]) -> impl Iterator<Item = &'a Type> + Clone + use<'a> {
        let module = self.module;
        values.iter().map(|&value| module.ty(value))
    }

    fn type_of(&self, op: &'a Op) -> impl Display + use<'a> {
        types::arrow(self.types(op.operands()), self.types(op.results()))
    }
}

/// `prefix` and the `attributes` that are not `shown` elsewhere, or nothing if there are none.
fn dictionary(prefix: &str, attributes: &Attributes, shown: &[&str]) -> impl Display {
    from_fn(move |f| {
        let rest: Vec<_> = attributes.iter().filter(|(name, _)| !shown.contains(name)).collect();
        if rest.is_empty() { Ok(()) } else { write!(f, "{prefix}{}", attribute::dictionary(&rest)) }
    })
}
