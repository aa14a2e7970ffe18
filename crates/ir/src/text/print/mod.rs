//! Writes MLIR text. This file has ops and regions; types and attributes print through their own `Display`.

mod attribute;
mod types;

use std::fmt::{self, Display, Formatter, from_fn};

use self::attribute::{identifier, quoted};
use super::FUNCTION_TYPE;
use crate::{Attribute, Attributes, Location, Module, Op, OpId, Region, Type, Value, builtin};

/// MLIR text. `{:#}` adds each op's location.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let names = vec![Name::Undefined; self.value_bound()];
        Printer { module: self, f, names, counts: Counts::default(), indent: 0 }.op(self.root())
    }
}

/// `items`, with commas between them.
fn commas<I: IntoIterator<Item: Display> + Clone>(items: I) -> impl Display {
    from_fn(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}

/// How a value is spelt.
#[derive(Clone, Copy)]
enum Name {
    /// It is read ahead of its definition, so the module is broken; printing is how one finds out where.
    Undefined,
    Argument(u32),
    Result(u32),
    OneOf(u32, u32),
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Undefined => write!(f, "%undefined"),
            Self::Argument(number) => write!(f, "%arg{number}"),
            Self::Result(number) => write!(f, "%{number}"),
            Self::OneOf(number, index) => write!(f, "%{number}#{index}"),
        }
    }
}

/// How many names the current function has given.
#[derive(Default)]
struct Counts {
    arguments: u32,
    results: u32,
}

struct Printer<'a, 'f> {
    module: &'a Module,
    f: &'a mut Formatter<'f>,
    names: Vec<Name>,
    counts: Counts,
    indent: usize,
}

impl<'a> Printer<'a, '_> {
    fn op(&mut self, id: OpId) -> fmt::Result {
        let op = &self.module[id];
        write!(self.f, "{:1$}", "", self.indent)?;
        self.results(op.results())?;
        self.custom_form(op).unwrap_or_else(|| self.generic_form(op))?;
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
        let number = self.counts.results;
        self.counts.results += u32::from(!results.is_empty());
        for (result, index) in results.iter().zip(0..) {
            self.names[result.index()] =
                if results.len() == 1 { Name::Result(number) } else { Name::OneOf(number, index) };
        }
        match results.len() {
            0 => Ok(()),
            1 => write!(self.f, "%{number} = "),
            count => write!(self.f, "%{number}:{count} = "),
        }
    }

    fn generic_form(&mut self, op: &'a Op) -> fmt::Result {
        write!(self.f, "{}({})", quoted(op.name().as_bytes()), self.operands(op))?;
        for (index, &region) in op.regions().iter().enumerate() {
            self.f.write_str(if index == 0 { " (" } else { ", " })?;
            self.region(region, true)?;
        }
        self.f.write_str(if op.regions().is_empty() { "" } else { ")" })?;
        write!(self.f, "{} : {}", dictionary(" ", op.attributes(), &[]), self.type_of(op))
    }

    /// Prints an op in its custom form, if it has one that says all there is to it.
    fn custom_form(&mut self, op: &'a Op) -> Option<fmt::Result> {
        let (module, attributes) = (self.module, op.attributes());
        let is = |def| std::ptr::eq(op.def(), def);
        Some(match (op.operands(), op.results(), op.regions()) {
            ([], [], &[body]) if is(&builtin::MODULE) => self.module_form(attributes, body),
            ([], [], &[body]) if is(&builtin::FUNC) => {
                self.function(attributes, attributes.get("sym_name")?.as_str()?, body)
            }
            (operands, [], []) if is(&builtin::RETURN) && attributes.is_empty() => match operands {
                [] => write!(self.f, "func.return"),
                _ => write!(self.f, "func.return {} : {}", self.operands(op), commas(self.types(operands))),
            },
            (_, _, []) if is(&builtin::CALL) => {
                let callee @ Attribute::Symbol(_) = attributes.get("callee")? else { return None };
                let rest = dictionary(" ", attributes, &["callee"]);
                write!(self.f, "func.call {callee}({}){rest} : {}", self.operands(op), self.type_of(op))
            }
            ([], &[result], []) if is(&builtin::CONSTANT) => {
                let value = attributes.get("value")?;
                (*module.ty(result) == value.as_tensor()?.ty().into()).then_some(())?;
                write!(self.f, "arith.constant{} {value}", dictionary(" ", attributes, &["value"]))
            }
            _ => return None,
        })
    }

    fn module_form(&mut self, attributes: &Attributes, body: Region) -> fmt::Result {
        write!(self.f, "module")?;
        let name = attributes.get("sym_name").and_then(Attribute::as_str);
        name.map_or(Ok(()), |name| write!(self.f, " @{}", identifier(name)))?;
        write!(self.f, "{} ", dictionary(" attributes ", attributes, name.map(|_| "sym_name").as_slice()))?;
        self.region(body, true)
    }

    fn function(&mut self, attributes: &'a Attributes, name: &str, body: Region) -> fmt::Result {
        let module = self.module;
        let outer = std::mem::take(&mut self.counts);
        let mut shown = vec!["sym_name", FUNCTION_TYPE];
        write!(self.f, "func.func")?;
        if let Some(visibility @ ("public" | "private" | "nested")) =
            attributes.get("sym_visibility").and_then(Attribute::as_str)
        {
            write!(self.f, " {visibility}")?;
            shown.push("sym_visibility");
        }
        let results: Vec<&Type> =
            match (module.terminator(body), attributes.get(FUNCTION_TYPE).and_then(Attribute::as_type)) {
                (None, Some(Type::Function(declared))) => declared.results.iter().collect(),
                _ => self.types(module.yielded(body)).collect(),
            };
        // Writes the attributes of each argument or result beside it, if the list under `key` has one entry for each.
        let mut annotated = |key, entries: Vec<String>| {
            let each = attributes.get(key).and_then(Attribute::as_list).filter(|each| each.len() == entries.len());
            let each: Option<Vec<_>> = each.and_then(|each| each.iter().map(Attribute::as_dict).collect());
            let Some(each) = each else { return entries };
            shown.push(key);
            entries.iter().zip(each).map(|(entry, own)| format!("{entry}{}", dictionary(" ", own, &[]))).collect()
        };
        let is_declaration = module.last_op(body).is_none();
        let arguments = match is_declaration {
            true => self.types(module.arguments(body)).map(Type::to_string).collect(),
            false => self.arguments(body),
        };
        write!(self.f, " @{}({})", identifier(name), commas(&annotated("arg_attrs", arguments)))?;
        match &annotated("res_attrs", results.iter().map(ToString::to_string).collect())[..] {
            [] => Ok(()),
            [only] if !only.starts_with('(') && !only.ends_with('}') => write!(self.f, " -> {only}"),
            several => write!(self.f, " -> ({})", commas(several)),
        }?;
        write!(self.f, "{}", dictionary(" attributes ", attributes, &shown))?;
        if !is_declaration {
            write!(self.f, " ")?;
            self.region(body, false)?;
        }
        self.counts = outer;
        Ok(())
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

    /// Names the arguments of `region`, and gives their declarations.
    fn arguments(&mut self, region: Region) -> Vec<String> {
        let module = self.module;
        let declare = |&argument: &Value| {
            self.names[argument.index()] = Name::Argument(self.counts.arguments);
            self.counts.arguments += 1;
            format!("{}: {}", self.names[argument.index()], module.ty(argument))
        };
        module.arguments(region).iter().map(declare).collect()
    }

    fn operands(&self, op: &Op) -> impl Display + use<> {
        commas(op.operands().iter().map(|operand| self.names[operand.index()]).collect::<Vec<_>>())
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
