//! Finds the loops whose number of turns is known when they start, and among them those whose turns are independent.

use tensmith_ir::{DType, Infer, Module, OpId, Region, Tensor, Value};
use tensmith_ops::{Activation, Binary, BinaryKind, Concat, ExpandDims, Pack, Reshape, Squeeze, UpdateSlice, While};

use crate::list_update::Spliced;
use crate::overlap::Reach;

/// What a loop's body does with one of the values that it carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    /// It adds one to an integer.
    Counter,
    /// It replaces the row that the counter in this slot names, and reads no other.
    List(usize),
    /// It replaces the value without reading it.
    Latest,
    /// Anything else, so that a turn may need the one before.
    Recurrent,
}

/// A loop that runs while some of its counters are below bounds that do not change.
pub(crate) struct Counted {
    pub(super) slots: Vec<Slot>,
    /// The slot of a counter, and its bound: a constant, or a value from outside the loop.
    limits: Vec<(usize, Value)>,
    /// Whether it touches no state.
    pub(super) is_pure: bool,
}

impl Counted {
    pub fn of(module: &Module, op: OpId) -> Option<Counted> {
        let While { condition, body, .. } = module.view(op).filter(|_| module.infer(op, &[]).is_ok())?;
        let (arguments, results) = (module.arguments(body), module.yielded(body));
        let counts = |(&argument, &result): (&Value, &Value)| {
            let (lhs, rhs) = operands_of(module, result, BinaryKind::Add)?;
            let is_one = |value| Infer::new(module).ints(value) == Some(vec![1]);
            let is_alike = module.ty(result) == module.ty(argument) && is_one_integer(module, argument);
            Some(is_alike && ((lhs == argument && is_one(rhs)) || (rhs == argument && is_one(lhs))))
        };
        let counters: Vec<bool> = arguments.iter().zip(results).map(|pair| counts(pair) == Some(true)).collect();
        let counter_in = |region: Region, value: Value| {
            module.arguments(region).iter().position(|&it| it == value).filter(|&slot| counters[slot])
        };
        let slot = |index: usize| match written_row(module, arguments[index], results[index]) {
            _ if counters[index] => Slot::Counter,
            _ if module.uses(arguments[index]).is_empty() => Slot::Latest,
            row => row.and_then(|(row, _)| counter_in(body, row)).map_or(Slot::Recurrent, Slot::List),
        };
        let slots: Vec<Slot> = (0..arguments.len()).map(slot).collect();

        let (mut limits, mut tests) = (Vec::new(), module.yielded(condition).to_vec());
        while let Some(test) = tests.pop() {
            if let Some((lhs, rhs)) = operands_of(module, test, BinaryKind::LogicalAnd) {
                // Tests that are shared could make this walk take exponential time.
                [lhs, rhs].iter().all(|&test| module.uses(test).len() == 1).then(|| tests.extend([lhs, rhs]))?;
                continue;
            }
            let (counter, bound) = operands_of(module, test, BinaryKind::Less)?;
            let is_fixed = module.constant(bound).is_some() || module.home(bound) != Some(condition);
            limits.push((counter_in(condition, counter).filter(|_| is_fixed && is_one_integer(module, bound))?, bound));
        }
        let is_pure = |op| Reach::of(module, op).is_some_and(|reach| reach.resources.is_empty());
        module.ops(condition).all(is_pure).then_some(Counted { slots, limits, is_pure: is_pure(op) })
    }

    /// How many turns it takes, given the tensors of its bounds and those that its slots start from.
    pub(super) fn turns<'t>(
        &self,
        bound: impl Fn(Value) -> Option<&'t Tensor>,
        start: impl Fn(usize) -> Option<&'t Tensor>,
    ) -> Option<u64> {
        let turns = |&(slot, limit): &(usize, Value)| {
            Some(integer(bound(limit)?)?.saturating_sub(integer(start(slot)?)?).max(0).cast_unsigned())
        };
        self.limits.iter().map(turns).try_fold(u64::MAX, |least, turns| Some(least.min(turns?)))
    }
}

/// The only element of a tensor of integers.
pub(super) fn integer(tensor: &Tensor) -> Option<i64> {
    match tensor.dtype() {
        DType::I32 if tensor.count() == 1 => Some(tensor.values::<i32>()[0].into()),
        DType::I64 if tensor.count() == 1 => Some(tensor.values::<i64>()[0]),
        _ => None,
    }
}

fn is_one_integer(module: &Module, value: Value) -> bool {
    module.tensor_type(value).is_some_and(|ty| {
        matches!(ty.element.plain(), Some(DType::I32 | DType::I64)) && ty.shape.count().fixed() == Some(1)
    })
}

pub(super) fn operands_of(module: &Module, value: Value, wanted: BinaryKind) -> Option<(Value, Value)> {
    let Binary { kind, lhs, rhs, activation } = module.view(module.producer(value)?)?;
    (kind == wanted && activation == Activation::None).then_some((lhs, rhs))
}

/// The index and the update of the one row in which `result` differs from `list`, if neither has another use.
pub(super) fn written_row(module: &Module, list: Value, result: Value) -> Option<(Value, Value)> {
    let op = module.producer(result).filter(|_| module.uses(result).len() == 1)?;
    let (input, update, begin, reads) = match module.view(op) {
        Some(UpdateSlice { input, update, begin }) => (input, update, begin, 1),
        None => Spliced::of(module, op).map(|Spliced { input, update, head, .. }| (input, update, head, 2))?,
    };
    let is_row = module.tensor_type(update)?.shape.first()?.fixed() == Some(1);
    let is_fixed = module.tensor_type(list)?.shape.is_fixed();
    (input == list && module.uses(list).len() == reads && is_row && is_fixed)
        .then(|| (first_element(module, begin), update))
}

/// Follows the first element of a value back through the ops that only arrange it.
fn first_element(module: &Module, mut value: Value) -> Value {
    while let Some(op) = module.producer(value) {
        let joins =
            module.is::<Pack>(op) || module.view(op).is_some_and(|op: Concat| op.activation == Activation::None);
        let reshapes = module.is::<Reshape>(op) || module.is::<ExpandDims>(op) || module.is::<Squeeze>(op);
        match module[op].operands().first() {
            Some(&first) if (joins || reshapes) && is_one_integer(module, first) => value = first,
            _ => break,
        }
    }
    value
}
