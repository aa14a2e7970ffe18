//! Elementwise nodes that no vector kernel serves: comparisons, selects, casts, and arithmetic on integers.
//!
//! Each is a plain loop for the compiler to vectorize, in which the reference evaluator's own function is inlined.

use std::array::from_fn;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use smallvec::SmallVec;
use tensmith_ir::{DType, OpResult, Value, Values, ensure, truncated};
use tensmith_kernels::Nest;
use tensmith_ops::BinaryKind;

use crate::memory::Operands;
use crate::node::fill;

/// The most operands that a node has.
pub(crate) const ARITY: usize = 3;
/// How many copies stand in for an element that repeats.
const COPIES: usize = 128;

/// Computes each element from those of its operands, which have as many. Tells whether all results are defined.
pub(crate) type Loop = fn([&[u8]; ARITY], &mut [u8]) -> bool;

pub(crate) struct Plain {
    pub function: Loop,
    /// Each with the width of its elements.
    pub operands: SmallVec<[(Value, usize); ARITY]>,
    /// Steps through the operands in the order of the output. Along a run, each is contiguous or else repeats.
    pub nest: Nest<ARITY>,
}

impl Plain {
    pub fn inputs(&self) -> Values {
        self.operands.iter().map(|&(value, _)| value).collect()
    }

    pub fn run(&self, values: &Operands, width: usize, mut output: &mut [u8]) -> OpResult<()> {
        let operands: [(&[u8], usize); ARITY] =
            from_fn(|at| self.operands.get(at).map_or((&[][..], 0), |&(value, width)| (values.get(value), width)));
        let (run, mut is_defined) = (self.nest.0[0], true);
        let repeats = |at: usize| run.strides[at] == 0 && run.len > 1 && at < self.operands.len();
        let mut copies: [_; ARITY] = from_fn(|at| repeats(at).then(Copies::new));
        let piece_len = if (0..ARITY).any(repeats) { COPIES } else { run.len };
        self.nest.for_each_run(0..output.len() / width, |offsets, len| {
            for first in (0..len).step_by(piece_len) {
                let (count, mut pieces) = (piece_len.min(len - first), [&[][..]; ARITY]);
                for (at, copies) in copies.iter_mut().enumerate() {
                    let ((bytes, width), offset) = (operands[at], offsets[at] as usize);
                    pieces[at] = match copies {
                        Some(copies) => copies.of(bytes, offset, width, count),
                        None => &bytes[(offset + first) * width..][..count * width],
                    };
                }
                is_defined &= (self.function)(pieces, output.split_off_mut(..count * width).expect("the runs fill it"));
            }
        });
        ensure!(is_defined, "it divides an integer by zero, or raises one to a negative power");
        Ok(())
    }
}

/// An element many times over.
struct Copies {
    /// Where it lies in its operand.
    offset: Option<usize>,
    words: [u64; COPIES],
}

impl Copies {
    fn new() -> Self {
        Self { offset: None, words: [0; COPIES] }
    }

    /// `count` copies of an operand's element. The first call for an element must ask for the most.
    #[inline(always)]
    fn of(&mut self, operand: &[u8], offset: usize, width: usize, count: usize) -> &[u8] {
        let copies = &mut cast_slice_mut(&mut self.words)[..count * width];
        if self.offset.replace(offset) != Some(offset) {
            fill(copies, &operand[offset * width..][..width]);
        }
        copies
    }
}

/// Evaluates `$body` with `$number` as the type of a `DType`, if that is among the `$dtypes`.
macro_rules! with_number {
    ($dtype:expr, $number:ident in [$($dtypes:ident)*] => $body:expr) => {
        match $dtype {
            $(DType::$dtypes => {
                type $number = number!($dtypes);
                $body
            })*
            _ => None,
        }
    };
}

#[rustfmt::skip]
macro_rules! number {
    (Bool) => { Flag }; (U8) => { u8 }; (I8) => { i8 }; (I16) => { i16 };
    (I32) => { i32 }; (I64) => { i64 }; (F32) => { f32 };
}

/// The loop that calls a function with a constant for its `$kind`, if that is among the `$kinds`.
macro_rules! with_kind {
    ($kind:expr, [$($kinds:ident)*] => $function:expr) => {
        match $kind {
            $(BinaryKind::$kinds => Some((|operands, output| $function(BinaryKind::$kinds, operands, output)) as Loop),)*
            _ => None,
        }
    };
}

/// The loop for a function of two operands of a type.
pub(crate) fn binary(kind: BinaryKind, dtype: DType) -> Option<Loop> {
    match dtype {
        _ if kind.compares() => with_number!(dtype, T in [Bool I32 I64 F32] => {
            with_kind!(kind, [Equal NotEqual Greater GreaterEqual Less LessEqual] => compare::<T>)
        }),
        DType::Bool => with_kind!(kind, [LogicalAnd LogicalOr] => compute::<Flag>),
        DType::F32 if kind == BinaryKind::Pow => {
            Some(|operands, output| zip(operands, output, |a: f32, b| Some(a.powf(b))))
        }
        _ => with_number!(dtype, T in [I32 I64] => with_kind!(kind, [
            Add Sub Mul Div FloorDiv FloorMod TruncateMod Maximum Minimum Pow SquaredDifference
            BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift
        ] => compute::<T>)),
    }
}

/// The loop that converts from one type to another.
pub(crate) fn cast(from: DType, to: DType) -> Option<Loop> {
    with_number!(from, From in [Bool U8 I8 I16 I32 I64 F32] => with_number!(to, To in [Bool U8 I8 I16 I32 I64 F32] => {
        Some((|[input, ..], output| zip([input; ARITY], output, |x: From, _| Some(x.cast::<To>()))) as Loop)
    }))
}

/// The loop that chooses, by its first operand, between elements of a width.
pub(crate) fn select(width: usize) -> Option<Loop> {
    fn choose<T: Pod>([conditions, on_true, on_false]: [&[u8]; ARITY], output: &mut [u8]) -> bool {
        let choices = cast_slice::<u8, T>(on_true).iter().zip(cast_slice(on_false));
        for ((to, &holds), (&on_true, &on_false)) in cast_slice_mut(output).iter_mut().zip(conditions).zip(choices) {
            *to = if holds != 0 { on_true } else { on_false };
        }
        true
    }
    let loops: [(usize, Loop); _] = [(1, choose::<u8>), (2, choose::<u16>), (4, choose::<u32>), (8, choose::<u64>)];
    loops.into_iter().find_map(|(own, function)| (own == width).then_some(function))
}

pub(crate) fn not([input, ..]: [&[u8]; ARITY], output: &mut [u8]) -> bool {
    zip([input; ARITY], output, |byte: u8, _| Some(u8::from(byte == 0)))
}

#[inline(always)]
fn compare<T: Number>(kind: BinaryKind, operands: [&[u8]; ARITY], output: &mut [u8]) -> bool {
    let holds = kind.comparison().expect("it compares");
    zip(operands, output, |a: T, b| Some(u8::from(holds(a.partial_cmp(&b)))))
}

#[inline(always)]
fn compute<T: Number + Into<i128>>(kind: BinaryKind, operands: [&[u8]; ARITY], output: &mut [u8]) -> bool {
    let function = kind.on_ints().expect("it takes integers");
    zip(operands, output, |a: T, b: T| function(a.into(), b.into()).map(T::from_int))
}

#[inline(always)]
fn zip<T: Pod, U: Pod>([a, b, _]: [&[u8]; ARITY], output: &mut [u8], function: impl Fn(T, T) -> Option<U>) -> bool {
    let mut is_defined = true;
    for ((to, &a), &b) in cast_slice_mut(output).iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
        let result = function(a, b);
        is_defined &= result.is_some();
        *to = result.unwrap_or(U::zeroed());
    }
    is_defined
}

/// An element that converts as in [`Tensor::cast`](tensmith_ir::Tensor::cast).
trait Number: Pod + PartialOrd {
    fn from_int(int: i128) -> Self;
    fn from_real(real: f32) -> Self;
    fn cast<T: Number>(self) -> T;
}

/// A boolean, which any byte but zero makes true.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct Flag(u8);

impl From<Flag> for i128 {
    fn from(Flag(byte): Flag) -> i128 {
        (byte != 0).into()
    }
}

impl PartialEq for Flag {
    fn eq(&self, other: &Self) -> bool {
        (self.0 != 0) == (other.0 != 0)
    }
}

impl PartialOrd for Flag {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        (self.0 != 0).partial_cmp(&(other.0 != 0))
    }
}

impl Number for Flag {
    fn from_int(int: i128) -> Self {
        Flag((int != 0).into())
    }

    fn from_real(real: f32) -> Self {
        Flag((real != 0.0).into())
    }

    fn cast<T: Number>(self) -> T {
        T::from_int(self.into())
    }
}

impl Number for f32 {
    fn from_int(int: i128) -> Self {
        int as f32
    }

    fn from_real(real: f32) -> Self {
        real
    }

    fn cast<T: Number>(self) -> T {
        T::from_real(self)
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            fn from_int(int: i128) -> Self {
                int as Self
            }

            fn from_real(real: f32) -> Self {
                truncated(real.into()) as Self
            }

            fn cast<T: Number>(self) -> T {
                T::from_int(self.into())
            }
        }
    )*};
}

integers!(u8, i8, i16, i32, i64);
