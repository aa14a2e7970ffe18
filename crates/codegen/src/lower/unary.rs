//! Functions of each element.

use tensmith_ir::{DType, OpResult, Value, ensure, op_error};
use tensmith_lean::{self as lean, Function, Map, Plain, Rescale, Sigmoid, Table};
use tensmith_ops::{Cast, Dequantize, Gelu, LeakyRelu, Quantize, Rounding, Unary, UnaryKind, tabulate};

use super::scales::{Steps, UNBOUNDED, bounds, finite, multiplier, single};
use super::{Lowering, typed};
use crate::tables;

pub(super) fn unary(lowering: &mut Lowering, Unary { kind, input }: Unary) -> OpResult<()> {
    lowering.require_one_type(&[input])?;
    if lowering.is_quantized(input) {
        return quantized(lowering, kind, input);
    } else if kind == UnaryKind::LogicalNot {
        return lowering.look_up(input, |byte| (byte == 0).into());
    }
    macro_rules! same_names {
        ($($name:ident),*) => {
            match (kind, kind.range()) {
                (_, Some(range)) => lowering.map(input, bounds(range)),
                $((UnaryKind::$name, _) => lowering.map(input, lean::$name),)*
                _ => Err(op_error!("compiled code lacks this op")),
            }
        };
    }
    ensure!(lowering.dtype(input) == DType::F32, "compiled code does not run it on {}", lowering.dtype(input));
    same_names!(Abs, Ceil, Elu, Exp, Floor, HardSwish, Log, Logistic, Neg, Round, Rsqrt, Sqrt, Square, Tanh)
}

fn quantized(lowering: &mut Lowering, kind: UnaryKind, input: Value) -> OpResult<()> {
    let (from, to, is_tanh) = (lowering.steps(input)?, lowering.steps(lowering.result())?, kind == UnaryKind::Tanh);
    let steps = |byte: u8| i64::from(byte as i8) - i64::from(from.zero_point);
    let byte = |int: i64| int.clamp(i8::MIN.into(), i8::MAX.into()) as u8;
    if let Some(range) = kind.range() {
        return lowering.rescale(input, [single(from.scale / to.scale); 2], range);
    }
    let fixed = if is_tanh {
        Steps { scale: 1.0 / 128.0, zero_point: 0 }
    } else {
        Steps { scale: 1.0 / 256.0, zero_point: -128 }
    };
    match (kind, lowering.dtype(input)) {
        (UnaryKind::Logistic | UnaryKind::Tanh, DType::I8) if to == fixed => {
            lowering.look_up(input, |x| byte(tables::sigmoid(is_tanh, from.scale, steps(x))))
        }
        (UnaryKind::Logistic | UnaryKind::Tanh, DType::I16) => {
            ensure!((to.scale * 32768.0 - 1.0).abs() < 1e-3, "its result's scale is not 1/32768");
            let sigmoid = lowering.sigmoid(is_tanh, from.scale)?;
            lowering.map(input, sigmoid)
        }
        (UnaryKind::HardSwish, DType::I8) => {
            let scales = [from.scale as f32, to.scale as f32];
            lowering.look_up(input, |x| byte(tables::hard_swish(scales, steps(x)) + i64::from(to.zero_point)))
        }
        _ => lowering.tabulated(input),
    }
}

pub(super) fn gelu(lowering: &mut Lowering, Gelu { input, approximate }: Gelu) -> OpResult<()> {
    lowering.require_one_type(&[input])?;
    match (lowering.dtype(input), approximate) {
        (DType::F32, false) => lowering.map(input, lean::Gelu),
        (DType::F32, true) => lowering.map(input, lean::GeluTanh),
        _ => lowering.tabulated(input),
    }
}

pub(super) fn leaky_relu(lowering: &mut Lowering, LeakyRelu { input, alpha }: LeakyRelu) -> OpResult<()> {
    let alpha = finite(alpha)?;
    lowering.require_one_type(&[input])?;
    if lowering.dtype(input) == DType::F32 {
        return lowering.map(input, lean::Leaky(alpha));
    }
    let (from, to) = (lowering.steps(input)?.scale, lowering.steps(lowering.result())?.scale);
    lowering.rescale(input, [from * f64::from(alpha) / to, from / to], UNBOUNDED)
}

pub(super) fn quantize(lowering: &mut Lowering, Quantize { input, .. }: Quantize) -> OpResult<()> {
    let (result, to) = (lowering.result(), lowering.steps(lowering.result())?.scale);
    if lowering.dtype(input) != DType::F32 {
        return lowering.rescale(input, [lowering.steps(input)?.scale / to; 2], UNBOUNDED);
    }
    let function = lean::Quantize { scale: to as f32, grid: lowering.grid(result, UNBOUNDED)? };
    typed!(lowering.dtype(result), O in i8, u8, i16 => lowering.map::<f32, O>(input, function))
}

pub(super) fn dequantize(lowering: &mut Lowering, Dequantize { input }: Dequantize) -> OpResult<()> {
    let Steps { scale, zero_point } = lowering.steps(input)?;
    let function = lean::Dequantize { scale: scale as f32, zero_point };
    typed!(lowering.dtype(input), I in i8, u8, i16 => lowering.map::<I, f32>(input, function))
}

pub(super) fn cast(lowering: &mut Lowering, Cast { input, .. }: Cast) -> OpResult<()> {
    let result = lowering.result();
    if lowering.cx.dtype(result)? == DType::Bool {
        return typed!(lowering.dtype(input), I in i8, u8, i16, i32, i64, f32 => lowering.map::<I, u8>(input, lean::IsNotZero));
    }
    typed!(lowering.dtype(input), I in i8, u8, i16, i32, i64, f32 => {
        typed!(lowering.dtype(result), O in i8, u8, i16, i32, i64, f32 => lowering.map::<I, O>(input, lean::Cast))
    })
}

impl Lowering<'_> {
    fn map<I: Plain, O: Plain>(&mut self, input: Value, function: impl Function<I, O> + 'static) -> OpResult<()> {
        self.allow_in_place(input);
        let kernel = Map { input: self.span(input), output: self.output(), function };
        self.call(kernel)
    }

    /// With the `ratios` of the scales below zero and above it.
    fn rescale(&mut self, input: Value, ratios: [f64; 2], range: (f64, f64)) -> OpResult<()> {
        let ([below, above], zero_point) = (ratios.map(multiplier), self.steps(input)?.zero_point);
        let function = Rescale { zero_point, below, above, grid: self.grid(self.result(), range)? };
        typed!(self.dtype(input), I in i8, u8, i16 => {
            typed!(self.dtype(self.result()), O in i8, u8, i16 => self.map::<I, O>(input, function))
        })
    }

    fn look_up(&mut self, input: Value, function: impl Fn(u8) -> u8) -> OpResult<()> {
        let table = self.constants(&Vec::from_iter((0..=u8::MAX).map(function)));
        self.map(input, Table(table))
    }

    /// The reference evaluator fills the table.
    fn tabulated(&mut self, input: Value) -> OpResult<()> {
        ensure!(self.dtype(input).width() == 1, "compiled code does not run it on {}", self.dtype(input));
        let table = tabulate(self.module, self.op, Rounding::Twice)?;
        let table = table.bytes();
        self.look_up(input, |byte| table[usize::from(byte)])
    }

    /// For inputs in steps of `scale`. One that is nearly a power of two near 1/4096 counts as that.
    pub(super) fn sigmoid(&mut self, is_tanh: bool, scale: f64) -> OpResult<Sigmoid> {
        let power = (scale * 4096.0).log2();
        let is_whole = (power - power.round()).abs() < 1e-3 && (0.0..=f64::from(is_tanh)).contains(&power.round());
        let real = 3.0 * if is_whole { power.round().exp2() } else { scale * 4096.0 };
        let shift = (0..31).find(|&shift| libm::ldexp(real, shift) > 32767.0 / 2.0).unwrap_or(31);
        ensure!(real < 32768.0 && shift < 31, "its input's scale is out of range");
        let (knots, multiplier) = (self.constants(&tables::logistic_knots()), libm::ldexp(real, shift) as i32);
        Ok(Sigmoid { knots, is_tanh, multiplier, shift: shift as u32 })
    }
}
