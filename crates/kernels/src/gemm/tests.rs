//! Every form of product against scalar loops, with strided and with packed weights.

use std::vec;
use std::vec::Vec;

use super::*;
use crate::testing::{Rng, assert_computes, assert_same, for_each_seed, indices, taps_of};
use crate::{Axis, SingleThread};

/// Checks `gemm`, whose exact `sums` are given, under a random epilogue and with misaligned weights.
fn check(rng: &mut Rng, gemm: Gemm, input: &[f32], weights: &[f32], sums: Vec<f64>) {
    let columns = gemm.output_dims()[3];
    let [bias, residual] = [columns, sums.len()].map(|len| rng.pick(&[true, false]).then(|| rng.floats(len)));
    let epilogue = Epilogue { bias: bias.as_deref(), residual: residual.as_deref(), clamp: rng.clamp() };
    let finish = |(at, sum): (usize, f64)| {
        let added = epilogue.bias.map_or(0.0, |bias| bias[at % columns]) + epilogue.residual.map_or(0.0, |r| r[at]);
        (sum as f32 + added).clamp(epilogue.clamp.min, epilogue.clamp.max)
    };
    let expected: Vec<_> = sums.into_iter().enumerate().map(finish).collect();
    let bytes: Vec<_> = [0].into_iter().chain(weights.iter().flat_map(|weight| weight.to_ne_bytes())).collect();
    let bytes = &bytes[1..];
    let check_kernel = |tolerance, kernel: &dyn Fn(Context, Weights, &mut [f32])| {
        assert_computes(&expected, tolerance, |cx, output| {
            kernel(cx, Weights::Strided(bytes), output);
            let (mut panels, mut again) = (vec![f32::NAN; gemm.packed_len(cx.isa)], vec![f32::NAN; output.len()]);
            gemm.pack(cx, bytes, &mut panels);
            kernel(cx, Weights::Packed(cx.isa, &panels), &mut again);
            assert_same(output, &again);
        });
    };
    check_kernel(1e-4, &|cx, weights, output| gemm.run(cx, input, weights, epilogue, output));
    if let Gemm::Conv(conv) = gemm
        && let Some(winograd) = Winograd::new(conv)
        && input.iter().all(|value| value.is_finite())
    {
        check_kernel(2e-4, &|cx, weights, output| {
            winograd.run(cx, input, weights, epilogue, &mut vec![f32::NAN; winograd.workspace_len(cx)], output);
        });
    }
}

fn element<const N: usize>(values: &[f32], strides: [usize; N], index: [usize; N]) -> f64 {
    values[index.iter().zip(strides).map(|(index, stride)| index * stride).sum::<usize>()].into()
}

/// A convolution with its input and filter, which is OHWI or HWIO.
fn draw_conv(rng: &mut Rng, y: Axis, x: Axis, groups: usize) -> (Conv, Vec<f32>, Vec<f32>) {
    let (most_channels, most_filters) = rng.pick(&[(4, 80), (140, 5), (40, 20)]);
    let (channels, filters) = (rng.size(1..=most_channels), groups * rng.size(1..=most_filters));
    let window = Window { batch: rng.size(1..=2), y, x, channels: groups * channels };
    let order = rng.pick(&[[0, 1, 2, 3], [1, 2, 3, 0]]);
    let (filter_strides, filter_len) = rng.layout([filters, y.taps, x.taps, channels], order);
    let input = rng.floats_with_nan(window.batch * y.input * x.input * window.channels);
    (Conv { window, filters, groups, filter_strides }, input, rng.floats(filter_len))
}

#[test]
fn matrix_products_match_scalar_loops() {
    for_each_seed(150, |rng| {
        let most = rng.pick(&[[20, 20, 70], [8, 1300, 40], [14, 300, 400], [150, 30, 20]]);
        let ([rows, depth, columns], batch) =
            (most.map(|most| rng.size(0..=most)), [2, 2].map(|most| rng.size(1..=most)));
        let [(input_strides, input), (weight_strides, weights)] = [[rows, depth], [depth, columns]].map(|[a, b]| {
            let order = rng.pick(&[[0, 1, 2, 3], [0, 1, 3, 2]]);
            let (mut strides, len) = rng.layout([batch[0], batch[1], a, b], order);
            strides[rng.size(0..=1)] *= rng.pick(&[0, 1, 1]);
            (strides, rng.floats(len))
        });
        let sum = |[a, b, row, column]: [usize; 4]| {
            let term = |k| {
                element(&input, input_strides, [a, b, row, k]) * element(&weights, weight_strides, [a, b, k, column])
            };
            (0..depth).map(term).sum()
        };
        let matmul = MatMul { batch, rows, depth, columns, input_strides, weight_strides };
        check(
            rng,
            Gemm::MatMul(matmul),
            &input,
            &weights,
            indices([batch[0], batch[1], rows, columns]).map(sum).collect(),
        );
    });
}

fn check_conv(rng: &mut Rng, (conv, input, filter): (Conv, Vec<f32>, Vec<f32>)) {
    let channels = conv.window.channels / conv.groups;
    let sum = |[image, y, x, o]: [usize; 4]| {
        let mut sum = 0.0;
        for ([ty, tx], pixel) in taps_of(&conv.window, [image, y, x]) {
            let group = &input[pixel + o / (conv.filters / conv.groups) * channels..][..channels];
            for (c, &value) in group.iter().enumerate() {
                sum += f64::from(value) * element(&filter, conv.filter_strides, [o, ty, tx, c]);
            }
        }
        sum
    };
    let gemm = Gemm::Conv(conv);
    check(rng, gemm, &input, &filter, indices(gemm.output_dims()).map(sum).collect());
}

#[test]
fn convolutions_match_scalar_loops() {
    for_each_seed(200, |rng| {
        let (y, x, groups) = (rng.axis(), rng.axis(), rng.pick(&[1, 1, 1, 3]));
        let case = draw_conv(rng, y, x, groups);
        check_conv(rng, case);
    });
}

#[test]
fn winograd_convolutions_match_scalar_loops() {
    for_each_seed(80, |rng| {
        let [y, x] = [(); 2].map(|()| {
            let (input, padding) = (rng.size(3..=26), rng.size(0..=2));
            Axis { input, output: input + 2 * padding - 2, taps: 3, stride: 1, dilation: 1, padding: padding as isize }
        });
        let case = draw_conv(rng, y, x, 1);
        assert!(Winograd::new(case.0).is_some());
        check_conv(rng, case);
    });
}

#[test]
fn transposed_convolutions_match_scalar_loops() {
    for_each_seed(150, |rng| {
        let forward = [(); 2].map(|()| Axis { dilation: 1, ..rng.axis() });
        let [y, x] = forward.map(|axis| Axis { input: axis.output, output: axis.input, ..axis });
        let (conv, input, filter) = draw_conv(rng, y, x, 1);
        let Window { batch, channels, .. } = conv.window;
        // Each input adds to the outputs that the forward convolution would have read for it.
        let forward = Window { batch, y: forward[0], x: forward[1], channels: conv.filters };
        let mut sums = vec![0.0; batch * y.output * x.output * conv.filters];
        for (pixel, values) in indices([batch, y.input, x.input]).zip(input.chunks(channels)) {
            for ([ty, tx], target) in taps_of(&forward, pixel) {
                for [o, c] in indices([conv.filters, channels]) {
                    sums[target + o] += f64::from(values[c]) * element(&filter, conv.filter_strides, [o, ty, tx, c]);
                }
            }
        }
        check(rng, Gemm::TransposeConv(conv), &input, &filter, sums);
    });
}

#[test]
#[should_panic = "weights length"]
fn short_weights_are_refused() {
    let matmul = MatMul {
        batch: [1, 1],
        rows: 1,
        depth: 2,
        columns: 2,
        input_strides: [0, 0, 2, 1],
        weight_strides: [0, 0, 2, 1],
    };
    let cx = Context { isa: Isa::best(), workers: &SingleThread };
    let epilogue = Epilogue { bias: None, residual: None, clamp: Clamp::NONE };
    Gemm::MatMul(matmul).run(cx, &[0.0; 2], Weights::Strided(&[0; 15]), epilogue, &mut [0.0; 2]);
}
