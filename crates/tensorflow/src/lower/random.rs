//! Random numbers.
//!
//! A stateless op gives TensorFlow's very numbers, from its generator Philox 4x32-10. Words are `int32`, and wrap.

use std::convert::identity;
use std::f64::consts::{SQRT_2, TAU};

use tensmith_ir::{DType, OpResult, Tensor, ensure, op_error};
use tensmith_ops::{Random, RandomKind, Term};

use super::call::{Call, known_int};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "RandomUniform" => |n| n.formula(|call| drawn(call, RandomKind::Uniform, identity)),
    "RandomStandardNormal" => |n| n.formula(|call| drawn(call, RandomKind::Normal, identity)),
    "TruncatedNormal" => |n| n.formula(|call| drawn(call, RandomKind::Uniform, truncated_normal)),
    "RandomUniformInt" => |n| n.formula(|call| {
        let [shape, least, limit] = call.inputs()?;
        let offset = draw(call, RandomKind::Uniform, shape)? * (limit - least).to_real();
        Ok((least + offset.cast_like(least)).min(limit - 1.0))
    }),
    "RandomShuffle" => |n| n.formula(|call| {
        let [rows] = call.inputs()?;
        Ok(rows.take(0, draw(call, RandomKind::Uniform, rows.size(0).expand(0))?.top(rows.size(0))?.1))
    }),
    "Multinomial" => |n| n.formula(|call| {
        let [logits, count] = call.inputs()?;
        choose(call, logits, draw(call, RandomKind::Uniform, call.graph.vector(&[logits.size(0), count.reshape(&[])]))?)
    }),

    "StatelessRandomGetKeyCounter" | "StatelessRandomGetKeyCounterAlg" => |n| n.formulas(key_and_counter),
    "StatelessRandomGetAlg" => |n| n.formula(|call| Ok(call.graph.int(PHILOX.into()))),
    "StatelessRandomUniform" | "StatelessRandomUniformV2" => |n| n.formula(|call| seeded_reals(call, unit)),
    "StatelessRandomNormal" | "StatelessRandomNormalV2" => |n| n.formula(|call| seeded_reals(call, normal)),
    "StatelessRandomUniformInt" | "StatelessRandomUniformIntV2" => |n| n.formula(seeded_in_range),
    "StatelessRandomUniformFullInt" | "StatelessRandomUniformFullIntV2" => |n| n.formula(seeded_bits),
};

/// TensorFlow's numbers for its generator, and for leaving the choice to the device, which on a CPU is the same.
const PHILOX: i32 = 1;
const AUTOMATIC: i32 = 3;

fn draw<'f>(call: Call<'f>, kind: RandomKind, shape: Term<'f>) -> OpResult<Term<'f>> {
    let (seed, seed2) = (call.attr_or("seed", 0)?, call.attr_or("seed2", 0)?);
    Ok(call.graph.emit(Random { kind, shape: shape.value, seed, seed2 }))
}

fn drawn<'f>(call: Call<'f>, kind: RandomKind, shaped: fn(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let [shape] = call.inputs()?;
    Ok(shaped(draw(call, kind, shape)?).cast(call.attr("dtype")?))
}

/// The normal distribution within two deviations, by its quantiles.
fn truncated_normal(uniform: Term) -> Term {
    /// The share of the whole distribution that is left.
    const SHARE: f64 = 0.954_499_736_103_641_6;
    let centred = (uniform * 2.0 - 1.0) * SHARE;
    tensmith_ops::special::inverse_erf(centred, 1.0 - centred.abs()) * SQRT_2
}

/// For each uniform number of a row, the class in whose share of that row's distribution it falls.
fn choose<'f>(call: Call, logits: Term<'f>, uniform: Term<'f>) -> OpResult<Term<'f>> {
    let weights = (logits - logits.greatest(1).expand(1)).to_real().exp();
    let has_begun = weights.sum_before(1).expand(1).le((uniform * weights.sum(1).expand(1)).expand(2));
    let class = (has_begun & weights.gt(0.0).expand(1)).select(weights.positions(1), 0.0).greatest(2);
    Ok(class.cast(call.attr_or("output_dtype", DType::I64)?))
}

/// A generator's key and counter, lowest word first.
struct Generator<'f> {
    key: [Term<'f>; 2],
    counter: [Term<'f>; 4],
}

fn word(like: Term, bits: u32) -> Term {
    like.graph.constant(Tensor::scalar(bits as i32))
}

/// The first `N` words of a vector of 64-bit integers.
fn words<const N: usize>(longs: Term) -> [Term; N] {
    std::array::from_fn(|index| longs.bitcast(DType::I32).flatten().at(0, index as f64))
}

fn unsigned(word: Term) -> Term {
    word.bitcast(DType::U32).cast(DType::I64)
}

/// The low and the high word of `int64`.
fn halves(long: Term) -> [Term; 2] {
    [0.0, 1.0].map(|half| long.bitcast(DType::I32).at(-1, half))
}

impl<'f> Generator<'f> {
    fn from_seed(seed: Term<'f>) -> Self {
        let fixed =
            Self { key: [word(seed, 0x3ec8_f720), word(seed, 0x0246_1e29)], counter: words(seed.cast(DType::I64)) };
        let ([a, b, c, d], zero) = (fixed.mixed(), word(seed, 0));
        Self { key: [a, b], counter: [zero, zero, c, d] }
    }

    /// From the operands after the shape: a seed, or a key, a counter and an algorithm.
    fn of(call: Call<'f>) -> OpResult<Self> {
        if !call.name().ends_with("V2") {
            return call.leading().map(|[_, seed]| Self::from_seed(seed));
        }
        let [_, key, counter, algorithm] = call.leading()?;
        let is_philox = matches!(known_int(algorithm, "algorithm")?, PHILOX | AUTOMATIC);
        ensure!(is_philox, "only the algorithm Philox is supported; pass `alg=\"philox\"`");
        Ok(Self { key: words(key), counter: words(counter) })
    }

    fn mixed(self) -> [Term<'f>; 4] {
        let Self { mut key, counter: [mut a, mut b, mut c, mut d] } = self;
        for _ in 0..10 {
            let [first_low, first_high] = halves(unsigned(a) * f64::from(0xd251_1f53u32));
            let [second_low, second_high] = halves(unsigned(c) * f64::from(0xcd9e_8d57u32));
            [a, b, c, d] = [second_high ^ b ^ key[0], second_low, first_high ^ d ^ key[1], first_low];
            key = [key[0] + word(a, 0x9e37_79b9), key[1] + word(a, 0xbb67_ae85)];
        }
        [a, b, c, d]
    }

    /// At least `count` words, in rows of four.
    fn draw(self, count: Term<'f>) -> Term<'f> {
        let mut carry = ((count + 3.0) / 4.0).iota();
        let counter = self.counter.map(|word| {
            let [low, high] = halves(unsigned(word) + carry.cast(DType::I64));
            carry = high;
            low
        });
        count.graph.stack(&Self { counter, ..self }.mixed(), 1)
    }
}

fn key_and_counter(call: Call) -> OpResult<Vec<Term>> {
    let (graph, Generator { key, counter }) = (call.graph, call.inputs().map(|[seed]| Generator::from_seed(seed))?);
    let longs = |words| graph.vector(words).reshape_to(graph.ints([-1, 2])).bitcast(DType::U64);
    Ok(vec![longs(&key), longs(&counter), graph.int(PHILOX.into())])
}

/// A tensor of the op's shape, whose elements `make` from rows of words, of which each takes `width`.
fn seeded<'f>(call: Call<'f>, width: usize, make: impl FnOnce(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let [shape] = call.leading()?;
    let count = shape.entries()?.into_iter().fold(call.graph.int(1), |count, size| count * size);
    Ok(make(Generator::of(call)?.draw(count * width as f64)).flatten().slice(0, 0.0, count).reshape_to(shape))
}

fn seeded_reals<'f>(call: Call<'f>, make: fn(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    ensure!(call.attr_or("dtype", DType::F32)? == DType::F32, "it is supported only for float32; draw that, and cast");
    seeded(call, 1, make)
}

/// From 0 up to but not including 1, by the low 23 bits.
fn unit(words: Term) -> Term {
    words.floor_mod(f64::from(1 << 23)).to_real() / f64::from(1 << 23)
}

/// Box and Muller's transform of each pair of words.
fn normal(words: Term) -> Term {
    let pairs = unit(words).reshape_to(words.graph.ints([-1, 2]));
    let (radius, angle) = ((pairs.at(1, 0.0).max(1e-7).log() * -2.0).sqrt(), pairs.at(1, 1.0) * TAU);
    words.graph.stack(&[angle.sin() * radius, angle.cos() * radius], 1)
}

fn seeded_bits(call: Call) -> OpResult<Term> {
    let dtype = call.attr_or("dtype", DType::U64)?;
    let width = dtype.width() / 4;
    seeded(call, width, |words| {
        if width == 2 { words.reshape_to(words.graph.ints([-1, 2])) } else { words }.bitcast(dtype)
    })
}

fn seeded_in_range(call: Call) -> OpResult<Term> {
    let [least, limit] = *call.operands().last_chunk().ok_or_else(|| op_error!("it has no range"))?;
    ensure!(least.dtype()? == DType::I32, "it is supported only for int32; draw that, and cast");
    seeded(call, 1, |words| unsigned(words).floor_mod(unsigned(limit - least)).to_index() + least)
}
