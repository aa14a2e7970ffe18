//! Every form of integer product against scalar loops, to the bit.

use std::vec;
use std::vec::Vec;

use bytemuck::{cast_slice, cast_slice_mut};

use super::*;
use crate::testing::{Rng, assert_computes, assert_stores, for_each_seed, indices, taps_of};
use crate::{Axis, Epilogue, MatMul};

/// A form, the lengths of its input and weights, and its terms: the positions of `[output, input, weight]`.
struct Case {
    form: Form,
    lens: [usize; 2],
    terms: Vec<[u32; 3]>,
}

fn dot<const N: usize>(index: [usize; N], strides: [usize; N]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

fn term(output: usize, input: usize, weight: usize) -> [u32; 3] {
    [output, input, weight].map(|at| at as u32)
}

fn matmul(rng: &mut Rng) -> Case {
    let most = rng.pick(&[[20, 20, 70], [7, 1300, 20], [8, 30, 600], [150, 30, 20], [2, 600, 150]]);
    let ([rows, depth, columns], batch) = (most.map(|most| rng.size(1..=most)), [2, 2].map(|most| rng.size(1..=most)));
    let input_strides = [batch[1] * rows * depth, rng.pick(&[0, rows * depth]), depth, 1];
    let order = rng.pick(&[[0, 1, 2, 3], [0, 1, 3, 2]]);
    let (weight_strides, weights_len) = rng.layout([batch[0], batch[1], depth, columns], order);
    let gemm = Gemm::MatMul(MatMul { batch, rows, depth, columns, input_strides, weight_strides });
    let terms = indices([batch[0], batch[1], rows, columns, depth]).enumerate().map(|(at, [a, b, row, column, k])| {
        term(at / depth, dot([a, b, row, k], input_strides), dot([a, b, k, column], weight_strides))
    });
    Case { form: Form::Gemm(gemm), lens: [gemm.input_len(), weights_len], terms: terms.collect() }
}

fn conv(rng: &mut Rng, [y, x]: [Axis; 2], [channels, columns, groups]: [usize; 3], is_transposed: bool) -> Case {
    let (window, filters) = (Window { batch: rng.size(1..=2), y, x, channels: groups * channels }, groups * columns);
    let order = rng.pick(&[[0, 1, 2, 3], [0, 1, 2, 3], [1, 2, 3, 0]]);
    let (filter_strides, weights_len) = rng.layout([filters, y.taps, x.taps, channels], order);
    let mut terms = Vec::new();
    for (output, pixel) in indices([window.batch, y.output, x.output]).enumerate() {
        for ([ty, tx], input) in taps_of(&window, pixel) {
            terms.extend(indices([filters, channels]).map(|[o, c]| {
                let (output, input) = match is_transposed {
                    true => (input / channels * filters, output * channels),
                    false => (output * filters, input + o / columns * channels),
                };
                term(output + o, input + c, dot([o, ty, tx, c], filter_strides))
            }));
        }
    }
    let conv = Conv { window, filters, groups, filter_strides };
    let [y, x] = [y, x].map(|axis| Axis { input: axis.output, output: axis.input, ..axis });
    let transposed = Gemm::TransposeConv(Conv { window: Window { y, x, ..window }, ..conv });
    let gemm = if is_transposed { transposed } else { Gemm::Conv(conv) };
    Case { form: Form::Gemm(gemm), lens: [gemm.input_len(), weights_len], terms }
}

fn depthwise(rng: &mut Rng) -> Case {
    let (channels, multiplier) = (rng.pick(&[3, 16, 41, 300]), rng.pick(&[1, 1, 1, 3]));
    let window = Window { batch: rng.size(1..=2), y: rng.axis(), x: rng.axis(), channels };
    let (Window { batch, y, x, .. }, filters) = (window, channels * multiplier);
    let mut terms = Vec::new();
    for (output, pixel) in indices([batch, y.output, x.output]).enumerate() {
        for ([ty, tx], input) in taps_of(&window, pixel) {
            let tap = (ty * x.taps + tx) * filters;
            terms.extend((0..filters).map(|o| term(output * filters + o, input + o / multiplier, tap + o)));
        }
    }
    let lens = [batch * y.input * x.input * channels, y.taps * x.taps * filters];
    Case { form: Form::Depthwise { window, multiplier }, lens, terms }
}

/// A 3x3 convolution that is large enough for Winograd's algorithm.
fn winograd(rng: &mut Rng) -> Case {
    let axes = [(); 2].map(|()| {
        let (output, padding) = (rng.size(7..=12), rng.size(0..=1));
        Axis { input: output + 2 - 2 * padding, output, taps: 3, stride: 1, dilation: 1, padding: padding as isize }
    });
    // At their extremes, the deepest sums are just within what it recovers, or just beyond.
    let sizes = [rng.pick(&[32, 34, 114, 116]), rng.size(16..=20), 1];
    conv(rng, axes, sizes, false)
}

fn draw(rng: &mut Rng) -> Case {
    let (channels, filters) = rng.pick(&[(4, 80), (70, 5), (20, 20)]);
    let (axes, sizes) = ([rng.axis(), rng.axis()], [rng.size(1..=channels), rng.size(1..=filters), 1]);
    match rng.size(0..=5) {
        0 => matmul(rng),
        1 => depthwise(rng),
        2 => winograd(rng),
        3 => conv(rng, axes.map(|axis| Axis { dilation: 1, ..axis }), sizes, true),
        4 => conv(rng, axes, [sizes[0], sizes[1], 2], false),
        _ => conv(rng, axes, sizes, false),
    }
}

impl Case {
    fn sums(&self, product: &IntegerProduct, input: &[i32], weights: &[i32]) -> Vec<i64> {
        let mut sums = vec![0; volume(&product.form.gemm().output_dims())];
        for &[output, at, weight] in &self.terms {
            sums[output as usize] += i64::from(input[at as usize]) * i64::from(weights[weight as usize]);
        }
        sums
    }
}

/// Packs misaligned weights, and runs on memory that holds rubbish.
fn run(product: &IntegerProduct, cx: Context, input: &[u8], weights: &[u8], finish: Finish, output: &mut [u8]) {
    let [mut packed, mut workspace] = [product.packed_len(cx.isa), product.workspace_len(cx)].map(|len| vec![1e9; len]);
    product.pack(cx, &[&[0], weights].concat()[1..], &mut packed);
    product.run(cx, input, &packed, finish, &mut workspace, output);
}

#[test]
fn quantized_products_match_scalar_loops() {
    use Storage::*;
    for_each_seed(250, |rng| {
        let case = draw(rng);
        let [input, weights, output] = rng.pick(&[[I8; 3], [I8; 3], [I8; 3], [U8; 3], [I16, I8, I16], [I8, I16, I16]]);
        let [input, mut weights, output] = [input, weights, output].map(|storage| rng.format(storage));
        weights.zero_point *= rng.pick(&[0, 0, 1]).max((weights.storage == U8).into());
        let [integers, filter] = [input, weights].map(|it| Integers { storage: it.storage, zero_point: it.zero_point });
        let product = IntegerProduct::new(case.form, Input::Stored(integers), filter).unwrap();
        let is_extreme = rng.size(0..=3) == 0;
        let [input, weights] = [(input, case.lens[0]), (weights, case.lens[1])].map(|(format, len)| match is_extreme {
            true => rng.extreme_integers(format, len),
            false => rng.integers(format, len),
        });
        let sums = case.sums(&product, &input.steps, &weights.steps);
        let peak = sums.iter().fold(1, |peak, sum| sum.abs().max(peak));
        let bias: Vec<f64> =
            rng.floats(product.columns()).iter().map(|x| (x * peak as f32 / 8.0).round().into()).collect();
        let narrow: Vec<i32> = bias.iter().map(|&bias| bias as i32).collect();
        let is_narrow = peak / 8 < product.max_narrow_bias() && rng.size(0..=5) > 0;
        let step = (output.range.max - output.range.min) / peak as f32;
        let scales: Vec<f32> = rng.floats(bias.len()).iter().map(|x| x.abs() * step).collect();
        let rescale = |(at, sum): (usize, &i64)| (*sum as f64 + bias[at % bias.len()]) as f32 * scales[at % bias.len()];
        let expected: Vec<f32> = sums.iter().enumerate().map(rescale).collect();
        let bias = if is_narrow { Bias::Narrow(&narrow) } else { Bias::Wide(&bias) };
        let finish = Finish { bias, scales: &scales, output: Output::Steps(output) };
        assert_stores(output, &expected, |cx, output| {
            run(&product, cx, input.bytes(), weights.bytes(), finish, output)
        });
    });
}

#[test]
fn hybrid_products_match_scalar_loops() {
    for_each_seed(100, |rng| {
        let (case, levels) = (draw(rng), rng.pick(&[Levels::Symmetric, Levels::Asymmetric]));
        let filter = Integers { storage: Storage::I8, zero_point: 0 };
        let product = IntegerProduct::new(case.form, Input::Rounded(levels), filter).unwrap();
        let weights = rng.integers(crate::Format::plain(Storage::I8, Storage::I8.range()), case.lens[1]);
        let row_len = match product.form.gemm() {
            Gemm::MatMul(matmul) => matmul.depth,
            Gemm::Conv(conv) | Gemm::TransposeConv(conv) => case.lens[0] / conv.window.batch,
        };
        // Floats that lie a little off their levels, with the extremes that make a power of two each row's scale.
        let (lowest, highest) = if levels == Levels::Symmetric { (-127, 127) } else { (-55, 200) };
        let mut steps: Vec<i32> = rng.floats(case.lens[0]).iter().map(|x| (x * 54.0) as i32).collect();
        let mut input: Vec<f32> =
            steps.iter().zip(rng.floats(steps.len())).map(|(&x, off)| x as f32 + off * 0.4).collect();
        for (row, (steps, input)) in steps.chunks_mut(row_len).zip(input.chunks_mut(row_len)).enumerate() {
            for (at, level) in
                [(0, lowest), (row_len - 1, highest)].map(|(at, level)| (at, level * i32::from(row_len > 1)))
            {
                (steps[at], input[at]) = (level, level as f32);
            }
            steps.iter_mut().for_each(|x| *x <<= row % 3);
            input.iter_mut().for_each(|x| *x *= (1 << (row % 3)) as f32);
        }
        let (sums, columns) = (case.sums(&product, &steps, &weights.steps), product.columns());
        let [bias, residual, scales] = [columns, sums.len(), columns].map(|len| rng.floats(len));
        let scales: Vec<f32> = scales.iter().map(|scale| scale * 1e-5).collect();
        let epilogue = Epilogue { bias: Some(&bias), residual: Some(&residual), clamp: rng.clamp() };
        let finish = |(at, &sum): (usize, &i64)| {
            (sum as f32 * scales[at % columns] + bias[at % columns] + residual[at])
                .clamp(epilogue.clamp.min, epilogue.clamp.max)
        };
        let expected: Vec<f32> = sums.iter().enumerate().map(finish).collect();
        let finish =
            Finish { bias: Bias::Narrow(&vec![0; columns]), scales: &scales, output: Output::Floats(epilogue) };
        assert_computes(&expected, 1e-6, |cx, output| {
            run(&product, cx, cast_slice(&input), weights.bytes(), finish, cast_slice_mut(output));
        });
    });
}
