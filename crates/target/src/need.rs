//! Conditions that a target sets on an op besides its type and rank, each with the rewrite that meets it.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::{DType, Dim, Infer, Module, OpId, Tensor, Value};
use tensmith_ops::{BroadcastTo, Cast, Conv2D, Cut, DepthwiseConv2D, Emit, Gather, Reverse, StridedSlice};

/// A condition on an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The operand at this index is `int32`.
    Int32(usize),
    /// A convolution has a bias.
    Bias,
    /// The two operands do not broadcast.
    EqualShapes,
    /// A reversal's axes are constant and side by side.
    AdjacentAxes,
    /// A strided slice has an entry for each axis, and adds no axes.
    PlainCuts,
    /// A cast does not give `uint64` or `complex128`.
    CastResult,
    /// Strings are gathered from a vector.
    FlatStrings,
}

impl Need {
    /// What is needed, as it reads after "only with".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Int32(_) => "int32 indices",
            Self::Bias => "a bias",
            Self::EqualShapes => "operands of one shape",
            Self::AdjacentAxes => "constant axes",
            Self::PlainCuts => "one entry for each axis",
            Self::CastResult => "another result type",
            Self::FlatStrings => "strings in a vector",
        }
    }

    pub(crate) fn is_met(self, module: &Module, op: OpId) -> bool {
        let (facts, operands) = (Infer::new(module), module[op].operands());
        match self {
            Self::Int32(index) => operands.get(index).is_none_or(|&operand| facts.dtype(operand) == Ok(DType::I32)),
            Self::Bias => operands.get(2).is_some_and(|&bias| module.tensor_type(bias).is_some()),
            Self::EqualShapes => module.ty(operands[0]) == module.ty(operands[1]) && !may_broadcast(module, operands),
            Self::AdjacentAxes => facts.ints(operands[1]).is_some_and(|axes| {
                axes.first()
                    .is_some_and(|&first| first >= 0 && axes.iter().copied().eq(first..first + axes.len() as i64))
            }),
            Self::PlainCuts => module.view::<StridedSlice>(op).is_some_and(|slice| {
                let rank = facts.shape(slice.input).map(|shape| Dim::from(shape.rank()));
                (slice.ellipsis_mask, slice.new_axis_mask) == (0, 0)
                    && facts.dims(slice.begin) == rank.map(|rank| [rank])
            }),
            Self::FlatStrings => facts.dtype(operands[0]) != Ok(DType::String) || facts.dims::<1>(operands[0]).is_ok(),
            Self::CastResult => {
                module.view::<Cast>(op).is_some_and(|cast| !matches!(cast.to.plain(), Some(DType::U64 | DType::C128)))
            }
        }
    }

    pub(crate) fn meet(self, rw: &mut Rewriter) -> Rewrite {
        let root = rw.root();
        match self {
            Self::Int32(index) => {
                let narrow = as_int32(rw, rw[root].operands()[index])?;
                Ok(rw.emit_like(root, &[(index, narrow)])?)
            }
            Self::Bias => add_zero_bias(rw),
            Self::EqualShapes => broadcast_first(rw),
            Self::AdjacentAxes => reverse_one_by_one(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::PlainCuts => spell_out_cuts(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::FlatStrings => gather_by_position(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::CastResult => Err(Decline::NoMatch),
        }
    }
}

/// A constant past the range of `int32` can only mean "to the end", so it saturates.
fn as_int32(rw: &mut Rewriter, operand: Value) -> Result<Value, Decline> {
    let Some(constant) = Module::constant(rw, operand) else { return Ok(rw.cast(operand, DType::I32)?) };
    let ints = constant.to_ints().into_iter().map(|int| int.clamp(i32::MIN.into(), i32::MAX.into()));
    let narrow = Tensor::from_ints(DType::I32, constant.shape(), ints);
    Ok(rw.builder().constant(narrow))
}

/// Whether two operands of one type may yet differ in an open size.
fn may_broadcast(module: &Module, operands: &[Value]) -> bool {
    let target = |&operand: &Value| Some(module.view::<BroadcastTo>(module.producer(operand)?)?.shape);
    let is_open = module.tensor_type(operands[0]).is_none_or(|ty| !ty.shape.same(&ty.shape));
    is_open && (target(&operands[0]).is_none() || target(&operands[0]) != target(&operands[1]))
}

fn broadcast_first(rw: &mut Rewriter) -> Rewrite {
    let (root, operands) = (rw.root(), rw[rw.root()].operands().to_vec());
    let shape = crate::repair::broadcast_shape(rw, &operands)?;
    let [lhs, rhs] = [operands[0], operands[1]].map(|input| rw.emit(BroadcastTo { input, shape }));
    Ok(rw.emit_like(root, &[(0, lhs?), (1, rhs?)])?)
}

fn add_zero_bias(rw: &mut Rewriter) -> Rewrite {
    let [.., outputs] = rw.facts().dims::<4>(rw.result())?;
    let outputs = outputs.fixed().ok_or(Decline::Because("its number of outputs is open"))?;
    let bias = Some(rw.builder().constant(Tensor::zeros(DType::F32, &[outputs as usize])));
    match (rw.view(rw.root()), rw.view(rw.root())) {
        (Some(conv), _) => rw.replace_root_with(Conv2D { bias, ..conv }),
        (_, Some(depthwise)) => rw.replace_root_with(DepthwiseConv2D { bias, ..depthwise }),
        _ => Err(Decline::NoMatch),
    }
}

/// Gathers the elements' positions, and then the elements from a flat input.
fn gather_by_position(rw: &mut Rewriter, op: Gather) -> Rewrite {
    let shape = rw.facts().shape(op.input)?.fixed().ok_or(Decline::Because("the strings have an open size"))?;
    let positions = Tensor::from_ints(DType::I32, &shape, 0..shape.iter().product::<usize>() as i128);
    let positions = rw.builder().constant(positions);
    let (indices, input) = (rw.emit(Gather { input: positions, ..op })?, rw.reshape(op.input, &[Dim::Unknown])?);
    rw.replace_root_with(Gather { input, indices, axis: 0, batch_dims: 0 })
}

fn reverse_one_by_one(rw: &mut Rewriter, op: Reverse) -> Rewrite {
    let (mut input, rank) = (op.input, rw.facts().shape(op.input)?.rank());
    for axis in rw.facts().ints(op.axes).ok_or(Decline::NoMatch)? {
        let axes = rw.ints([tensmith_ops::axis(axis, rank)? as i64]);
        input = rw.emit(Reverse { input, axes })?;
    }
    rw.replace_root(input)
}

/// Slices with an entry for each axis, and then adds the new axes.
fn spell_out_cuts(rw: &mut Rewriter, op: StridedSlice) -> Rewrite {
    let (cuts, [entries]) = (op.cuts(&rw.facts())?, rw.facts().dims(op.begin)?);
    let entries = entries.fixed().ok_or(Decline::NoMatch)? as usize;
    let ellipsis = if op.ellipsis_mask == 0 { entries } else { op.ellipsis_mask.trailing_zeros() as usize };
    // The cuts that no entry names stand at the ellipsis.
    let implied = ellipsis..ellipsis + cuts.len() + usize::from(op.ellipsis_mask != 0) - entries;
    let (mut plain, mut picks) =
        (StridedSlice { offset: op.offset, ..StridedSlice::new(op.input, op.begin, op.end, op.strides) }, Vec::new());
    for (at, cut) in cuts.iter().enumerate().filter(|(_, cut)| !matches!(cut, Cut::NewAxis)) {
        let bit = 1 << picks.len();
        match cut {
            Cut::Range { begin, end, .. } => {
                plain.begin_mask |= if begin.is_none() { bit } else { 0 };
                plain.end_mask |= if end.is_none() { bit } else { 0 };
            }
            _ => plain.shrink_axis_mask |= bit,
        }
        picks.push(if at < implied.start {
            at
        } else if implied.contains(&at) {
            entries
        } else {
            at + entries - cuts.len()
        } as i64);
    }
    let mut result = op.input;
    if !picks.is_empty() {
        let indices = rw.ints(picks);
        for (operand, default) in [(&mut plain.begin, 0), (&mut plain.end, 0), (&mut plain.strides, 1)] {
            let default = rw.ints([default]);
            let input = rw.concat(vec![*operand, default], 0)?;
            *operand = rw.emit(Gather { input, indices, axis: 0, batch_dims: 0 })?;
        }
        result = rw.emit(plain)?;
    }
    let kept = cuts.iter().filter(|cut| !matches!(cut, Cut::Index(_)));
    for (axis, _) in (0..).zip(kept).filter(|(_, cut)| matches!(cut, Cut::NewAxis)) {
        result = rw.expand_dims(result, axis)?;
    }
    rw.replace_root(result)
}
