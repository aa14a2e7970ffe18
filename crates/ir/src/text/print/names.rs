//! The names of values, as MLIR gives them.
//!
//! A region's own values are named before those in its ops' regions, which all go on from the same count.

use std::fmt::{self, Display, Formatter};

use crate::{Module, Op, Region, Role, Value};

/// How a value is spelt: `%3`, `%arg0`, `%cst_1` or `%outputs#2`.
#[derive(Clone, Copy)]
pub struct Name {
    stem: &'static str,
    number: Option<u32>,
    /// Its place among the results that share the name, and how many they are.
    member: Option<(usize, usize)>,
}

impl Name {
    /// Its op is gone, so the module is broken; printing is how one finds out where.
    const UNDEFINED: Self = Self { stem: "undefined", number: None, member: None };

    /// How it is declared, unless it is a later one of a group: `%3:2` stands for all of that.
    pub fn declaration(self) -> Option<String> {
        let whole = Self { member: None, ..self };
        match self.member {
            None => Some(whole.to_string()),
            Some((0, count)) => Some(format!("{whole}:{count}")),
            Some(_) => None,
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "%{}", self.stem)?;
        let joint = if matches!(self.stem, "" | "arg") { "" } else { "_" };
        self.number.map_or(Ok(()), |number| write!(f, "{joint}{number}"))?;
        self.member.map_or(Ok(()), |(index, _)| write!(f, "#{index}"))
    }
}

/// The name of each value, by its index.
pub fn of(module: &Module) -> Vec<Name> {
    let mut names = vec![Name::UNDEFINED; module.value_bound()];
    name_region(module, module.body(), Scope::default(), &mut names);
    names
}

/// The names that are taken where a region stands.
#[derive(Clone, Default)]
struct Scope {
    arguments: u32,
    results: u32,
    repeats: u32,
    stems: Vec<&'static str>,
}

impl Scope {
    fn name(&mut self, stem: &'static str, values: &[Value], names: &mut [Name]) {
        if values.is_empty() {
            return;
        }
        let counter = match stem {
            "" => Some(&mut self.results),
            "arg" => Some(&mut self.arguments),
            _ if self.stems.contains(&stem) => Some(&mut self.repeats),
            _ => {
                self.stems.push(stem);
                None
            }
        };
        let number = counter.map(|counter| std::mem::replace(counter, *counter + 1));
        for (index, value) in values.iter().enumerate() {
            names[value.index()] = Name { stem, number, member: (values.len() > 1).then_some((index, values.len())) };
        }
    }
}

fn name_region(module: &Module, region: Region, mut scope: Scope, names: &mut [Name]) {
    module.arguments(region).chunks(1).for_each(|argument| scope.name("arg", argument, names));
    for op in module.ops(region) {
        let (results, (first, last)) = (module[op].results(), stems(&module[op]));
        let (group, singles) = results.split_at(results.len().saturating_sub(last.len()));
        scope.name(first, group, names);
        singles.chunks(1).zip(last).for_each(|(single, stem)| scope.name(stem, single, names));
    }
    for op in module.ops(region) {
        for &nested in module[op].regions() {
            let scope = if module[op].def().role == Role::Function { Scope::default() } else { scope.clone() };
            name_region(module, nested, scope, names);
        }
    }
}

/// What an op's first results are called together, and what its last ones are called each.
fn stems(op: &Op) -> (&'static str, &'static [&'static str]) {
    match op.name() {
        "arith.constant" | "tf.Const" => ("cst", &[]),
        "tf.TensorArrayV3" => ("handle", &["flow"]),
        "tf_executor.island" | "tf_executor._SwitchN" => ("outputs", &["control"]),
        "tf_executor.Switch" => ("falseOutput", &["trueOutput", "control"]),
        "tf_executor.Merge" => ("output", &["value_index", "control"]),
        "tf_executor.NextIteration.Source" => ("output", &["token", "control"]),
        "tf_executor.Enter" | "tf_executor.Exit" | "tf_executor.LoopCond" => ("output", &["control"]),
        _ => ("", &[]),
    }
}
