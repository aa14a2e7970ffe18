//! From branches and loops that hold regions to those that name functions.
//!
//! Regions that only call a function give way to it. The others become functions, which take what was captured.

use rustc_hash::FxHashMap;
use tensmith_ir::{
    Attribute, Builder, Diagnostic, Module, OpId, OpResult, Position, Region, Value, ValueMap, builtin, ensure,
};

use super::{BRANCH_NAMES, Construct};
use crate::dialect::{distinct, is_constant, named, text};
use crate::symbols::{Symbols, ops_of_functions, symbol};

pub fn regions_to_functions(module: &mut Module) -> Result<(), Diagnostic> {
    let mut outliner = Outliner { symbols: Symbols::of(module), counts: FxHashMap::default() };
    for op in inner_first(module) {
        if let Some(construct) = Construct::with_regions(&module[op]) {
            outliner.convert(module, op, construct).map_err(|cause| module.diagnose(op, cause))?;
        }
    }
    Ok(())
}

/// The ops that have regions in order, but each after those that it holds.
fn inner_first(module: &Module) -> Vec<OpId> {
    let (mut open, mut closed) = (Vec::new(), Vec::new());
    for op in ops_of_functions(module).into_iter().filter(|&op| !module[op].regions().is_empty()) {
        closed.extend(std::iter::from_fn(|| open.pop_if(|last| Some(*last) != module.parent_op(op))));
        open.push(op);
    }
    closed.into_iter().chain(open.into_iter().rev()).collect()
}

struct Outliner {
    symbols: Symbols,
    /// How many ops of each name have been outlined.
    counts: FxHashMap<&'static str, usize>,
}

impl Outliner {
    fn convert(&mut self, module: &mut Module, op: OpId, construct: Construct) -> OpResult<()> {
        check(module, op, construct)?;
        let regions = module[op].regions().to_vec();
        if construct == Construct::While {
            let end = module.terminator(regions[0]).expect("it was checked");
            module.set_operands(end, [module[end].operands()[0]]);
        }
        let (functions, inputs) = match existing_functions(module, construct, &regions) {
            Some(existing) => existing,
            None => self.outline(module, op, construct, &regions)?,
        };
        let mut new = named(construct.name()).operands(module[op].operands().iter().chain(&inputs).copied());
        (new.attributes, new.results) =
            (construct.shared_attributes(&module[op]), module.types(module[op].results()).into());
        match construct {
            Construct::Case => new.attributes.set("branches", Attribute::List(functions.into())),
            _ => construct.functions().iter().zip(functions).for_each(|(&key, it)| new.attributes.set(key, it)),
        }
        if construct != Construct::Generator {
            // What was captured may be a constant, which XLA then needs to see through the call.
            new.attributes.set("_xla_propagate_compile_time_consts", Attribute::Bool(true));
        }
        if construct == Construct::While {
            new.results.extend(module.types(&inputs));
        }
        // This form tests any tensor.
        let test =
            new.operands.first().filter(|_| construct == Construct::If).and_then(|&it| unary(module, it, "tf.ToBool"));
        if let Some((_, tested)) = test {
            new.operands[0] = tested;
        }
        let new = Builder::before(module, op).insert(new);
        let results = module[new].results()[..module[op].results().len()].to_vec();
        module.replace(op, &results);
        if let Some((test, _)) = test.filter(|&(test, _)| module.is_unused(test)) {
            module.erase(test);
        }
        Ok(())
    }

    /// Makes a function of each region, and gives those with the values that they all take besides its arguments.
    fn outline(
        &mut self,
        module: &mut Module,
        op: OpId,
        construct: Construct,
        regions: &[Region],
    ) -> OpResult<(Vec<Attribute>, Vec<Value>)> {
        regions.iter().for_each(|&region| copy_constants_into(module, region));
        let captured = distinct(regions.iter().flat_map(|&region| module.captures(region)));
        ensure!(construct != Construct::Generator || captured.is_empty(), "its regions read values from outside");
        let count = self.counts.entry(construct.name()).and_modify(|count| *count += 1).or_default();
        let stem = format!("{}{}", module[op].name(), if *count == 0 { String::new() } else { count.to_string() });

        let define = |(index, &region): (usize, &Region)| {
            let arguments = module.arguments(region).to_vec();
            let body = module.new_region([]);
            let mut results = module.splice(region, Position::End(body));
            let passed = [&arguments[..], &captured].concat();
            module.pass_as_arguments(body, &passed);
            if (construct, index) == (Construct::While, 1) {
                results.extend(&captured);
            }
            let mut map = ValueMap::default();
            map.bind(&passed, module.arguments(body));
            results.iter_mut().for_each(|result| *result = map.get(*result));
            let name = function_name(module, op, construct, &stem, index);
            let function = self.symbols.define(module, module.start(module.body()), &name, body, &results);
            module.set_location(function.op, module[op].location().clone());
            symbol(module, function)
        };
        Ok((regions.iter().enumerate().map(define).collect(), captured))
    }
}

fn check(module: &Module, op: OpId, construct: Construct) -> OpResult<()> {
    let (regions, operands, results) = (module[op].regions(), module[op].operands().len(), module[op].results().len());
    let is_complete = regions.len() == construct.functions().len() || construct == Construct::Case;
    ensure!(is_complete && !regions.is_empty(), "it has {} regions", regions.len());
    for (index, &region) in regions.iter().enumerate() {
        let (arguments, yielded) = (module.arguments(region), module.yielded(region));
        let fits = match (construct, index) {
            (Construct::If | Construct::Case, _) => (operands, arguments.len(), yielded.len()) == (1, 0, results),
            (Construct::While, 0) => {
                let passed = yielded.get(1..).unwrap_or_default();
                ensure!(passed.is_empty() || passed == arguments, "its condition changes the values that it passes on");
                arguments.len() == operands && !yielded.is_empty()
            }
            (Construct::While, _) => [arguments.len(), yielded.len(), results] == [operands; 3],
            (Construct::Generator, _) => true,
        };
        ensure!(fits && module.terminator(region).is_some(), "its region {index} does not fit it");
    }
    Ok(())
}

fn function_name(module: &Module, op: OpId, construct: Construct, stem: &str, index: usize) -> String {
    let former = BRANCH_NAMES.get(index).and_then(|key| text(&module[op], key)).filter(|name| !name.is_empty());
    match (construct, former) {
        (Construct::If, Some(name)) => name.into(),
        (Construct::Case, _) => format!("{stem}_branch{index}"),
        _ => format!("{stem}_{}", construct.functions()[index].split('_').next().unwrap_or_default()),
    }
}

fn copy_constants_into(module: &mut Module, region: Region) {
    let (start, mut map) = (module.start(region), ValueMap::default());
    for value in module.captures(region) {
        if let Some(constant) = module.producer(value).filter(|&op| is_constant(&module[op])) {
            module.clone_op(constant, start, &mut map);
        }
    }
    module.remap(region, &map);
}

/// The op called `name` that gives a value, and its one operand.
fn unary(module: &Module, value: Value, name: &str) -> Option<(OpId, Value)> {
    let op = module.producer(value).filter(|&op| module[op].name() == name)?;
    if let &[operand] = module[op].operands() { Some((op, operand)) } else { None }
}

/// The functions that the regions do nothing but call, with the values that they all take besides a region's arguments.
fn existing_functions(
    module: &Module,
    construct: Construct,
    regions: &[Region],
) -> Option<(Vec<Attribute>, Vec<Value>)> {
    let only_call = |(index, &region)| only_call(module, region, (construct, index) == (Construct::While, 0));
    let (functions, inputs): (Vec<_>, Vec<_>) = regions.iter().enumerate().map(only_call).collect::<Option<_>>()?;
    let shared = match construct {
        Construct::If | Construct::Case => inputs[0].clone(),
        Construct::While | Construct::Generator => Vec::new(),
    };
    let fits = |(&region, own): (&Region, &Vec<Value>)| *own == [module.arguments(region), &shared].concat();
    regions.iter().zip(&inputs).all(fits).then_some((functions, shared))
}

/// The function whose results a region gives, and what it passes to that. Besides the call, the region may have casts
/// that change only what is known of a shape, and if it `is_test`, may turn the result into a boolean.
fn only_call(module: &Module, region: Region, is_test: bool) -> Option<(Attribute, Vec<Value>)> {
    let is_own = |&(op, _): &(OpId, Value)| module[op].parent() == Some(region);
    let test = module
        .yielded(region)
        .first()
        .and_then(|&it| unary(module, it, "tf.ToBool"))
        .filter(|it| is_test && is_own(it));
    let uncast = |&value: &Value| {
        let keeps_elements = |&(_, input): &(OpId, Value)| module.ty(input).element() == module.ty(value).element();
        unary(module, value, "tf.Cast").filter(is_own).filter(keeps_elements).map(|(_, input)| input)
    };
    let is_idle = |op: OpId| matches!(module[op].results(), [result] if uncast(result).is_some());
    let others = module.ops(region).filter(|&op| Some(op) != test.map(|it| it.0) && !is_idle(op));
    let [call, end] = Vec::from_iter(others.take(3))[..] else { return None };
    let results = test.as_ref().map_or(module[end].operands(), |(_, tested)| std::slice::from_ref(tested));
    (module[call].name() == builtin::CALL.name && module[call].results() == results).then_some(())?;
    let inputs = module[call].operands().iter().filter_map(|&input| std::iter::successors(Some(input), uncast).last());
    Some((module[call].attributes().get("callee")?.clone(), inputs.collect()))
}
