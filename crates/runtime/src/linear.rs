//! The node for everything that is a matrix product, and where its weights come from.

use std::borrow::Cow;
use std::sync::Arc;

use tensmith_ir::{Layout, OpResult, Tensor, Value, Values};
use tensmith_kernels::{Clamp, Context, Epilogue, Gemm, Weights, Winograd};

use crate::buffer::Buffer;
use crate::memory::Operands;
use crate::weights::PackedWeights;

pub(crate) struct Linear {
    pub gemm: Gemm,
    pub input: Value,
    pub weights: WeightSource,
    pub bias: Option<Value>,
    pub residual: Option<Value>,
}

pub(crate) enum WeightSource {
    /// A dense value, such as another node's result.
    Operand(Value),
    /// A constant, read where it lies if it can be: usually in a mapped file.
    Constant(Value, Tensor),
    Packed(Arc<Buffer>),
}

impl Linear {
    pub fn inputs(&self) -> Values {
        let weights = if let WeightSource::Operand(weights) = self.weights { Some(weights) } else { None };
        [Some(self.input), weights, self.bias, self.residual].into_iter().flatten().collect()
    }

    /// Packs constant weights now, so that each run need not.
    pub fn pack(&mut self, cx: Context, packed: &PackedWeights) -> OpResult<()> {
        if let WeightSource::Constant(value, tensor) = &self.weights {
            self.weights = WeightSource::Packed(packed.get(*value, self.gemm, || {
                let mut panels = Buffer::zeroed(self.gemm.packed_len(cx.isa))?;
                self.gemm.pack(cx, &stored_bytes(tensor), panels.floats_mut());
                Ok(panels)
            })?);
        }
        Ok(())
    }

    pub fn workspace_len(&self, cx: Context) -> usize {
        self.winograd().map_or(0, |winograd| winograd.workspace_len(cx))
    }

    pub fn run(&self, cx: Context, values: &Operands, clamp: Clamp, workspace: &mut [f32], output: &mut [f32]) {
        let (operand, stored);
        let weights = match &self.weights {
            WeightSource::Operand(weights) => {
                operand = values.floats(*weights);
                Weights::Strided(bytemuck::cast_slice(&operand))
            }
            WeightSource::Constant(_, tensor) => {
                stored = stored_bytes(tensor);
                Weights::Strided(&stored)
            }
            WeightSource::Packed(panels) => Weights::Packed(cx.isa, panels.floats()),
        };
        let [bias, residual] = [self.bias, self.residual].map(|value| value.map(|value| values.floats(value)));
        let epilogue = Epilogue { bias: bias.as_deref(), residual: residual.as_deref(), clamp };
        let input = &values.floats(self.input);
        match self.winograd() {
            Some(winograd) => winograd.run(cx, input, weights, epilogue, workspace, output),
            None => self.gemm.run(cx, input, weights, epilogue, output),
        }
    }

    fn winograd(&self) -> Option<Winograd> {
        let Gemm::Conv(conv) = self.gemm else { return None };
        Winograd::new(conv).filter(Winograd::is_faster)
    }
}

/// The storage and the layout of a constant that the kernels can read where it lies.
pub(crate) fn in_place(tensor: &Tensor) -> Option<(&[u8], &Layout)> {
    tensor.strided().filter(|(_, layout)| layout.strides.iter().all(|&stride| stride >= 0))
}

/// The bytes from a constant's first element on: [`in_place`], or else dense.
fn stored_bytes(tensor: &Tensor) -> Cow<'_, [u8]> {
    match in_place(tensor) {
        Some((storage, layout)) => Cow::Borrowed(&storage[layout.offset * tensor.dtype().width()..]),
        None => tensor.bytes(),
    }
}
