//! One view of the convolutions and fully-connected ops with constant weights, as matrices.
//!
//! A row holds the weights of one output channel: for each tap of the window, those of each input channel of its group.

use tensmith_ir::{Dim, Infer, Module, OpId, Tensor, Use, Value};
use tensmith_ops::{Conv2D, DepthwiseConv2D, TransposeConv, Window};
use tensmith_target::Scaling;

use crate::flow::Node;
use crate::statistics::Spread;

#[derive(Clone)]
pub struct Product {
    pub op: OpId,
    pub input: Value,
    pub weights: Tensor,
    pub bias: Option<Tensor>,
    pub bias_at: Use,
    /// The axis of the weights that runs along the result's channels.
    pub axis: usize,
    pub rows: usize,
    pub taps: usize,
    /// The input channels that a row reads.
    pub depth: usize,
    pub groups: usize,
    /// Those of a convolution that is not transposed.
    pub windows: Option<[Window; 2]>,
}

impl Product {
    pub fn of(module: &Module, node: &Node) -> Option<Self> {
        let Some(Scaling::Product { input, bias, output_axis: axis }) = node.scaling() else { return None };
        let (op, operands, facts) = (node.op, module[node.op].operands(), Infer::new(module));
        let weights = module.constant(operands[1]).filter(|weights| weights.count() > 0)?.clone();
        let (rows, last) = (weights.shape()[axis], weights.shape().len() - 1);
        let depth = if axis == last { 1 } else { weights.shape()[last] };
        let windows = (module.view(op).map(|conv: Conv2D| conv.windows(&facts)))
            .or(module.view(op).map(|conv: DepthwiseConv2D| conv.windows(&facts)))
            .and_then(Result::ok);
        let channels = facts.shape(operands[input]).ok()?.last()?.fixed().filter(|_| windows.is_some());
        Some(Self {
            op,
            input: operands[input],
            bias: operands.get(bias).and_then(|&bias| module.constant(bias)).map(|bias| bias.reshaped(&[rows])),
            bias_at: Use { op, operand: bias as u32 },
            groups: channels.map_or(1, |channels| channels as usize / depth),
            taps: weights.count() / rows / depth,
            weights,
            axis,
            rows,
            depth,
            windows,
        })
    }

    pub fn weights_at(&self) -> Use {
        Use { op: self.op, operand: 1 }
    }

    /// LiteRT's depthwise kernel takes only `int64`.
    pub fn takes_int32_bias_in_16x8(&self) -> bool {
        self.axis == 0
    }

    pub fn columns(&self) -> usize {
        self.taps * self.depth
    }

    pub fn group_of(&self, row: usize) -> usize {
        row / (self.rows / self.groups)
    }

    /// Whether a spread has an entry for each of the input channels.
    pub fn reads_channels_of(&self, spread: &Spread) -> bool {
        spread.channels.len() == self.groups * self.depth
    }

    /// For each group and column, the mean of what it is multiplied by.
    pub fn input_means(&self, module: &Module, spread: &Spread) -> Vec<f32> {
        let coverage = self.coverage(module);
        let of_group = |channels: &[crate::statistics::ChannelSpread]| {
            Vec::from_iter(coverage.iter().flat_map(|share| channels.iter().map(move |channel| channel.mean * share)))
        };
        spread.channels.chunks(self.depth).flat_map(of_group).collect()
    }

    /// For each tap, the share of the results in which it meets the input, and not padding or a gap.
    fn coverage(&self, module: &Module) -> Vec<f32> {
        if let Some(TransposeConv { stride: [y, x], .. }) = module.view(self.op) {
            return vec![1.0 / (y * x) as f32; self.taps];
        }
        let (Some(windows), Some(ty)) = (self.windows, module.tensor_type(self.input)) else { return vec![1.0] };
        let [y, x] = [0, 1].map(|axis| {
            let (window, size) = (windows[axis], ty.shape[axis + 1].fixed());
            let share = |tap: i64| {
                let (size, places) = size.map(|size| (size, places(window, size)))?;
                let inside = (0..places).filter(|&place| source(window, size, place, tap).is_some()).count();
                Some(inside as f32 / places.max(1) as f32)
            };
            Vec::from_iter((0..window.size).map(|tap| share(tap).unwrap_or(1.0)))
        });
        y.iter().flat_map(|y| x.iter().map(move |x| y * x)).collect()
    }
}

/// How many places a window takes on an axis of `size`.
pub fn places(window: Window, size: i64) -> i64 {
    window.outputs(Dim::Fixed(size)).fixed().unwrap_or(0)
}

/// The index that a tap reads with the window at `place`, unless that is padding.
pub fn source(window: Window, size: i64, place: i64, tap: i64) -> Option<usize> {
    let index = place * window.stride + tap * window.dilation - window.overhang(size).0;
    (0..size).contains(&index).then_some(index as usize)
}

/// Weights with `axis` first, so that each of its indices is a row.
pub fn by_rows(weights: &Tensor, axis: usize) -> Tensor {
    let mut order: Vec<usize> = (0..weights.shape().len()).collect();
    order[..=axis].rotate_right(1);
    weights.permuted(&order)
}

/// A vector as a tensor of `rank` axes, along `axis`.
pub fn along(values: Vec<f32>, axis: usize, rank: usize) -> Tensor {
    let shape: Vec<usize> = (0..rank).map(|at| if at == axis { values.len() } else { 1 }).collect();
    Tensor::from_vec(&shape, values)
}
