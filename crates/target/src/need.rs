//! Conditions that a target sets on an op besides its type and rank, each with the rewrite that meets it.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter};
use tensmith_ir::view::Reader;
use tensmith_ir::{DType, Dim, Infer, Module, NewOp, OpId, OpResult, Tensor, Value};
use tensmith_ops::*;

use crate::repair::{broadcast_shape, cuts, replace_by, types, variables};
use crate::{Support, decompose};

/// A condition on an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The operand at this index is `int32`.
    Int32(usize),
    /// The operand at this index is `int32` or `int64`.
    Index(usize),
    /// The op applies no activation.
    NoActivation,
    /// Any activation is a clamp, and not of plain integers.
    FloatClamp,
    /// A convolution's filter takes all of the input's channels.
    OneGroup,
    /// A transform's lengths are constant powers of two.
    PowersOfTwo,
    /// Blocks span all axes between the first and the last.
    SpatialBlocks,
    /// The operand at this index has at least this many axes.
    Axes(usize, usize),
    /// The axes that a reversal of sequences names count from the start.
    ForwardAxes,
    /// A convolution has a bias.
    Bias,
    /// The two operands do not broadcast.
    EqualShapes,
    /// A reversal's axes are constant and side by side.
    AdjacentAxes,
    /// A strided slice has an entry for each axis, and adds no axes.
    PlainCuts,
    /// No range of a strided slice ends at 0, which XNNPACK takes for the axis's own end.
    NoEndAtZero,
    /// A cast does not give `uint64` or `complex128`.
    CastResult,
    /// Strings are gathered from a vector.
    FlatStrings,
    /// A variable of floats keeps its size.
    SteadyFloats,
}

impl Need {
    /// What is needed, as it reads after "only with".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Int32(_) => "int32 indices",
            Self::Index(_) => "int32 or int64 indices",
            Self::NoActivation => "no activation",
            Self::FloatClamp => "an activation that clamps floats",
            Self::OneGroup => "one group of channels",
            Self::PowersOfTwo => "lengths that are powers of two",
            Self::SpatialBlocks => "blocks along all inner axes",
            Self::Axes(..) => "more axes",
            Self::ForwardAxes => "axes that count from the start",
            Self::Bias => "a bias",
            Self::EqualShapes => "operands of one shape",
            Self::AdjacentAxes => "constant axes",
            Self::PlainCuts => "one entry for each axis",
            Self::NoEndAtZero => "an end other than 0",
            Self::CastResult => "another result type",
            Self::FlatStrings => "strings in a vector",
            Self::SteadyFloats => "a variable of one size",
        }
    }

    /// An activation depends on the data's own type, so it is split off before another stands in.
    pub(crate) fn precedes_type(self) -> bool {
        matches!(self, Self::NoActivation | Self::FloatClamp)
    }

    pub(crate) fn is_met(self, module: &Module, op: OpId) -> bool {
        let (facts, operands) = (Infer::new(module), module[op].operands());
        match self {
            Self::Int32(index) => operands.get(index).is_none_or(|&operand| facts.dtype(operand) == Ok(DType::I32)),
            Self::Index(index) => matches!(facts.dtype(operands[index]), Ok(DType::I32 | DType::I64)),
            Self::NoActivation => activation(module, op) == Activation::None,
            Self::FloatClamp => {
                let plain = facts.element(module[op].results()[0]).ok().and_then(|element| element.plain());
                let is_integer = plain.is_some_and(|dtype| !dtype.is_float());
                activation(module, op).unary().is_none_or(|kind| kind.range().is_some() && !is_integer)
            }
            Self::OneGroup => {
                module.view(op).is_some_and(|conv| groups(&facts, &conv).is_none_or(|groups| groups == 1))
            }
            Self::PowersOfTwo => facts.ints(operands[1]).is_some_and(|lengths| {
                lengths.iter().all(|&length| length.count_ones() == 1) && lengths.last() != Some(&1)
            }),
            Self::SpatialBlocks => {
                let (input, block) = (facts.shape(operands[0]), facts.sizes(operands[1]));
                matches!((input, block), (Ok(input), Ok(block)) if block.rank() > 0 && input.rank() == block.rank() + 2)
            }
            Self::Axes(index, least) => facts.shape(operands[index]).is_ok_and(|shape| shape.rank() >= least),
            Self::ForwardAxes => module.view::<ReverseSequence>(op).is_some_and(|op| op.axis.min(op.batch_axis) >= 0),
            Self::Bias => operands.get(2).is_some_and(|&bias| module.tensor_type(bias).is_some()),
            Self::EqualShapes => have_one_shape(module, operands[0], operands[1]),
            // One axis has no neighbours, whichever it is.
            Self::AdjacentAxes if facts.ints(operands[1]).is_none() => facts.dims(operands[1]) == Ok([Dim::Fixed(1)]),
            Self::AdjacentAxes => facts.ints(operands[1]).is_some_and(|axes| {
                axes.first()
                    .is_some_and(|&first| first >= 0 && axes.iter().copied().eq(first..first + axes.len() as i64))
            }),
            Self::PlainCuts => module.view::<StridedSlice>(op).is_some_and(|slice| {
                let rank = facts.shape(slice.input).map(|shape| Dim::from(shape.rank()));
                (slice.ellipsis_mask, slice.new_axis_mask) == (0, 0)
                    && facts.dims(slice.begin) == rank.map(|rank| [rank])
            }),
            Self::NoEndAtZero => module.view(op).is_some_and(|slice| cuts::axis_cut_at_zero(&facts, &slice).is_none()),
            Self::FlatStrings => facts.dtype(operands[0]) != Ok(DType::String) || facts.dims::<1>(operands[0]).is_ok(),
            Self::SteadyFloats => variables::open_floats(module, operands[0]).is_none(),
            Self::CastResult => {
                module.view::<Cast>(op).is_some_and(|cast| !matches!(cast.to.plain(), Some(DType::U64 | DType::C128)))
            }
        }
    }

    pub(crate) fn meet(self, rw: &mut Rewriter, support: &Support) -> Rewrite {
        let root = rw.root();
        match self {
            Self::Int32(index) | Self::Index(index) => narrow_indices(rw, index),
            Self::NoActivation | Self::FloatClamp => split_off_activation(rw),
            Self::OneGroup => convolve_each_group(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::Axes(..) | Self::PowersOfTwo | Self::SpatialBlocks => decompose::apply(rw),
            Self::ForwardAxes => count_axes_forward(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::Bias => add_zero_bias(rw),
            Self::EqualShapes => broadcast_first(rw),
            Self::AdjacentAxes => reverse_one_by_one(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::PlainCuts => cuts::spell_out(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::NoEndAtZero => cuts::gather_nothing(rw, rw.view(root).ok_or(Decline::NoMatch)?),
            Self::FlatStrings => types::move_indices(rw, support),
            Self::SteadyFloats => variables::hold_bits(rw),
            Self::CastResult => Err(Decline::NoMatch),
        }
    }
}

pub(crate) fn narrow_indices(rw: &mut Rewriter, at: usize) -> Rewrite {
    let (root, narrow) = (rw.root(), as_int32(rw, rw[rw.root()].operands()[at])?);
    Ok(rw.emit_like(root, &[(at, narrow)])?)
}

/// A number past the range of `int32` can only mean "to the end", so one that is known saturates.
fn as_int32(rw: &mut Rewriter, operand: Value) -> OpResult<Value> {
    let (least, greatest) = (i32::MIN, i32::MAX);
    if let Some(constant) = Module::constant(rw, operand) {
        let ints = constant.to_i64s().into_iter().map(|int| int.clamp(least.into(), greatest.into()).into());
        let narrow = Tensor::from_ints(DType::I32, constant.shape(), ints);
        return Ok(rw.builder().constant(narrow));
    }
    let known = rw.facts().sizes(operand).unwrap_or_default();
    let overflows = known.iter().filter_map(|entry| entry.fixed()).any(|entry| i32::try_from(entry).is_err());
    rw.compute([operand], |[wide]| {
        Ok(if overflows { wide.clamp(f64::from(least), f64::from(greatest)) } else { wide }.to_index())
    })
}

/// What any op applies to its result.
pub(crate) fn activation(module: &Module, op: OpId) -> Activation {
    Reader::new(module, op).field("", None).unwrap_or(Activation::None)
}

fn split_off_activation(rw: &mut Rewriter) -> Rewrite {
    let kind = activation(rw, rw.root()).unary().ok_or(Decline::NoMatch)?;
    let root = &rw[rw.root()];
    let mut bare = NewOp::new(root.op_name().clone()).operands(root.operands().iter().copied());
    bare.attributes = root.attributes().clone();
    bare.attributes.remove(Activation::KEY);
    let bare = bare.results([rw.ty(rw.result()).clone()]);
    let bare = rw.insert(bare);
    let input = rw[bare].results()[0];
    rw.replace_root_with(Unary { kind, input })
}

fn groups(facts: &Infer, conv: &Conv3D) -> Option<i64> {
    facts.dims::<5>(conv.input).ok()?[4].fixed()?.checked_div(facts.dims::<5>(conv.filter).ok()?[3].fixed()?)
}

fn convolve_each_group(rw: &mut Rewriter, conv: Conv3D) -> Rewrite {
    let groups = groups(&rw.facts(), &conv).ok_or(Decline::NoMatch)?;
    replace_by(rw, [conv.input, conv.filter], |[input, filter]| {
        let graph = input.graph;
        let convolve = |group: i64| {
            let share = |whole: Term| {
                let len = whole.size(-1) / groups as f64;
                whole.slice(-1, len * group as f64, len).value
            };
            let bias = conv.bias.map(|bias| share(graph.term(bias)));
            graph.emit(Conv3D { input: share(input), filter: share(filter), bias, ..conv })
        };
        Ok(graph.concat(&(0..groups).map(convolve).collect::<Vec<_>>(), -1))
    })
}

fn have_one_shape(module: &Module, lhs: Value, rhs: Value) -> bool {
    let target = |operand| Some(module.view::<BroadcastTo>(module.producer(operand)?)?.shape);
    let is_known = module.tensor_type(lhs).zip(module.tensor_type(rhs)).is_some_and(|(a, b)| a.shape.same(&b.shape));
    is_known || (target(lhs).is_some() && target(lhs) == target(rhs))
}

fn broadcast_first(rw: &mut Rewriter) -> Rewrite {
    let (root, operands) = (rw.root(), rw[rw.root()].operands().to_vec());
    let shape = broadcast_shape(rw, &operands)?;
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

fn count_axes_forward(rw: &mut Rewriter, op: ReverseSequence) -> Rewrite {
    let rank = rw.facts().shape(op.input)?.rank() as i32;
    rw.replace_root_with(ReverseSequence {
        axis: op.axis.rem_euclid(rank),
        batch_axis: op.batch_axis.rem_euclid(rank),
        ..op
    })
}

fn reverse_one_by_one(rw: &mut Rewriter, op: Reverse) -> Rewrite {
    let (mut input, rank) = (op.input, rw.facts().shape(op.input)?.rank());
    for axis in rw.facts().ints(op.axes).ok_or(Decline::NoMatch)? {
        let axes = rw.ints([tensmith_ops::axis(axis, rank)? as i64]);
        input = rw.emit(Reverse { input, axes })?;
    }
    rw.replace_root(input)
}
