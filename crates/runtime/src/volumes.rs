//! Rewrites convolutions of volumes as those of images, which have kernels.

use tensmith_ir::{Builder, DType, Infer, Module, OpId, OpResult, Region, Value};
use tensmith_ops::{Conv2D, Conv3D, formula};

/// Rewrites those of a region that have floats in fixed shapes, and one group.
pub(crate) fn flatten_volumes(module: &mut Module, region: Region) {
    for op in module.walk(region) {
        if let Some(conv) = module.view::<Conv3D>(op)
            && let Some(sizes) = sizes(module, op, &conv)
            && let Ok(result) = convolve_planes(&mut Builder::before(module, op), &conv, sizes)
        {
            module.replace(op, &[result]);
        }
    }
}

/// The depth of a valid convolution's input and that of its result, if it can be rewritten.
fn sizes(module: &Module, op: OpId, conv: &Conv3D) -> Option<[i64; 2]> {
    let (facts, result) = (Infer::new(module), module.infer(op, &[]).ok()?.pop()?);
    let [input, filter] = [conv.input, conv.filter].map(|value| facts.shape(value).ok()?.fixed());
    let (input, filter, output) = (input?, filter?, result.shape.fixed()?);
    let is_plain = result.element == DType::F32.into() && input[4] == filter[3] && !output.contains(&0);
    is_plain.then_some([input[1] as i64, output[1] as i64])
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
