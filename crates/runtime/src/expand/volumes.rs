//! Rewrites convolutions of volumes as those of images, which have kernels.

use tensmith_ir::{Builder, DType, Infer, Module, OpId, OpResult, Value};
use tensmith_ops::{Conv2D, Conv3D, Sweep, TransposeConv3D, formula};

use crate::lower::is_modest;

/// The most planes that a rewrite lists, as the indices of a gather.
const MAX_LISTED: i64 = 1 << 20;

/// The new result of a convolution of floats in fixed shapes and one group.
pub(super) fn flattened(module: &mut Module, op: OpId) -> Option<Value> {
    if let Some(conv) = module.view::<Conv3D>(op) {
        let [input, filter, output] = shapes(module, op, [conv.input, conv.filter])?;
        let planes = (input[4] == filter[3] && stacks_few(&filter, &[&output[..2], &input[2..]].concat()))
            .then_some([input[1], output[1]])?;
        convolve_planes(&mut Builder::before(module, op), &conv, planes).ok()
    } else {
        let conv = module.view::<TransposeConv3D>(op)?;
        let [input, filter, output] = shapes(module, op, [conv.input, conv.filter])?;
        let spread = [&[input[0], input[1].max(output[1])], &output[2..]].concat();
        let from = stacks_few(&filter, &spread).then_some(input[1])?;
        spread_planes(&mut Builder::before(module, op), &conv, from, output).ok()
    }
}

/// Whether volumes of a shape stay within bounds if each plane is there once for each tap in depth.
fn stacks_few(filter: &[i64; 5], shape: &[i64]) -> bool {
    let is_listed = filter[0].saturating_mul(shape[1]) <= MAX_LISTED;
    is_listed && is_modest(&Vec::from_iter(shape.iter().chain(&filter[..1]).map(|&size| size as usize)))
}

/// Those of a valid convolution's input, filter and result, if they are fixed and it gives some floats.
fn shapes(module: &Module, op: OpId, operands: [Value; 2]) -> Option<[[i64; 5]; 3]> {
    let result = module.infer(op, &[]).ok()?.pop().filter(|result| result.element == DType::F32.into())?;
    let [input, filter] = operands.map(|value| Infer::new(module).shape(value).ok());
    let [input, filter, output] = [input?, filter?, result.shape].map(|shape| {
        let sizes: [usize; 5] = shape.fixed().filter(|sizes| is_modest(sizes))?.try_into().ok()?;
        Some(sizes.map(|size| size as i64))
    });
    Some([input?, filter?, output?])
}

/// Each plane of the result is an image of its own, whose channels are those of all the planes that it reads.
fn convolve_planes(builder: &mut Builder, conv: &Conv3D, [from, to]: [i64; 2]) -> OpResult<Value> {
    let [window, ..] = conv.windows(&builder.facts())?;
    let (before, after) = window.overhang(from);
    let read = (0..to).flat_map(|plane| (0..window.size).map(move |tap| plane * window.stride + tap * window.dilation));
    let results = formula(builder, |graph| {
        let (volumes, planes) = (graph.term(conv.input), graph.int(to));
        let read = graph.ints(read).reshape(&[planes, graph.int(window.size)]);
        let stacked = volumes
            .pad(1, graph.int(before), graph.int(after), 0.0)
            .take(1, read)
            .move_axis(2, 4)
            .merge(4..6)
            .merge(0..2);
        let filter = graph.term(conv.filter).transpose(&[4, 1, 2, 0, 3]).merge(3..5);
        let images = graph.emit(Conv2D {
            input: stacked.value,
            filter: filter.value,
            bias: conv.bias,
            stride: [conv.stride[1], conv.stride[2]],
            dilation: [conv.dilation[1], conv.dilation[2]],
            padding: conv.padding,
            activation: conv.activation,
        });
        Ok(vec![images.regroup(0..1, &[volumes.size(0), planes])])
    })?;
    Ok(results[0])
}

/// Each plane of the input is spread as an image, once for each tap in depth. A plane of the result is the sum of those
/// that reach it.
fn spread_planes(builder: &mut Builder, conv: &TransposeConv3D, from: i64, output: [i64; 5]) -> OpResult<Value> {
    let ([window, ..], [batch, to, height, width, channels]) = (conv.windows(&builder.facts())?, output);
    let (taps, (before, _)) = (window.size, window.overhang(to));
    let reaching = |plane: i64| {
        let starts = (0..taps).map(move |tap| (plane + before - tap * window.dilation, tap));
        let starts =
            starts.filter(|&(start, _)| start % window.stride == 0 && (0..from * window.stride).contains(&start));
        starts.map(|(start, tap)| start / window.stride * taps + tap)
    };
    // A plane of zeros follows the others, for those of the result that fewer reach.
    let most = (0..to).map(|plane| reaching(plane).count()).fold(1, usize::max);
    let read = (0..to).flat_map(|plane| reaching(plane).chain(std::iter::repeat(from * taps)).take(most));
    let sweep = Sweep { stride: conv.stride[1..].into(), dilation: conv.dilation[1..].into(), padding: conv.padding };
    let results = formula(builder, |graph| {
        let sizes = |sizes: &[i64]| Vec::from_iter(sizes.iter().map(|&size| graph.int(size)));
        let (planes, filter) =
            (graph.term(conv.input).merge(0..2), graph.term(conv.filter).move_axis(0, 2).merge(2..4));
        let spread =
            sweep.convolve_transposed(planes, filter, None, &sizes(&[batch * from, height, width, taps * channels]));
        let sums = spread
            .reshape(&sizes(&[batch, from, height, width, taps, channels]))
            .move_axis(4, 2)
            .merge(1..3)
            .pad(1, graph.int(0), graph.int(1), 0.0)
            .take(1, graph.ints(read).reshape(&sizes(&[to, most as i64])))
            .sum(2);
        let biased = conv.bias.map_or(sums, |bias| sums + graph.term(bias));
        Ok(vec![conv.activation.unary().map_or(biased, |kind| biased.unary(kind))])
    })?;
    Ok(results[0])
}
