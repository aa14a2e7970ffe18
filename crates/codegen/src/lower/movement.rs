//! Ops that move elements, or blend neighbours.

use tensmith_ir::{DType, Layout, OpResult, Origin, Tensor, Value, ensure, op_error};
use tensmith_lean::{self as lean, Fill, Move, MoveBox, Plain, SHARE_BITS, Span, cast_mut};
use tensmith_ops::{
    Activation, Concat, EmbeddingLookup, Gather, Mirror, MirrorPad, Movement, Pad, Part, Resize, ResizeKind, Select,
    SelectRows, Slice, UpdateSlice, While,
};

use super::{Lowering, nest, typed};
use crate::storage::Home;

/// Evaluates `$body` with `$T` as the unsigned integer of a width.
macro_rules! of_width {
    ($width:expr, $T:ident => $body:expr) => {
        typed!(match $width { 1 => DType::U8, 2 => DType::U16, 4 => DType::U32, 8 => DType::U64, _ => DType::C128 }, $T in u8, u16, u32, u64 => $body)
    };
}

pub(super) fn moves(lowering: &mut Lowering) -> Option<OpResult<()>> {
    let (module, op) = (lowering.module, lowering.op);
    let shapes = Vec::from_iter(module[op].results().iter().map(|&result| lowering.shape(result)));
    let Some(movements) = Movement::of(&lowering.cx, op, &Vec::from_iter(shapes.iter().map(Vec::as_slice))) else {
        return module.view(op).map(|Slice { input, begin, .. }| lowering.move_box(input, begin, false));
    };
    Some(match (module.view(op), module.view(op)) {
        (Some(Concat { activation, .. }), _) if activation != Activation::None => {
            Err(op_error!("it has an activation"))
        }
        (_, Some(Pad { value: Some(value), .. })) => lowering.require_one_scale(&[value]),
        _ => Ok(()),
    })
    .map(|checked| {
        checked?;
        module[op]
            .results()
            .iter()
            .zip(movements)
            .try_for_each(|(&result, movement)| lowering.assemble(result, movement))
    })
}

pub(super) fn update_slice(lowering: &mut Lowering, UpdateSlice { input, update, begin }: UpdateSlice) -> OpResult<()> {
    let (module, result) = (lowering.module, lowering.result());
    lowering.require_one_scale(&[input])?;
    // What a loop carries lies in a place of the loop's own.
    let region = module[lowering.op].parent();
    let is_carried = matches!(module.origin(input), Origin::Argument { .. })
        && module.home(input) == region
        && region.and_then(|region| module.owner(region)).and_then(|op| module.view::<While>(op)).map(|op| op.body)
            == region;
    if is_carried && module.uses(input).len() == 1 {
        lowering.alias(result, input);
    } else {
        let (from, to) = (lowering.home(input), lowering.home(result));
        if lowering.home(update) != from && lowering.home(begin) != from {
            lowering.allow_in_place(input);
        }
        lowering.assign(from, to);
    }
    lowering.move_box(update, begin, true)
}

pub(super) fn gather(lowering: &mut Lowering, op: Gather) -> OpResult<()> {
    let ((axis, batch_dims), shape) = (op.axes(&lowering.cx)?, lowering.shape(op.input));
    ensure!(batch_dims == 0, "compiled code does not gather with `batch_dims`");
    lowering.require_one_scale(&[op.input])?;
    let indices = lowering.indices(op.indices)?;
    let (input, output) = (lowering.span(op.input), lowering.output());
    let run = input.count() / shape[..=axis].iter().product::<usize>().max(1);
    lowering.call(lean::Gather { input, indices, output, size: shape[axis], run })
}

pub(super) fn look_up(lowering: &mut Lowering, EmbeddingLookup { indices, table }: EmbeddingLookup) -> OpResult<()> {
    gather(lowering, Gather { input: table, indices, axis: 0, batch_dims: 0 })
}

pub(super) fn mirror_pad(lowering: &mut Lowering, MirrorPad { input, amounts, mode }: MirrorPad) -> OpResult<()> {
    let amounts = lowering.cx.ints(amounts).ok_or_else(|| op_error!("its amounts are not constants"))?;
    let repeat = i64::from(mode == Mirror::Symmetric);
    let picks = |(&size, amounts): (&usize, &[i64])| {
        let last = size as i64 - 1;
        ensure!(amounts.iter().all(|&amount| amount <= last + repeat), "it mirrors more than there is");
        let mirrored = |at: i64| {
            if at < 0 {
                -at - repeat
            } else if at > last {
                2 * last - at + repeat
            } else {
                at
            }
        };
        Ok((-amounts[0]..=last + amounts[1]).map(|at| mirrored(at) as i32).collect())
    };
    let picks = lowering.shape(input).iter().zip(amounts.chunks(2)).map(picks).collect::<OpResult<_>>()?;
    lowering.pick(input, picks)
}

pub(super) fn resize(lowering: &mut Lowering, op: Resize) -> OpResult<()> {
    let (from, to) = (lowering.shape(op.input), lowering.shape(lowering.result()));
    if op.kind == ResizeKind::Nearest {
        let picks = |axis: usize| match axis {
            1 | 2 => op.sources(from[axis], to[axis]).into_iter().map(|(at, ..)| at as i32).collect(),
            _ => (0..from[axis] as i32).collect(),
        };
        return lowering.pick(op.input, (0..4).map(picks).collect());
    }
    lowering.require_one_scale(&[op.input])?;
    let [rows, columns] = [1, 2].map(|axis| {
        let floats = op.sources(from[axis], to[axis]).into_iter();
        let sources = match lowering.dtype(op.input) {
            DType::F32 => floats.map(|(low, high, share)| [low as i32, high as i32, share.to_bits() as i32]).collect(),
            _ => fixed_sources(&op, from[axis] as i64, to[axis] as i64),
        };
        lowering.constants(&sources)
    });
    typed!(lowering.dtype(op.input), T in f32, i8, i16 => {
        let (input, output) = (lowering.span::<T>(op.input), lowering.output());
        lowering.call(lean::Resize { input, output, rows, columns, sizes: [from[1], from[2], from[3]] })
    })
}

/// [`Resize::sources`] in fixed point.
fn fixed_sources(op: &Resize, from: i64, to: i64) -> Vec<[i32; 3]> {
    let (one, edge) = (1 << SHARE_BITS, i64::from(op.align_corners && to > 1));
    let scale = (one * (from - edge) + (to - edge) / 2) / (to - edge);
    let source = |index: i64| {
        let at = index * scale + if op.half_pixel_centers { scale / 2 - one / 2 } else { 0 };
        let [low, high] = [at, at + one - 1].map(|at| (at / one).clamp(0, from - 1));
        [low, high, at - low * one].map(|int| int as i32)
    };
    (0..to).map(source).collect()
}

pub(super) fn select(lowering: &mut Lowering, Select { condition, on_true, on_false }: Select) -> OpResult<()> {
    lowering.select(condition, lowering.shape(condition), [on_true, on_false])
}

pub(super) fn select_rows(lowering: &mut Lowering, op: SelectRows) -> OpResult<()> {
    let mut sizes = lowering.shape(op.condition);
    sizes.resize(lowering.shape(lowering.result()).len(), 1);
    lowering.select(op.condition, sizes, [op.on_true, op.on_false])
}

impl Lowering<'_> {
    fn assemble(&mut self, result: Value, movement: Movement) -> OpResult<()> {
        let (background, parts) = match movement {
            Movement::View(input, view) if view.is_dense() && view.count() == self.count(input) => {
                // Nothing is computed, so the scales are the model's own concern.
                ensure!(self.dtype(input) == self.dtype(result), "its operand and its result differ in type");
                self.alias(result, input);
                return Ok(());
            }
            Movement::View(input, from) => (None, vec![Part { input, to: Layout::dense(&from.shape), from }]),
            Movement::Assembly { background, parts } => (background, parts),
        };
        self.require_one_scale(&Vec::from_iter(parts.iter().map(|part| part.input)))?;
        let home = self.home(result);
        background.map_or(Ok(()), |scalar| self.fill(home, &scalar))?;
        of_width!(self.dtype(result).width(), T => parts.into_iter().try_for_each(|part| {
            let kernel = self.moving::<T>(part, result)?;
            self.call(kernel)
        }))
    }

    fn moving<T: Plain>(&mut self, Part { input, from, to }: Part, result: Value) -> OpResult<Move<T>> {
        Ok(Move {
            input: self.span(input),
            output: self.span(result),
            starts: [from.offset, to.offset],
            nest: nest([from, to])?,
        })
    }

    /// Sets each element of a buffer to a scalar.
    pub(super) fn fill(&mut self, home: Home, scalar: &Tensor) -> OpResult<()> {
        of_width!(scalar.byte_len(), T => {
            let mut value = [T::default()];
            scalar.write_bytes(cast_mut(&mut value));
            let output = self.storage.span(home);
            self.call(Fill { output, value: value[0] })
        })
    }

    /// Copies the box at `corner` out of `input`, or all of `input` into that box of the result.
    fn move_box(&mut self, input: Value, corner: Value, is_update: bool) -> OpResult<()> {
        self.require_one_scale(&[input])?;
        let [mut from, mut to] = [input, self.result()].map(|value| Layout::dense(&self.shape(value)));
        let (whole, part) = if is_update { (&mut to, &from) } else { (&mut from, &to) };
        let axis = |axis: usize| [(whole.shape[axis] - part.shape[axis]) as i32, whole.strides[axis] as i32];
        let axes = self.constants(&Vec::from_iter((0..part.shape.len()).map(axis)));
        whole.shape.clone_from(&part.shape);
        let corner = self.indices(corner)?;
        of_width!(self.dtype(input).width(), T => {
            let at_origin = self.moving::<T>(Part { input, from, to }, self.result())?;
            self.call(MoveBox { at_origin, corner, axes, is_update })
        })
    }

    fn indices(&mut self, indices: Value) -> OpResult<Span<i32>> {
        if let Some(known) = self.known(indices) {
            let narrow = |index: i64| index.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            return Ok(self.constants(&Vec::from_iter(known.to_i64s().into_iter().map(narrow))));
        }
        ensure!(self.dtype(indices) == DType::I32, "its indices are {}; cast them to int32", self.dtype(indices));
        Ok(self.span(indices))
    }

    /// Takes some indices of each axis, one axis after another from the last.
    fn pick(&mut self, input: Value, picks: Vec<Vec<i32>>) -> OpResult<()> {
        self.require_one_scale(&[input])?;
        let (mut shape, width) = (self.shape(input), self.dtype(input).width());
        let changed =
            Vec::from_iter((0..shape.len()).filter(|&axis| !picks[axis].iter().copied().eq(0..shape[axis] as i32)));
        let mut home = self.home(input);
        for &axis in changed.iter().rev() {
            let (size, run) = (shape[axis], shape[axis + 1..].iter().product::<usize>() * width);
            shape[axis] = picks[axis].len();
            let (input, indices) = (self.storage.span(home), self.constants(&picks[axis]));
            home = self.storage.buffer(shape.iter().product::<usize>() * width);
            let output = self.storage.span(home);
            self.push(lean::Gather { input, indices, output, size, run });
            self.storage.tick();
        }
        self.homes.insert(self.result(), home);
        Ok(())
    }

    fn select(&mut self, condition: Value, sizes: Vec<usize>, choices: [Value; 2]) -> OpResult<()> {
        self.require_one_scale(&choices)?;
        let shapes = [sizes, self.shape(choices[0]), self.shape(choices[1])];
        let nest = nest(shapes.map(|shape| Layout::dense(&shape).broadcast(&self.shape(self.result()))))?;
        of_width!(self.dtype(choices[0]).width(), T => {
            let (condition, choices, output) = (self.span(condition), choices.map(|choice| self.span::<T>(choice)), self.output());
            self.call(lean::Select { condition, choices, output, nest })
        })
    }
}
