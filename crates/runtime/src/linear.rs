//! The node for everything that is a matrix product, and where its weights come from.

use tensmith_ir::{OpResult, Tensor, Value, Values};
use tensmith_kernels::{Clamp, Context, Epilogue, Gemm, Weights, Winograd};

use crate::buffer::Buffer;
use crate::memory::Operands;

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
    /// A strided view, read where it lies: usually in a mapped file.
    View(Tensor),
    Packed(Buffer),
}

impl Linear {
    pub fn inputs(&self) -> Values {
        let weights = if let WeightSource::Operand(weights) = self.weights { Some(weights) } else { None };
        [Some(self.input), weights, self.bias, self.residual].into_iter().flatten().collect()
    }

    /// Packs constant weights now, so that each run need not.
    pub fn pack(&mut self, cx: Context) -> OpResult<()> {
        if let WeightSource::View(view) = &self.weights {
            let mut panels = Buffer::zeroed(self.gemm.packed_len(cx.isa))?;
            self.gemm.pack(cx, stored_bytes(view), panels.floats_mut());
            self.weights = WeightSource::Packed(panels);
        }
        Ok(())
    }

    pub fn workspace_len(&self, cx: Context) -> usize {
        self.winograd().map_or(0, |winograd| winograd.workspace_len(cx))
    }

    pub fn run(&self, cx: Context, values: &Operands, clamp: Clamp, workspace: &mut [f32], output: &mut [f32]) {
        let operand;
        let weights = match &self.weights {
            WeightSource::Operand(weights) => {
                operand = values.floats(*weights);
                Weights::Strided(bytemuck::cast_slice(&operand))
            }
            WeightSource::View(view) => Weights::Strided(stored_bytes(view)),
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

/// The bytes from a view's first element on.
fn stored_bytes(view: &Tensor) -> &[u8] {
    let (storage, layout) = view.strided().expect("only a strided tensor is made a view");
    &storage[layout.offset * size_of::<f32>()..]
}
