//! Dense layers, embeddings, and the layers that make masks.

use smol_str::SmolStr;
use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{Activation, FullyConnected, ReduceKind, Term};

use super::activation::activate;
use crate::lower::call::Call;
use crate::lower::operands::masked;
use crate::lower::table::{Row, rows};
use crate::model::Flow;

/// A `.keras` file holds kernels with the adaptation merged in. An `.h5` file has more weights, and is refused for it.
pub const LOW_RANK_ADAPTATION: &[&str] = &["lora_rank", "lora_alpha"];

pub const ROWS: &[Row] = rows! {
    "Dense" => dense,
    "EinsumDense" => einsum_dense,
    "Embedding" => embedding,
    "Masking" => masking,
};

/// `x` times a kernel of `[depth, units]`, plus a bias.
pub fn project<'f>(x: Term<'f>, kernel: Term<'f>, bias: Option<Term<'f>>) -> OpResult<Term<'f>> {
    let depth = x.shape()?[x.axis(-1)?];
    ensure!(depth.unify(kernel.shape()?[kernel.axis(0)?]).is_some(), "its kernel does not fit {depth} features");
    Ok(x.graph.emit(FullyConnected {
        input: x.value,
        weights: kernel.transposed().value,
        bias: bias.map(|bias| bias.value),
        keep_dims: x.rank()? != 2,
        activation: Activation::None,
    }))
}

fn dense(c: &Call) -> OpResult<Flow> {
    c.ignore(LOW_RANK_ADAPTATION);
    let kernel = c.weight("kernel")?;
    c.confirm("units", kernel, -1)?;
    let product = project(c.real_input()?, kernel, c.weight_if("use_bias", "bias")?)?;
    c.keeping_mask(activate(c, "activation", product)?)
}

fn einsum_dense<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.ignore(LOW_RANK_ADAPTATION);
    c.ignore(&["output_shape"]);
    let equation: SmolStr = c.get("equation")?;
    let product = c.graph.einsum(&equation, &[c.real_input()?, c.weight("kernel")?]);
    // The bias is stored in a shape that broadcasts.
    activate(c, "activation", if c.has("bias_axes") { product + c.weight("bias")? } else { product })
}

fn embedding(c: &Call) -> OpResult<Flow> {
    c.ignore(LOW_RANK_ADAPTATION);
    c.ignore(&["input_length"]);
    c.require("sparse", false)?;
    let (ids, table) = (c.input()?, c.weight("embeddings")?);
    c.confirm("input_dim", table, 0)?;
    c.confirm("output_dim", table, 1)?;
    let indices = match ids.dtype()? {
        DType::String => return Err(op_error!("it is given strings")),
        DType::I64 => ids,
        _ => ids.to_index(),
    };
    Ok(masked(table.take(0, indices), c.flag("mask_zero")?.then(|| ids.ne(0.0))))
}

fn masking(c: &Call) -> OpResult<Flow> {
    let x = c.input()?;
    let is_kept = x.ne(c.get_or("mask_value", 0.0)?).reduce(ReduceKind::Any, [-1], false);
    Ok(masked(is_kept.expand(-1).select(x, 0.0), Some(is_kept)))
}
