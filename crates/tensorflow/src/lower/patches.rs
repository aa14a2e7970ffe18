//! Ops that need each window's pixels one by one: patches, morphology, and the gradients of convolution and pooling.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{Operand, Padding, SegmentKind, Term};

use super::call::{Call, known_ints};
use super::convolution::pooling_window;
use super::geometry::Geometry;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ExtractImagePatches" | "ExtractVolumePatches" => |n| n.formula(extract),
    "Dilation2D" => |n| n.formula(dilate),
    "MaxPoolWithArgmax" => |n| n.formulas(max_pool_with_indices),
    "MaxPoolGrad" | "MaxPoolGradV2" | "MaxPool3DGrad" => |n| n.formula(max_pool_gradient),
    "AvgPoolGrad" | "AvgPool3DGrad" => |n| n.formula(average_pool_gradient),
    "Conv2DBackpropFilter" | "Conv3DBackpropFilterV2" => |n| n.formula(|call| filter_gradient(call, false)),
    "DepthwiseConv2dNativeBackpropFilter" => |n| n.formula(|call| filter_gradient(call, true)),
    "DepthwiseConv2dNativeBackpropInput" => |n| n.formula(depthwise_input_gradient),
};

/// The places of a window on an image.
struct Patches<'f> {
    /// For each place and tap, the row-major index of the pixel that it reads, or -1 if it hangs over the edge.
    sources: Term<'f>,
    /// The number of places along each spatial axis.
    places: Vec<Term<'f>>,
    /// The sizes of the images, with the channels last.
    sizes: Vec<Term<'f>>,
}

impl<'f> Patches<'f> {
    fn new(geometry: &Geometry, sizes: &[Term<'f>], window: &[i32]) -> OpResult<Self> {
        ensure!(window.len() == geometry.sweep.rank(), "its window does not fit its strides");
        let (graph, mut places) = (sizes[0].graph, Vec::new());
        let mut sources = graph.int(0).before_ones(2);
        for (axis, &taps) in window.iter().enumerate() {
            let (stride, dilation) = (f64::from(geometry.sweep.stride[axis]), f64::from(geometry.sweep.dilation[axis]));
            let (size, extent) = (sizes[axis + 1], f64::from(taps - 1) * dilation + 1.0);
            let (before, count) = if geometry.sweep.padding == Padding::Same {
                let count = (size + (stride - 1.0)) / stride;
                (((count - 1.0) * stride + extent - size).max(0.0) / 2.0, count)
            } else {
                let [before, after] = geometry.explicit.as_ref().map_or([0, 0], |amounts| amounts[axis]);
                (graph.int(before), (size + ((before + after) as f64 - extent + stride)) / stride)
            };
            let at = ((count.iota() * stride - before).expand(1) + graph.int(taps.into()).iota() * dilation).expand(1);
            let outer = sources.expand(1).expand(3);
            let is_inside = outer.ge(0.0) & at.ge(0.0) & at.lt(size);
            sources = is_inside.select(outer * size + at, -1.0).merge(2..4).merge(0..2);
            places.push(count);
        }
        Ok(Self { sources, places, sizes: sizes.to_vec() })
    }

    /// `[batch, places, taps, channels]`, with `fill` past the edge.
    fn read(&self, images: Term<'f>, fill: impl Into<Operand>) -> Term<'f> {
        images.merge(1..self.places.len() + 1).pad(1, 1.0, 0.0, fill).take(1, self.sources + 1.0)
    }

    /// The transpose of [`read`](Self::read): each pixel is the sum of the taps that fall on it.
    fn add_up(&self, patches: Term<'f>) -> Term<'f> {
        let pixels = self.sizes[1..=self.places.len()].iter().fold(patches.graph.int(1), |count, &size| count * size);
        patches.move_axis(0, 2).by_segment(SegmentKind::Sum, self.sources, pixels).move_axis(1, 0).reshape(&self.sizes)
    }

    /// `[batch, places, channels]` as images.
    fn unflatten(&self, results: Term<'f>) -> Term<'f> {
        results.regroup(1..2, &self.places)
    }

    /// Images with a pixel for each place as `[batch, places, 1, channels]`.
    fn per_place(&self, results: Term<'f>) -> Term<'f> {
        results.merge(1..self.places.len() + 1).expand(2)
    }
}

/// The spatial sizes of a filter, from the vector of all its sizes.
fn window_of(filter_shape: Term, geometry: &Geometry) -> OpResult<Vec<i32>> {
    let sizes = known_ints(filter_shape, "filter's shape")?;
    let window: Vec<i32> = sizes.iter().take(geometry.sweep.rank()).map(|&size| size as i32).collect();
    ensure!(window.iter().all(|&size| size > 0), "its filter is empty");
    Ok(window)
}

fn extract(call: Call) -> OpResult<Term> {
    let ([images], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let window = geometry.spatial(&call.attr::<Vec<i64>>("ksizes")?, "window sizes")?;
    let patches = Patches::new(&geometry, &geometry.enter(images)?.sizes()?, &window)?;
    Ok(patches.unflatten(patches.read(images, 0.0).merge(2..4)))
}

fn dilate(call: Call) -> OpResult<Term> {
    let ([images, filter], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    ensure!(images.dtype()?.is_float(), "it is supported only for floats; cast to float32 first");
    let window = window_of(filter.shape_vector(), &geometry)?;
    let patches = Patches::new(&geometry, &geometry.enter(images)?.sizes()?, &window)?;
    Ok(patches.unflatten((patches.read(images, f64::NEG_INFINITY) + filter.merge(0..2)).greatest(2)))
}

/// For integers that floats would round. A tap past the edge reads a pixel of its window again.
pub fn max_pool_of_integers<'f>(geometry: &Geometry, window: &[i32], images: Term<'f>) -> OpResult<Term<'f>> {
    let patches @ Patches { sources, .. } = &Patches::new(geometry, &images.sizes()?, window)?;
    let inside = sources.ge(0.0).select(*sources, sources.greatest(1).expand(1));
    Ok(patches.unflatten(images.merge(1..window.len() + 1).take(1, inside).greatest(2)))
}

fn max_pool_with_indices(call: Call) -> OpResult<Vec<Term>> {
    let ([images], (geometry, window)) = (call.inputs()?, pooling_window(call, 1)?);
    ensure!(images.dtype()?.is_float(), "it is supported only for floats; cast to float32 first");
    let patches = Patches::new(&geometry, &geometry.enter(images)?.sizes()?, &window)?;
    let taps = patches.read(images, f64::NEG_INFINITY);
    let best = taps.arg_max(2);
    let pixel = patches.sources.flatten().take(0, best.positions(1) * taps.size(2) + best);
    let mut indices = pixel * images.size(-1) + best.positions(2);
    if call.flag("include_batch_in_index")? {
        indices = indices + best.positions(0) * images.count(1..images.rank()?);
    }
    Ok(vec![patches.unflatten(taps.greatest(2)), patches.unflatten(indices).cast(call.attr_or("Targmax", DType::I64)?)])
}

fn max_pool_gradient(call: Call) -> OpResult<Term> {
    let ([images, _, gradient], (geometry, window)) = (call.leading()?, pooling_window(call, 3)?);
    let images = geometry.enter(images)?;
    let patches = Patches::new(&geometry, &images.sizes()?, &window)?;
    let taps = patches.read(images, f64::NEG_INFINITY);
    let is_best = taps.arg_max(2).expand(2).eq(taps.positions(2));
    Ok(geometry.leave(patches.add_up(is_best.select(patches.per_place(geometry.enter(gradient)?), 0.0))))
}

fn average_pool_gradient(call: Call) -> OpResult<Term> {
    let ([sizes, gradient], (geometry, window)) = (call.inputs()?, pooling_window(call, 2)?);
    let patches = Patches::new(&geometry, &geometry.last_channels(&sizes.entries()?, "sizes")?, &window)?;
    let counted = patches.sources.ge(0.0).cast_like(gradient);
    let shares = (counted / counted.sum(1).expand(1)).expand(2);
    Ok(geometry.leave(patches.add_up(patches.per_place(geometry.enter(gradient)?) * shares)))
}

/// `[..., channels]` as a matrix for each group: `[groups, rows, channels of the group]`.
fn by_group<'f>(tensor: Term<'f>, groups: Term<'f>) -> OpResult<Term<'f>> {
    Ok(tensor.reshape(&[tensor.count(0..tensor.axis(-1)?), groups, tensor.size(-1) / groups]).move_axis(1, 0))
}

fn filter_gradient(call: Call, is_depthwise: bool) -> OpResult<Term> {
    let ([images, shape, gradient], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let (images, gradient) = (geometry.enter(images)?, geometry.enter(gradient)?);
    let patches = Patches::new(&geometry, &images.sizes()?, &window_of(shape, &geometry)?)?;
    let depth = if is_depthwise { call.graph.int(1) } else { shape.at(0, geometry.sweep.rank() as f64).to_index() };
    let (groups, taps) = (images.size(-1) / depth, patches.read(images, 0.0));
    let pixels = by_group(taps, groups)?.reshape(&[groups, taps.count(0..2), taps.size(2) * depth]);
    Ok(pixels.transposed().matmul(by_group(gradient, groups)?).move_axis(0, 1).reshape_to(shape))
}

/// The transposed convolution, to images of `sizes`, with a filter of `[..., depth, outputs]` in any number of groups.
pub fn transposed_convolution<'f>(
    geometry: &Geometry,
    sizes: &[Term<'f>],
    filter: Term<'f>,
    gradient: Term<'f>,
) -> OpResult<Term<'f>> {
    let patches = Patches::new(geometry, sizes, &window_of(filter.shape_vector(), geometry)?)?;
    let (depth, [places, taps]) = (filter.size(-2), patches.sources.dims()?);
    let groups = sizes[sizes.len() - 1] / depth;
    let products = by_group(gradient, groups)?.matmul(by_group(filter, groups)?.transposed());
    let by_tap = products.reshape(&[groups, sizes[0] * places * taps, depth]).move_axis(0, 1);
    Ok(patches.add_up(by_tap.reshape(&[sizes[0], places, taps, groups * depth])))
}

fn depthwise_input_gradient(call: Call) -> OpResult<Term> {
    let ([sizes, filter, gradient], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let (sizes, filter) = (geometry.last_channels(&sizes.entries()?, "sizes")?, filter.merge(2..4).expand(2));
    Ok(geometry.leave(transposed_convolution(&geometry, &sizes, filter, geometry.enter(gradient)?)?))
}
