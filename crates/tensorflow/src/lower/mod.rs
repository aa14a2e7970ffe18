//! Lowers `tf` ops to core ops, in order, so that each sees the shapes and constants of its operands.
//!
//! An op that cannot be lowered stops nothing: its results are missing, and so is all that is computed from them. In
//! the end, the ops to blame are those whose absence reaches an output or an effect.

mod array;
mod audio;
mod call;
mod color;
mod complex;
mod control;
mod convolution;
mod custom;
mod dataset;
mod detection;
mod diagonal;
mod geometry;
mod gradient;
mod linalg;
mod list;
mod list_ops;
mod lookup;
mod loops;
mod lstm_cell;
mod map_fn;
mod math;
mod negation;
mod nn;
mod node;
mod optimizer;
mod patches;
mod precision;
mod quantize;
mod random;
mod reduce;
mod resample;
mod scatter;
mod sparse;
mod special;
mod state;
mod table;
mod xla;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Builder, Diagnostic, Function, Location, Module, OpError, OpId, OpResult, Position, Region, Role, TensorType,
    Value, Values, op_error,
};

pub use self::custom::Escapes;
use self::list::List;
use self::node::Node;
use self::table::Lowering;
pub use self::table::supported_ops;

/// Lowers the public functions of a module whose calls are inlined. Each open axis of an argument gets a symbol.
///
/// # Errors
///
/// Lists every op that is needed and cannot be lowered.
pub fn lower(source: &Module, escapes: Escapes) -> Result<Module, Vec<Diagnostic>> {
    // Lowering folds what it knows of a variable's shape, so it starts over when that proves to change.
    let mut held_types = state::HeldTypes::default();
    loop {
        let core = Lowerer::new(source, escapes, &held_types).run()?;
        if !state::widen_held_types(&core, &mut held_types).map_err(|fault| vec![fault])? {
            return Ok(core);
        }
    }
}

/// What a value of the source has become.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lowered {
    Tensor(Value),
    List(List),
    /// The lookup table at this index.
    Table(usize),
    /// The dataset at this index.
    Dataset(usize),
    /// Nothing, because of the gap at this index.
    Missing(usize),
}

impl Lowered {
    fn tensor(self) -> OpResult<Value> {
        match self {
            Self::Tensor(value) => Ok(value),
            _ => Err(op_error!("it needs a tensor, but has a list, a table or a dataset")),
        }
    }
}

fn tensors(lowered: &[Lowered]) -> OpResult<Vec<Value>> {
    lowered.iter().map(|lowered| lowered.tensor()).collect()
}

fn gaps_among(lowered: &[Lowered]) -> Vec<usize> {
    lowered.iter().filter_map(|lowered| if let Lowered::Missing(gap) = lowered { Some(*gap) } else { None }).collect()
}

/// An op that was not lowered.
struct Gap {
    /// What is wrong with the op itself, if anything.
    fault: Option<Diagnostic>,
    /// The gaps among its operands.
    causes: Vec<usize>,
}

struct Lowerer<'s> {
    source: &'s Module,
    escapes: Escapes,
    held_types: &'s state::HeldTypes,
    functions: FxHashMap<&'s str, Function>,
    core: Module,
    /// By the index of the source's value.
    lowered: Vec<Option<Lowered>>,
    gaps: Vec<Gap>,
    /// The gaps that an output or an effect needs.
    fatal: Vec<usize>,
    /// Those of the core function at hand.
    arguments: Vec<Value>,
    /// The locations of the branches and loops around the op at hand, outermost first.
    callers: Vec<Location>,
    tables: Vec<lookup::Table>,
    datasets: Vec<dataset::Dataset>,
}

impl<'s> Lowerer<'s> {
    fn new(source: &'s Module, escapes: Escapes, held_types: &'s state::HeldTypes) -> Self {
        Self {
            source,
            escapes,
            held_types,
            functions: source.functions().map(|function| (function.name(source), function)).collect(),
            core: Module::default(),
            lowered: vec![None; source.value_bound()],
            gaps: Vec::new(),
            fatal: Vec::new(),
            arguments: Vec::new(),
            callers: Vec::new(),
            tables: Vec::new(),
            datasets: Vec::new(),
        }
    }

    fn run(mut self) -> Result<Module, Vec<Diagnostic>> {
        let source = self.source;
        for function in source.functions().filter(|function| !function.is_private(source)) {
            self.function(function).map_err(|cause| vec![source.diagnose(function.op, cause)])?;
        }
        if self.fatal.is_empty() { Ok(self.core) } else { Err(self.blame()) }
    }

    fn function(&mut self, function: Function) -> OpResult<()> {
        let (source, mut symbols) = (self.source, 0);
        let typed = |&argument: &Value| {
            let ty = source.tensor_type(argument).ok_or_else(|| op_error!("the rank of an input is not known"))?;
            Ok(TensorType::with_fresh_symbols(ty, &mut symbols).into())
        };
        let types: Vec<_> = source.arguments(function.body).iter().map(typed).collect::<OpResult<_>>()?;
        let lowered = self.core.add_function(function.name(source), types);
        *self.core.attributes_mut(lowered.op) = source[function.op].attributes().clone();
        self.arguments = self.core.arguments(lowered.body).to_vec();
        let inputs: Vec<_> = self.arguments.iter().copied().map(Lowered::Tensor).collect();
        let results = self.region(function.body, &inputs, lowered.body);
        match gaps_among(&results)[..] {
            [] => lowered.finish(&mut self.core, tensors(&results)?),
            ref gaps => self.fatal.extend(gaps),
        }
        Ok(())
    }

    /// Lowers a region's ops to the end of `into`, and gives its results.
    fn region(&mut self, region: Region, inputs: &[Lowered], into: Region) -> Vec<Lowered> {
        let source = self.source;
        self.bind(source.arguments(region), inputs.iter().copied());
        for op in source.ops(region).filter(|&op| source[op].def().role != Role::Terminator) {
            let operands = self.read(source[op].operands());
            let results = self.op(op, &operands, into);
            // A lowering may leave out last results that only training reads.
            let spare = source[op].results().iter().skip(results.len()).any(|&result| !source.uses(result).is_empty());
            let gap = spare.then(|| self.gap(op, Some(op_error!("only its first results are supported")), Vec::new()));
            self.bind(source[op].results(), results.into_iter().chain(gap.map(Lowered::Missing).into_iter().cycle()));
        }
        self.read(source.yielded(region))
    }

    fn op(&mut self, op: OpId, operands: &[Lowered], into: Region) -> Vec<Lowered> {
        let (source, causes) = (self.source, gaps_among(operands));
        let lowering = table::find(&source[op]);
        let outcome = match lowering {
            Some(Lowering::Listed(_)) if self.escapes.lists && causes.is_empty() => {
                self.keep_list_op(op, operands, into).map_err(Some)
            }
            None => Err(Some(op_error!("tensmith does not support this op"))),
            Some(Lowering::Structural(lower)) => lower(self, op, operands, into).map_err(Some),
            Some(_) if !causes.is_empty() => Err(None),
            Some(Lowering::Listed(lower)) => lower(&mut self.node(op, Vec::new(), into), operands).map_err(Some),
            Some(Lowering::Plain(lower)) => self.on_tensors(op, operands, into, lower).map_err(Some),
            Some(Lowering::Widened(lower)) => {
                self.on_tensors(op, operands, into, |n| precision::widened(n, lower)).map_err(Some)
            }
        };
        let outcome = outcome.or_else(|fault| match causes[..] {
            [] => self.escape(op, operands, into).map_or(Err(fault), |whole| whole.map_err(Some)),
            _ => Err(fault.filter(|_| !self.may_escape(op))),
        });
        outcome.unwrap_or_else(|fault| {
            let gap = self.gap(op, fault, causes);
            // An op whose results nobody reads is there for its effect.
            if source.is_unused(op) && (lowering.is_none() || source[op].results().is_empty()) {
                self.fatal.push(gap);
            }
            vec![Lowered::Missing(gap); source[op].results().len()]
        })
    }

    fn on_tensors(
        &mut self,
        op: OpId,
        operands: &[Lowered],
        into: Region,
        lower: impl FnOnce(&mut Node) -> OpResult<Values>,
    ) -> OpResult<Vec<Lowered>> {
        let results = lower(&mut self.node(op, tensors(operands)?, into))?;
        Ok(results.into_iter().map(Lowered::Tensor).collect())
    }

    fn node(&mut self, op: OpId, inputs: Vec<Value>, into: Region) -> Node<'_> {
        Node::new(&self.source[op], inputs, self.builder(op, into))
    }

    fn builder(&mut self, op: OpId, into: Region) -> Builder<'_> {
        let location = self.location(op);
        let mut builder = Builder::new(&mut self.core, Position::End(into));
        builder.location = location;
        builder
    }

    fn location(&self, op: OpId) -> Location {
        let own = self.source[op].location();
        self.callers.last().map_or_else(|| own.clone(), |caller| own.inlined_at(caller))
    }

    fn bind(&mut self, values: &[Value], lowered: impl IntoIterator<Item = Lowered>) {
        values.iter().zip(lowered).for_each(|(value, lowered)| self.lowered[value.index()] = Some(lowered));
    }

    fn read(&self, values: &[Value]) -> Vec<Lowered> {
        values.iter().map(|value| self.lowered[value.index()].expect("a value is defined ahead of its uses")).collect()
    }

    fn gap(&mut self, op: OpId, fault: Option<OpError>, causes: Vec<usize>) -> usize {
        let fault = fault.map(|cause| Diagnostic { location: self.location(op), ..self.source.diagnose(op, cause) });
        self.gaps.push(Gap { fault, causes });
        self.gaps.len() - 1
    }

    /// The faults behind the fatal gaps, in the order of their ops.
    fn blame(mut self) -> Vec<Diagnostic> {
        let mut reached = FxHashSet::default();
        while let Some(gap) = self.fatal.pop() {
            if reached.insert(gap) {
                self.fatal.extend(&self.gaps[gap].causes);
            }
        }
        self.gaps
            .into_iter()
            .enumerate()
            .filter(|(gap, _)| reached.contains(gap))
            .filter_map(|(_, gap)| gap.fault)
            .collect()
    }
}
