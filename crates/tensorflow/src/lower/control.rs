//! Branches, whose functions become regions, and the ops that only pass values on.
//!
//! A region reads all that does not change from outside, so that constants and variables are known for what they are.

use tensmith_ir::{
    Attribute, Builder, DType, Function, NewOp, OpId, OpResult, Position, Region, Shape, TensorType, Value, ensure,
    op_error,
};
use tensmith_ops::{BinaryKind, Emit, If, Yield};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, gaps_among, tensors};

/// How deep branches and loops may nest.
const MAX_NESTING: usize = 24;

pub const ROWS: &[Row] = &[
    (&["CheckNumerics", "CheckNumericsV2", "DeepCopy", "EnsureShape", "GuaranteeConst"], Structural(pass_on)),
    (&["Identity", "IdentityN", "PlaceholderWithDefault", "PreventGradient", "Print"], Structural(pass_on)),
    (&["LoopCond", "RefIdentity", "Snapshot", "StopGradient"], Structural(pass_on)),
    // Checks and logs have no place in a deployed model, and TensorFlow's converter drops them too.
    (&["Assert", "DisableCopyOnRead", "NoOp", "PrintV2"], Structural(|_, _, _, _| Ok(Vec::new()))),
    (
        &["ToBool"],
        Structural(|lowerer, op, all, into| Ok(vec![Lowered::Tensor(lowerer.condition(op, all.first(), into)?)])),
    ),
    (&["If", "IfRegion", "StatelessIf"], Structural(lower_if)),
    (&["Case", "CaseRegion", "StatelessCase"], Structural(lower_case)),
];

/// A core op among the `tf` ones, as text that is partly converted has them, stays as it is.
pub fn keep(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let (source, gaps) = (lowerer.source, gaps_among(operands));
    if !gaps.is_empty() {
        return Ok(vec![Lowered::Missing(lowerer.gap(op, None, gaps)); source[op].results().len()]);
    }
    let types = |values: &[Value]| values.iter().map(|&value| source.ty(value).without_symbols()).collect::<Vec<_>>();
    let mut kept =
        NewOp::new(source[op].op_name().clone()).operands(tensors(operands)?).results(types(source[op].results()));
    kept.attributes = source[op].attributes().clone();
    for &region in source[op].regions() {
        let copy = lowerer.core.new_region(types(source.arguments(region)));
        let inputs: Vec<_> = lowerer.core.arguments(copy).iter().copied().map(Lowered::Tensor).collect();
        let results = lowerer.region(region, &inputs, copy);
        lowerer.fatal.extend(gaps_among(&results));
        lowerer.end_region(copy, tensors(&results)?)?;
        kept.regions.push(copy);
    }
    Ok(lowerer.builder(op, into).emit_generic(kept)?.into_iter().map(Lowered::Tensor).collect())
}

pub fn pass_on(_: &mut Lowerer, _: OpId, operands: &[Lowered], _: Region) -> OpResult<Vec<Lowered>> {
    Ok(operands.to_vec())
}

impl Lowerer<'_> {
    /// The function that an attribute names, which must take so many inputs.
    pub(super) fn callee(&self, name: Option<&Attribute>, inputs: usize) -> OpResult<Function> {
        ensure!(self.callers.len() < MAX_NESTING, "branches and loops nest more than {MAX_NESTING} deep");
        let callee = name.and_then(Attribute::as_str).and_then(|name| self.functions.get(name));
        let fits = |callee: &&Function| self.source.arguments(callee.body).len() == inputs;
        callee.filter(fits).copied().ok_or_else(|| op_error!("one of its functions is missing, or does not fit it"))
    }

    /// One of an op's regions, as MLIR may have them, or else the function that the attribute `name` gives in its place.
    pub(super) fn body(&self, op: OpId, region: usize, name: &str, inputs: usize) -> OpResult<Function> {
        let Some(&body) = self.source[op].regions().get(region) else {
            return self.callee(self.source[op].attributes().get(name), inputs);
        };
        ensure!(self.source.arguments(body).len() == inputs, "one of its regions does not fit it");
        Ok(Function { op, body })
    }

    /// Lowers a function of `op` to the end of `into`.
    pub(super) fn call(&mut self, op: OpId, callee: Function, inputs: &[Lowered], into: Region) -> Vec<Lowered> {
        self.callers.push(self.location(op));
        let results = self.region(callee.body, inputs, into);
        self.callers.pop();
        results
    }

    /// A condition as one boolean. One that is missing decides what runs, so its gap is fatal; the regions are lowered
    /// all the same, so that their faults are listed too.
    pub(super) fn condition(&mut self, op: OpId, given: Option<&Lowered>, into: Region) -> OpResult<Value> {
        let given = *given.ok_or_else(|| op_error!("it has no condition"))?;
        if let Lowered::Missing(gap) = given {
            self.fatal.push(gap);
            return Ok(self.placeholder(DType::Bool));
        }
        let (value, mut builder) = (given.tensor()?, self.builder(op, into));
        // Any tensor but a scalar counts as true unless it is empty.
        let rank = builder.facts().shape(value)?.rank();
        let value = if rank == 0 { value } else { builder.size_of(value, 0..rank)? };
        builder.cast(value, DType::Bool)
    }

    /// A scalar of which nothing is known, for a module that will be thrown away.
    fn placeholder(&mut self, dtype: DType) -> Value {
        let region = self.core.new_region([TensorType::new(dtype, Shape::scalar()).into()]);
        self.core.arguments(region)[0]
    }

    pub(super) fn end_region(&mut self, region: Region, values: Vec<Value>) -> OpResult<()> {
        Builder::new(&mut self.core, Position::End(region)).emit_all(Yield { values }).map(drop)
    }

    /// Emits a branch between what `side` lowers for true and for false, or just what a constant condition picks.
    fn branch(
        &mut self,
        op: OpId,
        condition: Value,
        into: Region,
        mut side: impl FnMut(&mut Self, bool, Region) -> OpResult<Vec<Lowered>>,
    ) -> OpResult<Vec<Lowered>> {
        if let Some(decided) = self.core.constant(condition) {
            return side(self, decided.to_bools() == [true], into);
        }
        let (then, otherwise) = (self.core.new_region([]), self.core.new_region([]));
        let pairs = side(self, true, then)?.into_iter().zip(side(self, false, otherwise)?);
        let mut results = Vec::new();
        // The places of the results that the two sides differ in, and what each gives for those.
        let (mut differing, mut firsts, mut seconds) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (first, second)) in pairs.enumerate() {
            let gaps = gaps_among(&[first, second]);
            if !gaps.is_empty() {
                results.push(Lowered::Missing(self.gap(op, None, gaps)));
            } else if first == second {
                results.push(first);
            } else {
                let (first, second) =
                    (self.formed_like(op, first, second, then)?, self.formed_like(op, second, first, otherwise)?);
                firsts.push(first.carrier()?);
                seconds.push(second.carrier()?);
                differing.push(index);
                results.push(first);
            }
        }
        self.end_region(then, firsts)?;
        self.end_region(otherwise, seconds)?;
        let chosen = self.builder(op, into).emit_all(If { condition, inputs: Vec::new(), then, otherwise })?;
        differing.into_iter().zip(chosen).for_each(|(index, value)| results[index] = results[index].carried_by(value));
        Ok(results)
    }

    /// A value in the form of another that may take its place: a blank list gets the items of a filled one.
    pub(super) fn formed_like(&mut self, op: OpId, own: Lowered, other: Lowered, into: Region) -> OpResult<Lowered> {
        match (own, other) {
            (Lowered::List(own), Lowered::List(other)) => {
                let arguments = self.arguments.clone();
                Ok(Lowered::List(own.formed_like(&mut self.builder(op, into), other, &arguments)?))
            }
            (Lowered::Tensor(_), Lowered::Tensor(_)) => Ok(own),
            _ => Err(op_error!("one of its values is not the same list or table on every path")),
        }
    }

    /// Runs the branch at `index`, or the last if there is none. Core has only `If`, so the range is halved each time.
    fn choose(
        &mut self,
        op: OpId,
        (index, first): (Value, usize),
        branches: &[Function],
        inputs: &[Lowered],
        into: Region,
    ) -> OpResult<Vec<Lowered>> {
        if let [only] = *branches {
            return Ok(self.call(op, only, inputs, into));
        }
        let (low, high) = branches.split_at(branches.len() / 2);
        let mut builder = self.builder(op, into);
        let is_below = builder.binary(BinaryKind::Less, index, (first + low.len()) as f64)?;
        let is_valid = builder.binary(BinaryKind::GreaterEqual, index, 0.0)?;
        let is_low = builder.binary(BinaryKind::LogicalAnd, is_below, is_valid)?;
        self.branch(op, is_low, into, |lowerer, is_low, into| match is_low {
            true => lowerer.choose(op, (index, first), low, inputs, into),
            false => lowerer.choose(op, (index, first + low.len()), high, inputs, into),
        })
    }
}

impl Lowered {
    /// The tensor that stands for it among the results of a branch or a loop.
    pub(super) fn carrier(self) -> OpResult<Value> {
        if let Self::List(list) = self { Ok(list.tensor) } else { self.tensor() }
    }

    /// The same kind of thing, with another [`carrier`](Self::carrier).
    pub(super) fn carried_by(self, tensor: Value) -> Self {
        if let Self::List(list) = self { Self::List(list.carried_by(tensor)) } else { Self::Tensor(tensor) }
    }
}

fn lower_if(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let condition = lowerer.condition(op, operands.first(), into)?;
    lowerer.branch(op, condition, into, |lowerer, holds, into| {
        let name = if holds { "then_branch" } else { "else_branch" };
        let callee = lowerer.body(op, usize::from(!holds), name, operands.len() - 1)?;
        Ok(lowerer.call(op, callee, &operands[1..], into))
    })
}

fn lower_case(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let names = lowerer.source[op].attributes().get("branches").and_then(Attribute::as_list).unwrap_or_default();
    let regions = lowerer.source[op].regions().len();
    let ([index, inputs @ ..], 1..) = (operands, names.len() + regions) else {
        return Err(op_error!("it has no index or no branches"));
    };
    lowerer.fatal.extend(gaps_among(&[*index]));
    let index = if let Lowered::Missing(_) = index { lowerer.placeholder(DType::I32) } else { index.tensor()? };
    let named = names.iter().map(|name| lowerer.callee(Some(name), inputs.len()));
    let branches: Vec<_> =
        named.chain((0..regions).map(|region| lowerer.body(op, region, "", inputs.len()))).collect::<OpResult<_>>()?;
    lowerer.choose(op, (index, 0), &branches, inputs, into)
}
