//! Slicing.

use tensmith_ir::{Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// The box at `begin` of `size`, in which -1 means the rest of the axis.
    Slice = "tfl.slice" { input: Value, begin: Value, size: Value }
    infer: infer_slice,
    sizes: slice_sizes,
    eval: eval_slice,
}

fn infer_slice(cx: &Infer, op: &Slice) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let [begin, size] = [op.begin, op.size].map(|operand| check::sizes_of_len(cx, operand, input.shape.rank()));
    let (begin, mut shape) = (begin?, size?);
    for (axis, len) in shape.iter_mut().enumerate() {
        let rest = input.shape[axis] + begin[axis].map(i64::checked_neg);
        *len = if *len == Dim::Fixed(-1) { rest } else { *len };
        let fits =
            begin[axis].fixed().is_none_or(|at| at >= 0) && len.fixed().zip(rest.fixed()).is_none_or(|(a, b)| a <= b);
        ensure!(fits, "a slice of {len} from {} does not fit axis {axis} of {}", begin[axis], input.shape);
    }
    Ok(input.with_shape(shape))
}

fn slice_sizes(cx: &Infer, op: &Slice) -> Option<Shape> {
    let (sizes, [len]) = (cx.sizes(op.input).ok()?, (*infer_slice(cx, op).ok()?.shape).try_into().ok()?);
    Some(sizes[cx.int(op.begin)? as usize..][..Dim::fixed(len)? as usize].into())
}

fn eval_slice(cx: &Eval, op: &Slice) -> OpResult<Tensor> {
    let boxed = cx.tensor(op.begin).to_i64s().into_iter().zip(cx.result_shape()).enumerate();
    Ok(boxed.fold(cx.tensor(op.input).clone(), |input, (axis, (at, len))| input.sliced(axis, at as usize, len, 1)))
}

op! {
    /// Python's slicing. Bit `i` of a mask says that entry `i` has no begin, has no end, is `...`, is a new axis, or is
    /// a plain index.
    StridedSlice = "tfl.strided_slice" {
        input: Value,
        begin: Value,
        end: Value,
        strides: Value,
        begin_mask: i32 = 0,
        end_mask: i32 = 0,
        ellipsis_mask: i32 = 0,
        new_axis_mask: i32 = 0,
        shrink_axis_mask: i32 = 0,
        /// Whether `end` counts from `begin`.
        offset: bool = false,
    }
    infer: infer_strided_slice,
    sizes: strided_slice_sizes,
    eval: eval_strided_slice,
}

/// What a [`StridedSlice`] does at one axis, with its masks read.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// It adds an axis of size 1.
    NewAxis,
    /// It takes one index of the next axis, and drops that axis.
    Index(Dim),
    /// It takes a range of the next axis. An end that is left out is the axis's own.
    #[allow(missing_docs)]
    Range { begin: Option<Dim>, end: Option<Dim>, step: Dim },
}

impl Cut {
    const WHOLE: Self = Self::Range { begin: None, end: None, step: Dim::Fixed(1) };

    /// Whether it keeps all of an axis of `size`, in order.
    pub fn keeps_all(self, size: Dim) -> bool {
        match self {
            Self::Range { begin: None | Some(Dim::Fixed(0)), end, step: Dim::Fixed(1) }
                if end.is_none_or(|end| end.same(size)) =>
            {
                true
            }
            _ => self.span(size).is_some_and(|(_, len, step)| size == len.into() && (step == 1 || len <= 1)),
        }
    }

    /// The first index, the number of indices and the step between them, if these are known and on the axis.
    pub fn span(self, size: Dim) -> Option<(usize, usize, isize)> {
        let size = size.fixed()?;
        let from_start = |at: i64| if at < 0 { at + size } else { at };
        match self {
            Self::NewAxis => None,
            Self::Index(at) => {
                Some(from_start(at.fixed()?)).filter(|at| (0..size).contains(at)).map(|at| (at as usize, 1, 1))
            }
            Self::Range { begin, end, step } => {
                let step = step.fixed().filter(|&step| step != 0)?;
                let (least, greatest) = if step > 0 { (0, size) } else { (-1, size - 1) };
                let (first, last) = if step > 0 { (least, greatest) } else { (greatest, least) };
                let bound = |at: Option<Dim>, open| {
                    at.map_or(Some(open), |at| Some(from_start(at.fixed()?).clamp(least, greatest)))
                };
                let (begin, end) = (bound(begin, first)?, bound(end, last)?);
                let len = (((end - begin) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
                Some((begin.max(0) as usize, len as usize, step as isize))
            }
        }
    }

    fn len(self, size: Dim) -> Dim {
        match (self, self.span(size)) {
            (_, Some((_, len, _))) => len.into(),
            (Self::Range { begin: None, end: None, step: Dim::Fixed(-1) }, _) => size,
            (Self::Range { end: Some(Dim::Fixed(0)), step: Dim::Fixed(1..), .. }, _) => Dim::Fixed(0),
            _ if self.keeps_all(size) => size,
            _ => Dim::Unknown,
        }
    }
}

impl StridedSlice {
    /// The slice with no masks.
    pub fn new(input: Value, begin: Value, end: Value, strides: Value) -> Self {
        let [begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask] = [0; 5];
        let offset = false;
        Self {
            input,
            begin,
            end,
            strides,
            begin_mask,
            end_mask,
            ellipsis_mask,
            new_axis_mask,
            shrink_axis_mask,
            offset,
        }
    }

    /// A cut for each axis of the input, in order, with the new axes among them.
    pub fn cuts(&self, cx: &Infer) -> OpResult<Vec<Cut>> {
        let (rank, begin) = (cx.shape(self.input)?.rank(), cx.sizes(self.begin)?);
        let [end, strides] = [self.end, self.strides].map(|operand| check::sizes_of_len(cx, operand, begin.rank()));
        let (end, strides) = (end?, strides?);
        let (mut cuts, mut ellipsis) = (Vec::new(), None);
        for entry in 0..begin.rank() {
            let masked = |mask: i32| entry < 32 && mask >> entry & 1 == 1;
            ensure!(strides[entry] != Dim::Fixed(0), "one of its steps is 0");
            if masked(self.ellipsis_mask) {
                ensure!(ellipsis.replace(cuts.len()).is_none(), "it has more than one ellipsis");
            } else if masked(self.new_axis_mask) {
                cuts.push(Cut::NewAxis);
            } else if masked(self.shrink_axis_mask) {
                cuts.push(Cut::Index(begin[entry]));
            } else {
                let end = if self.offset { begin[entry] + end[entry] } else { end[entry] };
                let unless = |mask, bound| (!masked(mask)).then_some(bound);
                let (begin, end) = (unless(self.begin_mask, begin[entry]), unless(self.end_mask, end));
                cuts.push(Cut::Range { begin, end, step: strides[entry] });
            }
        }
        let named = cuts.iter().filter(|cut| !matches!(cut, Cut::NewAxis)).count();
        ensure!(named <= rank, "it slices {named} axes of a tensor with {rank}");
        let at = ellipsis.unwrap_or(cuts.len());
        cuts.splice(at..at, vec![Cut::WHOLE; rank - named]);
        Ok(cuts)
    }
}

fn infer_strided_slice(cx: &Infer, op: &StridedSlice) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let (mut sizes, mut shape) = (input.shape.iter().copied(), Vec::new());
    for cut in op.cuts(cx)? {
        let mut next = || sizes.next().expect("there is a cut for each axis");
        match cut {
            Cut::NewAxis => shape.push(Dim::Fixed(1)),
            Cut::Range { .. } => shape.push(cut.len(next())),
            Cut::Index(at) => {
                let size = next();
                let is_outside = at.fixed().and(size.fixed()).is_some() && cut.span(size).is_none();
                ensure!(!is_outside, "index {at} is outside an axis of size {size}");
            }
        }
    }
    Ok(input.with_shape(&shape[..]))
}

fn strided_slice_sizes(cx: &Infer, op: &StridedSlice) -> Option<Shape> {
    let (sizes, [len]) = (cx.sizes(op.input).ok()?, cx.dims(op.input).ok()?);
    let (first, count, step) = op.cuts(cx).ok()?.into_iter().find(|cut| !matches!(cut, Cut::NewAxis))?.span(len)?;
    Some((0..count).map(|index| sizes[first.wrapping_add_signed(index as isize * step)]).collect())
}

fn eval_strided_slice(cx: &Eval, op: &StridedSlice) -> OpResult<Tensor> {
    let cuts = op.cuts(cx)?.into_iter().filter(|cut| !matches!(cut, Cut::NewAxis)).enumerate();
    let sliced = cuts.fold(cx.tensor(op.input).clone(), |input, (axis, cut)| {
        let (first, len, step) = cut.span(input.shape()[axis].into()).expect("the bounds are actual");
        input.sliced(axis, first, len, step)
    });
    Ok(sliced.reshaped(&cx.result_shape()))
}
