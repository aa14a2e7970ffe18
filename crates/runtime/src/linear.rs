//! The node for everything that is a sum of products with weights, and where those come from.

use std::borrow::Cow;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use tensmith_ir::{Layout, OpResult, QuantType, Tensor, Value, Values};
use tensmith_kernels::{
    Bias, Clamp, Context, Conv, Epilogue, Factors, Finish, Form, Format, Gemm, IntegerProduct, Isa, NibbleProduct,
    Output, Weights, Window, Winograd,
};

use crate::lower::dense_product;
use crate::memory::{Operands, whole_lines};
use crate::weights::{Packed, PackedWeights, Packing};

pub(crate) struct Linear {
    pub product: Product,
    pub input: Value,
    pub weights: WeightSource,
    /// Floats, which only a result of floats has.
    pub bias: Option<Value>,
    pub residual: Option<Value>,
}

pub(crate) enum Product {
    Floats(Gemm),
    Integers(Box<IntegerProduct>, Rescaling),
    /// With the scale of each run of weights.
    Nibbles(NibbleProduct, Arc<QuantType>),
}

/// What becomes of integer sums.
pub(crate) struct Rescaling {
    pub bias: IntegerBias,
    pub scales: Vec<f32>,
    /// That of the result, unless it is floats.
    pub format: Option<Format>,
}

pub(crate) enum IntegerBias {
    Narrow(Vec<i32>),
    Wide(Vec<f64>),
}

pub(crate) enum WeightSource {
    /// A dense value, such as another node's result.
    Operand(Value),
    /// A constant, read where it lies if it can be: usually in a mapped file.
    Constant(Value, Tensor),
    Packed(Packed),
}

impl Linear {
    pub fn inputs(&self) -> Values {
        let weights = if let WeightSource::Operand(weights) = self.weights { Some(weights) } else { None };
        [Some(self.input), weights, self.bias, self.residual].into_iter().flatten().collect()
    }

    /// Packs the constant weights of some nodes now, so that each run need not.
    pub fn pack_all<'a>(cx: Context, all: impl Iterator<Item = &'a mut Linear>, into: &PackedWeights) -> OpResult<()> {
        let request = |linear: &'a mut Linear| {
            let WeightSource::Constant(value, _) = linear.weights else { return None };
            let wanted = ((value, linear.product.packing(cx.isa)), linear.product.packed_len(cx.isa));
            Some((linear, wanted))
        };
        let (linears, wanted): (Vec<_>, Vec<_>) = all.filter_map(request).unzip();
        let shares = into.get(&wanted, |number, panels| {
            let Linear { product, weights: WeightSource::Constant(_, tensor), .. } = &*linears[number] else {
                unreachable!("only constants were asked for");
            };
            product.pack(cx, &stored_bytes(tensor), panels);
        })?;
        linears.into_iter().zip(shares).for_each(|(linear, share)| linear.weights = WeightSource::Packed(share));
        Ok(())
    }

    fn with_weights(&self, cx: Context, values: &Operands, read: impl FnOnce(Weights)) {
        match &self.weights {
            WeightSource::Operand(weights) => read(Weights::Strided(values.get(*weights))),
            WeightSource::Constant(_, tensor) => read(Weights::Strided(&stored_bytes(tensor))),
            WeightSource::Packed(panels) => read(Weights::Packed(cx.isa, panels.words())),
        }
    }

    /// For its own window, or else for that of a band.
    pub fn workspace_len(&self, cx: Context, band: Option<Window>) -> usize {
        let is_packed = matches!(self.weights, WeightSource::Packed(_));
        let packed_len = || if is_packed { 0 } else { whole_lines(self.product.packed_len(cx.isa)) };
        match &self.product {
            Product::Floats(gemm) => winograd(cx.isa, gemm).map_or(0, |winograd| winograd.workspace_len(cx)),
            Product::Integers(product, _) => packed_len() + in_band(product, band).workspace_len(cx),
            Product::Nibbles(product, _) => packed_len() + product.workspace_len(),
        }
    }

    pub fn run(
        &self,
        cx: Context,
        band: Option<Window>,
        values: &Operands,
        clamp: Clamp,
        workspace: &mut [f32],
        output: &mut [u8],
    ) {
        let [bias, residual] = [self.bias, self.residual].map(|value| value.map(|value| values.get(value)));
        let epilogue = Epilogue { bias, residual, clamp };
        self.with_weights(cx, values, |weights| match &self.product {
            Product::Floats(gemm) => {
                let (input, output) = (values.get(self.input), cast_slice_mut(output));
                match (winograd(cx.isa, gemm), gemm, band) {
                    (_, &Gemm::Conv(conv), Some(window)) => {
                        Gemm::Conv(Conv { window, ..conv }).run(cx, input, weights, epilogue, output);
                    }
                    (Some(winograd), ..) => winograd.run(cx, input, weights, epilogue, workspace, output),
                    (None, ..) => gemm.run(cx, input, weights, epilogue, output),
                }
            }
            Product::Nibbles(product, _) => {
                let (packed, workspace) = self.product.packed(cx, weights, workspace);
                product.run(cx, values.get(self.input), packed, epilogue, workspace, cast_slice_mut(output));
            }
            Product::Integers(product, rescaling) => {
                let (packed, workspace) = self.product.packed(cx, weights, workspace);
                let (input, finish) = (values.get(self.input), rescaling.finish(epilogue));
                in_band(product, band).run(cx, input, packed, finish, workspace, output);
            }
        });
    }
}

/// A convolution, over its own window or else over that of a band.
fn in_band(product: &IntegerProduct, band: Option<Window>) -> Cow<'_, IntegerProduct> {
    let Some(window) = band else { return Cow::Borrowed(product) };
    let part = product.form().with_window(window).and_then(|form| product.with_form(form));
    Cow::Owned(part.expect("a band is a part of the whole, and not empty"))
}

impl Product {
    pub fn name(&self, isa: Isa) -> &'static str {
        match self {
            Product::Floats(gemm) if winograd(isa, gemm).is_some() => "winograd",
            _ if matches!(self.form(), Form::Depthwise { .. }) => "depthwise",
            _ => "product",
        }
    }

    pub fn factors(&self) -> Factors {
        match self {
            Product::Floats(_) => Factors::Floats,
            Product::Integers(product, _) => product.factors(),
            Product::Nibbles(..) => Factors::Halves,
        }
    }

    pub fn form(&self) -> Form {
        match self {
            Product::Floats(gemm) => Form::Gemm(*gemm),
            Product::Integers(product, _) => product.form(),
            Product::Nibbles(product, _) => {
                let [rows, depth, columns] = product.dims();
                Form::Gemm(dense_product(rows, depth, columns))
            }
        }
    }

    fn packing(&self, isa: Isa) -> Packing {
        match self {
            Product::Floats(gemm) => Packing::Floats(gemm.packing()),
            Product::Integers(product, _) => Packing::Integers(product.packing(isa)),
            Product::Nibbles(product, _) => Packing::Nibbles(product.packing()),
        }
    }

    fn packed_len(&self, isa: Isa) -> usize {
        match self {
            Product::Floats(gemm) => gemm.packed_len(isa),
            Product::Integers(product, _) => product.packed_len(isa),
            Product::Nibbles(product, _) => product.packed_len(isa),
        }
    }

    fn pack(&self, cx: Context, weights: &[u8], packed: &mut [f32]) {
        match self {
            Product::Floats(gemm) => gemm.pack(cx, weights, packed),
            Product::Integers(product, _) => product.pack(cx, weights, packed),
            Product::Nibbles(product, quant) => product.pack(cx, weights, &quant.scales, packed),
        }
    }

    /// The packed weights, and the rest of the workspace. Those that are not packed yet take the start of that.
    fn packed<'a>(&self, cx: Context, weights: Weights<'a>, workspace: &'a mut [f32]) -> (&'a [f32], &'a mut [f32]) {
        match weights {
            Weights::Packed(_, packed) => (packed, workspace),
            Weights::Strided(bytes) => {
                let len = self.packed_len(cx.isa);
                let (packed, workspace) = workspace.split_at_mut(whole_lines(len));
                self.pack(cx, bytes, &mut packed[..len]);
                (&packed[..len], workspace)
            }
        }
    }
}

impl Rescaling {
    /// Has the narrowest bias that `product` allows.
    pub fn new(product: &IntegerProduct, bias: Vec<i64>, scales: Vec<f32>, format: Option<Format>) -> Rescaling {
        let limit = product.max_narrow_bias();
        let bias = match bias.iter().all(|bias| (-limit..=limit).contains(bias)) {
            true => IntegerBias::Narrow(bias.into_iter().map(|bias| bias as i32).collect()),
            false => IntegerBias::Wide(bias.into_iter().map(|bias| bias as f64).collect()),
        };
        Rescaling { bias, scales, format }
    }

    pub fn finish<'a>(&'a self, epilogue: Epilogue<'a>) -> Finish<'a> {
        let bias = match &self.bias {
            IntegerBias::Narrow(bias) => Bias::Narrow(bias),
            IntegerBias::Wide(bias) => Bias::Wide(bias),
        };
        Finish { bias, scales: &self.scales, output: self.format.map_or(Output::Floats(epilogue), Output::Steps) }
    }
}

fn winograd(isa: Isa, gemm: &Gemm) -> Option<Winograd> {
    let Gemm::Conv(conv) = *gemm else { return None };
    Winograd::new(conv).filter(|winograd| winograd.is_faster(isa))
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
