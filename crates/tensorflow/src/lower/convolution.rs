//! Convolutions and pooling. Core has only NHWC, so an NCHW op stands between two transposes.

use tensmith_ir::{Dim, OpResult, SmolStr, Value, ensure, op_error};
use tensmith_ops::{
    Activation, Conv2D, DepthwiseConv2D, Emit, Gather, Padding, Pool2D, PoolKind, Slice, TransposeConv,
};

use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Conv2D" => conv,
    "DepthwiseConv2dNative" => depthwise,
    "Conv2DBackpropInput" => transpose_conv,
    "AvgPool" => |n| pool(n, PoolKind::Average),
    "MaxPool" | "MaxPoolV2" => |n| pool(n, PoolKind::Max),
};

/// The attributes that ops with a window of `N` axes share.
pub struct Geometry<const N: usize> {
    channels_first: bool,
    pub stride: [i32; N],
    pub dilation: [i32; N],
    pub padding: Padding,
    /// What to pad by beforehand, for each axis of the input with its channels last.
    pub explicit: Option<Vec<[i64; 2]>>,
}

impl<const N: usize> Geometry<N> {
    /// For an op that has a data format, but no window.
    pub fn unwindowed(n: &Node) -> OpResult<Self> {
        let channels_first = n.is_channels_first()?;
        Ok(Self { channels_first, stride: [1; N], dilation: [1; N], padding: Padding::Valid, explicit: None })
    }

    /// `strides` has an entry for every axis of the input.
    pub fn of(n: &Node, strides: &[i64]) -> OpResult<Self> {
        let mut geometry = Self::unwindowed(n)?;
        geometry.stride = geometry.spatial(strides, "strides")?;
        geometry.dilation = geometry.spatial(&n.attr_or("dilations", vec![1; N + 2])?, "dilations")?;
        if n.attr::<SmolStr>("padding")? == "EXPLICIT" {
            let amounts: Vec<i64> = n.attr("explicit_paddings")?;
            ensure!(amounts.len() == 2 * (N + 2), "its explicit padding does not fit its input");
            geometry.explicit =
                Some(geometry.order().iter().map(|axis| [amounts[2 * axis], amounts[2 * axis + 1]]).collect());
        } else {
            geometry.padding = n.attr("padding")?;
        }
        Ok(geometry)
    }

    /// The spatial entries of a list that has one for every axis, and 1 for the batch and the channels.
    pub fn spatial(&self, list: &[i64], what: &str) -> OpResult<[i32; N]> {
        let order = self.order();
        ensure!(list.len() == N + 2, "its {what} do not fit its input");
        ensure!(list[0] == 1 && list[order[N + 1]] == 1, "its {what} along the batch and the channels must be 1");
        Ok(std::array::from_fn(|axis| list[order[axis + 1]].try_into().unwrap_or(0)))
    }

    /// The op's own axes in core's order.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..N + 2).collect();
        order[1..].rotate_left(self.channels_first.into());
        order
    }

    /// The input with its channels last.
    pub fn channels_last(&self, n: &mut Node, input: Value) -> OpResult<Value> {
        n.transpose(input, &self.order())
    }

    /// The input with its channels last, and any explicit padding of zeros or `value` around it.
    pub fn enter(&self, n: &mut Node, input: Value, value: Option<Value>) -> OpResult<Value> {
        let input = self.channels_last(n, input)?;
        self.explicit.as_ref().map_or(Ok(input), |amounts| n.pad(input, amounts, value))
    }

    /// The result in the op's own format.
    pub fn leave(&self, n: &mut Node, result: Value) -> OpResult<Value> {
        let mut order: Vec<usize> = (0..N + 2).collect();
        order[1..].rotate_right(self.channels_first.into());
        n.transpose(result, &order)
    }
}

fn conv(n: &mut Node) -> OpResult<Value> {
    let ([input, filter], geometry) = (n.inputs()?, Geometry::of(n, &n.attr::<Vec<i64>>("strides")?)?);
    let (input, filter) = (geometry.enter(n, input, None)?, n.transpose(filter, &[3, 0, 1, 2])?);
    let Geometry { stride, dilation, padding, .. } = geometry;
    let result =
        n.emit(Conv2D { input, filter, bias: None, stride, dilation, padding, activation: Activation::None })?;
    geometry.leave(n, result)
}

fn depthwise(n: &mut Node) -> OpResult<Value> {
    let ([input, filter], geometry) = (n.inputs()?, Geometry::of(n, &n.attr::<Vec<i64>>("strides")?)?);
    let [height, width, channels, each] = n.facts().dims(filter)?;
    let multiplier = each.fixed().and_then(|each| each.try_into().ok());
    let multiplier = multiplier.ok_or_else(|| op_error!("the shape of its filter must be fixed"))?;
    let (input, filter) =
        (geometry.enter(n, input, None)?, n.reshape(filter, &[Dim::Fixed(1), height, width, channels * each])?);
    let Geometry { stride, dilation, padding, .. } = geometry;
    let activation = Activation::None;
    let result =
        n.emit(DepthwiseConv2D { input, filter, bias: None, stride, dilation, padding, multiplier, activation })?;
    geometry.leave(n, result)
}

fn transpose_conv(n: &mut Node) -> OpResult<Value> {
    let ([sizes, filter, input], geometry) = (n.inputs()?, Geometry::of(n, &n.attr::<Vec<i64>>("strides")?)?);
    ensure!(geometry.dilation == [1, 1], "a dilated transposed convolution is not supported");
    let (input, filter) = (geometry.channels_last(n, input)?, n.transpose(filter, &[2, 0, 1, 3])?);
    let indices = n.ints(geometry.order().into_iter().map(|axis| axis as i64));
    let size =
        if geometry.channels_first { n.emit(Gather { input: sizes, indices, axis: 0, batch_dims: 0 })? } else { sizes };
    let (stride, padding, activation) = (geometry.stride, geometry.padding, Activation::None);
    let mut conv = TransposeConv { output_shape: size, filter, input, bias: None, stride, padding, activation };
    let result = if let Some(amounts) = &geometry.explicit {
        // The result is as large as the padded input of the forward convolution, and loses its padding afterwards.
        let (growth, begin) =
            (n.ints(amounts.iter().map(|[a, b]| a + b)), n.ints(amounts.iter().map(|&[before, _]| before)));
        conv.output_shape = n.add(size, growth)?;
        let input = n.emit(conv)?;
        n.emit(Slice { input, begin, size })?
    } else {
        n.emit(conv)?
    };
    geometry.leave(n, result)
}

fn pool(n: &mut Node, kind: PoolKind) -> OpResult<Value> {
    let (input, sizes, strides) = match n.operands[..] {
        [input, sizes, strides] => (input, n.known_ints(sizes, "window")?, n.known_ints(strides, "strides")?),
        _ => (n.input()?, n.attr("ksize")?, n.attr("strides")?),
    };
    let geometry = Geometry::of(n, &strides)?;
    let (size, lowest) = (geometry.spatial(&sizes, "window sizes")?, n.scalar_like(input, f64::NEG_INFINITY)?);
    let input = geometry.enter(n, input, Some(lowest))?;
    let Geometry { stride, padding, .. } = geometry;
    let result = n.emit(Pool2D { kind, input, size, stride, padding, activation: Activation::None })?;
    geometry.leave(n, result)
}
