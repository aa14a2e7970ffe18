//! The custom forms of `tf_executor`, `tf_device`, `tf_mlrt` and `tfl`.
//!
//! Each leaves out what the parser can tell, and so gives `None` for an op of which that would not be true.

use std::fmt;

use super::attribute::quoted;
use super::{Printer, commas, dictionary};
use crate::text::{CONTROL, implied_results};
use crate::{Attribute, DType, Op, Region, Type};

/// The `tfl` ops that upstream prints without quotes.
const INFIX: &[&str] = &[
    "add",
    "div",
    "floor_div",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "logical_and",
    "logical_or",
    "mul",
    "not_equal",
    "pow",
    "squared_difference",
    "sub",
];

impl<'a> Printer<'a, '_> {
    pub(super) fn tensorflow_form(&mut self, op: &'a Op) -> Option<fmt::Result> {
        match (op.name().split_once('.')?, op.regions()) {
            (("tf_executor", "graph"), &[body]) => self.graph(op, body),
            (("tf_executor", "island"), &[body]) => self.island(op, body),
            (("tf_executor", "fetch" | "yield") | ("tf_device", "return"), []) => self.terminator(op.name(), op),
            (("tf_executor", kind), []) => self.node(kind, op),
            (("tf_device", "replicate"), &[body]) => self.replicate(op, body),
            (("tf_mlrt", "tf_map_fn"), []) => Some(self.bare_form(op)),
            (("tfl", kind), []) if INFIX.contains(&kind) => Some(self.infix(op)),
            _ => None,
        }
    }

    /// The generic form without its quotes.
    fn bare_form(&mut self, op: &'a Op) -> fmt::Result {
        write!(self.f, "{}", op.name())?;
        self.after_name(op)
    }

    fn infix(&mut self, op: &'a Op) -> fmt::Result {
        match *op.results() {
            [result] if self.types(op.operands()).eq([self.module.ty(result); 2]) => {
                let (operands, attributes) = (self.values(op.operands()), dictionary(" ", op.attributes(), &[]));
                write!(self.f, "{} {operands}{attributes} : {}", op.name(), self.module.ty(result))
            }
            _ => self.bare_form(op),
        }
    }

    /// The last op of a region, if it is called `name`.
    fn ending(&self, region: Region, name: &str) -> Option<&'a Op> {
        self.module.last_op(region).map(|op| &self.module[op]).filter(|op| op.name() == name)
    }

    fn graph(&mut self, op: &'a Op, body: Region) -> Option<fmt::Result> {
        let fetched = self.types(self.ending(body, "tf_executor.fetch")?.operands()).filter(|ty| **ty != CONTROL);
        (op.operands().is_empty() && fetched.eq(self.types(op.results()))).then(|| {
            write!(self.f, "tf_executor.graph ")?;
            self.region(body, true)?;
            write!(self.f, "{}", dictionary(" ", op.attributes(), &[]))
        })
    }

    /// An island `wraps` its one op if the two and the yield have one location, since that form has room for no more.
    fn island(&mut self, op: &'a Op, body: Region) -> Option<fmt::Result> {
        let (module, end) = (self.module, self.ending(body, "tf_executor.yield")?);
        let is_bare = op.attributes().is_empty() && end.attributes().is_empty() && module.arguments(body).is_empty();
        let wrapped = module.ops(body).next().filter(|&first| module.next_op(first) == module.last_op(body));
        let wrapped = wrapped.map(|only| &module[only]).filter(|only| {
            is_bare && only.results() == end.operands() && [op, end].iter().all(|it| it.location() == only.location())
        });
        self.types(end.operands()).chain([&CONTROL]).eq(self.types(op.results())).then(|| {
            write!(self.f, "tf_executor.island")?;
            if !op.operands().is_empty() {
                write!(self.f, "({})", self.values(op.operands()))?;
            }
            if let Some(wrapped) = wrapped {
                write!(self.f, " wraps ")?;
                return self.generic_form(wrapped);
            }
            write!(self.f, " ")?;
            self.region(body, true)?;
            write!(self.f, "{}", dictionary(" ", op.attributes(), &[]))
        })
    }

    /// A node of TensorFlow 1's control flow.
    fn node(&mut self, kind: &str, op: &'a Op) -> Option<fmt::Result> {
        let (attributes, operands) = (op.attributes(), op.operands());
        let listed = |values: &[_]| if values.is_empty() { String::new() } else { format!(" {}", self.values(values)) };
        let integer = |name| match attributes.get(name)? {
            &Attribute::Int(value @ 0.., DType::I64) => Some(value),
            _ => None,
        };
        let (head, shown): (String, &[&str]) = match kind {
            "ControlTrigger" => {
                let (operands, attributes) = (listed(operands), dictionary(" ", attributes, &[]));
                let fits = self.types(op.results()).eq([&CONTROL]);
                return fits.then(|| write!(self.f, "{}{operands}{attributes}", op.name()));
            }
            "Switch" | "Merge" | "Exit" | "LoopCond" | "NextIteration.Source" => (listed(operands), &[]),
            "NextIteration.Sink" if op.results().is_empty() && operands.len() > 1 => {
                (format!("[{}]{}", self.values(&operands[..1]), listed(&operands[1..])), &[])
            }
            "Enter" => {
                let Attribute::String(frame) = attributes.get("frame_name")? else { return None };
                let iterations = Some(integer("parallel_iterations")?).filter(|&count| count != 10);
                let iterations = iterations.map_or(String::new(), |count| format!(" parallel_iterations {count}"));
                let constant = if attributes.get("is_constant")?.as_bool()? { " constant" } else { "" };
                let head = format!("{} frame {}{iterations}{constant}", listed(operands), quoted(frame.as_bytes()));
                (head, &["frame_name", "is_constant", "parallel_iterations"])
            }
            "_SwitchN" => {
                let (count, (data, controls)) =
                    (u16::try_from(integer("num_outs")?).ok()?, operands.split_at_checked(2)?);
                let controls =
                    if controls.is_empty() { String::new() } else { format!(" ({})", self.values(controls)) };
                (format!("{} of {count}{controls}", listed(data)), &["num_outs"])
            }
            _ => return None,
        };
        let ty = self.data_type(kind, op).map_or_else(|| self.type_of(op).to_string(), Type::to_string);
        Some(write!(self.f, "{}{head} : {ty}{}", op.name(), dictionary(" ", attributes, shown)))
    }

    /// The type of what a node passes on, if all of its results follow from that.
    fn data_type(&self, kind: &str, op: &'a Op) -> Option<&'a Type> {
        let Some(&first) = op.results().first() else {
            return self
                .types(op.operands())
                .nth(1)
                .filter(|ty| kind == "NextIteration.Sink" && ty.element().is_some());
        };
        let data = Some(self.module.ty(first)).filter(|ty| ty.element().is_some())?;
        let given = self.types(op.operands()).next().is_none_or(|given| given == data);
        (given && implied_results(op.name(), op.attributes(), data).iter().eq(self.types(op.results()))).then_some(data)
    }

    fn replicate(&mut self, op: &'a Op, body: Region) -> Option<fmt::Result> {
        const SEGMENTS: &str = "operandSegmentSizes";
        let replicas = usize::try_from(op.attributes().get("n")?.as_int()?).ok().filter(|&count| count > 0)?;
        let &[replicated, _] = &op.attributes().get(SEGMENTS)?.as_ints()?[..] else { return None };
        let (replicated, packed) = op.operands().split_at_checked(replicated.try_into().ok()?)?;
        let inputs = replicated.chunks(replicas).map(|each| format!("[{}]", self.values(each)));
        let inputs = Vec::from_iter(inputs.chain(packed.chunks(1).map(|one| self.values(one).to_string())));
        let given = self.types(self.ending(body, "tf_device.return")?.operands());
        let fits = given.flat_map(|ty| std::iter::repeat_n(ty, replicas)).eq(self.types(op.results()));
        (fits && inputs.len() == self.module.arguments(body).len()).then(|| {
            let bound = inputs.iter().zip(self.arguments(body)).map(|(input, own)| format!("{input} as {own}"));
            write!(self.f, "tf_device.replicate")?;
            if !inputs.is_empty() {
                write!(self.f, "({})", commas(&Vec::from_iter(bound)))?;
            }
            write!(self.f, "{} ", dictionary(" ", op.attributes(), &[SEGMENTS]))?;
            self.region(body, false)
        })
    }
}
