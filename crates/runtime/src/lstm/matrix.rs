//! Constant matrices that multiply any number of rows of floats.

use bytemuck::{cast_slice, cast_slice_mut};
use tensmith_ir::{DType, Module, Tensor, Value};
use tensmith_kernels::{Context, Epilogue, Form, Input, IntegerProduct, Integers, Levels, Storage, Weights};

use crate::buffer::Buffer;
use crate::linear::Rescaling;
use crate::lower::dense_product;

/// Packed weights of `[columns, depth]`.
pub(super) struct Matrix {
    pub columns: usize,
    pub depth: usize,
    packed: Buffer,
    /// For quantized weights, their product with one row.
    hybrid: Option<(IntegerProduct, Rescaling)>,
}

impl Matrix {
    /// Stacks constants of one depth. They must be floats, or with `levels` for the input, symmetric bytes.
    pub fn new(cx: Context, module: &Module, parts: &[Value], levels: Option<Levels>) -> Option<Matrix> {
        let tensors: Vec<Tensor> = parts.iter().map(|&part| module.constant(part).cloned()).collect::<Option<_>>()?;
        let &[rows, depth] = tensors.first()?.shape() else { return None };
        let dtype = tensors[0].dtype();
        let is_alike =
            |tensor: &Tensor| (tensor.shape(), tensor.dtype()) == (&[rows, depth], dtype) && tensor.count() > 0;
        let weights = tensors.iter().all(is_alike).then(|| Tensor::concat(&tensors, 0))?;
        let (columns, bytes) = (weights.shape()[0], weights.bytes());
        let gemm = dense_product(1, depth, columns);
        let Some(levels) = levels else {
            let mut packed = Buffer::zeroed(gemm.packed_len(cx.isa)).ok().filter(|_| dtype == DType::F32)?;
            gemm.pack(cx, &bytes, packed.floats_mut());
            return Some(Matrix { columns, depth, packed, hybrid: None });
        };
        let mut scales = Vec::with_capacity(columns);
        for &part in parts {
            let quant = module.ty(part).element()?.quantized().filter(|_| matches!(dtype, DType::I8 | DType::I4))?;
            let is_symmetric = quant.zero_points.iter().all(|&zero_point| zero_point == 0);
            quant.run_length(&[rows, depth]).filter(|&run| run >= depth && is_symmetric && quant.axis != Some(1))?;
            scales.extend(quant.scales.iter().cycle().take(rows).map(|&scale| scale as f32));
        }
        let integers = Integers { storage: Storage::I8, zero_point: 0 };
        let product = IntegerProduct::new(Form::Gemm(gemm), Input::Rounded(levels), integers)?;
        let mut packed = Buffer::zeroed(product.packed_len(cx.isa)).ok()?;
        product.pack(cx, &bytes, packed.floats_mut());
        let hybrid = Some((product, Rescaling::new(&product, vec![0; columns], scales, None)));
        Some(Matrix { columns, depth, packed, hybrid })
    }

    /// Multiplies each row of `input`, of which there must be some. `workspace` grows as needed.
    pub fn multiply(
        &self,
        cx: Context,
        input: &[f32],
        epilogue: Epilogue,
        workspace: &mut Vec<f32>,
        output: &mut [f32],
    ) {
        let (gemm, packed) = (dense_product(input.len() / self.depth, self.depth, self.columns), self.packed.floats());
        let Some((product, rescaling)) = &self.hybrid else {
            return gemm.run(cx, input, Weights::Packed(cx.isa, packed), epilogue, output);
        };
        let product = product.with_form(Form::Gemm(gemm)).expect("no tensor is too large to stage as it is");
        workspace.resize(product.workspace_len(cx).max(workspace.len()), 0.0);
        product.run(cx, cast_slice(input), packed, rescaling.finish(epilogue), workspace, cast_slice_mut(output));
    }
}
