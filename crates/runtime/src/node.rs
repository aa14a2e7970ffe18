//! A node is one call of a tuned kernel, with all its shapes worked out. It gives one dense value.

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};
use tensmith_ir::{DType, Layout, OpId, OpResult, Value, Values};
use tensmith_kernels::{
    Binary, Blend, Broadcast, Clamp, Context, Factors, Format, Formula, Isa, Reduction, Resize, Source, Storage,
    StridedCopy, Unary, Window, look_up, softmax,
};

use crate::bands::Bands;
use crate::in_floats::InFloats;
use crate::linear::Linear;
use crate::memory::{Operands, whole_lines};
use crate::plain::Plain;
use crate::registers::Alignment;
use crate::steered::Steered;

pub(crate) struct Node {
    pub kernel: Kernel,
    /// Applied to the kernel's result. For integers it is a clamp on what is stored, which the kernel takes.
    pub activation: Option<Unary>,
    /// The ops that it stands for, in order. It gives a result of the last.
    pub ops: SmallVec<[OpId; 4]>,
    pub output: Value,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// The bytes of one element.
pub(crate) type Element = SmallVec<[u8; 16]>;

pub(crate) enum Kernel {
    /// The same elements in the same order. It does nothing if the output shares the input's memory.
    Identity(Value),
    Unary(Unary, Value),
    /// A function of each byte.
    Lookup(Box<[u8; 256]>, Value),
    Binary {
        function: Binary,
        shapes: Box<Broadcast>,
        operands: [Value; 2],
        /// Those of the operands and of the result, if they are quantized.
        formats: Option<Box<[Format; 3]>>,
    },
    /// With a value for each of its input terms.
    Formula(Box<Formula>, Vec<Value>),
    Linear(Box<Linear>),
    Depthwise {
        window: Window,
        input: Value,
        filter: Value,
        bias: Option<Value>,
    },
    MaxPool(Window, Storage, Value),
    AveragePool(Window, Storage, Value),
    Softmax {
        input: Value,
        beta: f32,
    },
    /// `sources` are those of the rows and of the columns.
    Resize {
        input: Value,
        dims: [usize; 4],
        sources: Box<[Vec<Blend>; 2]>,
        is_bilinear: bool,
    },
    /// Each stage reduces the middle of three axes. There are one or two.
    Reduce {
        reduction: Reduction,
        input: Value,
        storage: Storage,
        stages: Vec<[usize; 3]>,
        /// For integers, what the floats of the last stage stand for, and the format of the result.
        formats: Option<[Format; 2]>,
    },
    /// Copies out the elements of a view.
    View(Value, Layout, Box<StridedCopy>),
    /// Sets each element of the output to `background`, if there is one, and copies the parts in.
    Assemble {
        background: Option<Element>,
        parts: Vec<(Value, StridedCopy)>,
    },
    Plain(Box<Plain>),
    /// Takes numbers from the first format to the second.
    Convert([Format; 2], Value),
    Bands(Box<Bands>),
    InFloats(Box<InFloats>),
    Steered(Steered),
}

impl Node {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn byte_len(&self) -> usize {
        self.count() * self.dtype.width()
    }

    /// What a profile calls its kernel, and what that multiplies.
    pub fn description(&self, isa: Isa) -> (&'static str, Option<Factors>) {
        let name = match &self.kernel {
            Kernel::Linear(linear) => return (linear.product.name(isa), Some(linear.product.factors())),
            Kernel::Depthwise { .. } => return ("depthwise", Some(Factors::Floats)),
            Kernel::Bands(bands) => return ("bands", bands.nodes().find_map(|node| node.description(isa).1)),
            Kernel::InFloats(wrapped) => return wrapped.node.description(isa),
            Kernel::Unary(..) | Kernel::Binary { .. } | Kernel::Plain(_) => "elementwise",
            Kernel::Formula(..) => "formula",
            Kernel::Lookup(..) => "lookup",
            Kernel::MaxPool(..) | Kernel::AveragePool(..) => "pool",
            Kernel::Softmax { .. } => "softmax",
            Kernel::Resize { .. } => "resize",
            Kernel::Reduce { .. } => "reduce",
            Kernel::Identity(_) | Kernel::View(..) | Kernel::Assemble { .. } => "copy",
            Kernel::Convert(..) => "convert",
            Kernel::Steered(_) => "index",
        };
        (name, None)
    }

    /// The values that it reads when it runs.
    pub fn inputs(&self) -> Values {
        match &self.kernel {
            Kernel::Identity(input)
            | Kernel::Unary(_, input)
            | Kernel::Lookup(_, input)
            | Kernel::MaxPool(_, _, input)
            | Kernel::AveragePool(_, _, input)
            | Kernel::Softmax { input, .. }
            | Kernel::Resize { input, .. }
            | Kernel::Reduce { input, .. }
            | Kernel::View(input, ..)
            | Kernel::Convert(_, input) => smallvec![*input],
            Kernel::Binary { operands, .. } => Values::from_slice(operands),
            Kernel::Formula(_, inputs) => Values::from_slice(inputs),
            Kernel::Linear(linear) => linear.inputs(),
            Kernel::Depthwise { input, filter, bias, .. } => [*input, *filter].into_iter().chain(*bias).collect(),
            Kernel::Assemble { parts, .. } => parts.iter().map(|(part, _)| *part).collect(),
            Kernel::Plain(plain) => plain.inputs(),
            Kernel::Bands(bands) => bands.inputs(),
            Kernel::InFloats(wrapped) => wrapped.node.inputs(),
            Kernel::Steered(steered) => steered.inputs(),
        }
    }

    /// How many of its first inputs the output may overwrite, if they have its length.
    pub fn overwritable(&self) -> usize {
        match &self.kernel {
            Kernel::Binary { .. } => 2,
            Kernel::Identity(_) | Kernel::Unary(..) | Kernel::Lookup(..) => 1,
            Kernel::Steered(Steered::UpdateSlice { .. } | Steered::Splice { .. }) => 1,
            _ => 0,
        }
    }

    pub fn alignment(&self) -> Alignment {
        match self.kernel {
            Kernel::Identity(_) | Kernel::View(..) | Kernel::Assemble { .. } | Kernel::Steered(_) => Alignment::Any,
            _ => Alignment::OfElements,
        }
    }

    /// How many floats of working memory it needs.
    pub fn workspace_len(&self, cx: Context) -> usize {
        self.workspace_len_in(cx, None)
    }

    /// The same, for just a band of its window.
    pub fn workspace_len_in(&self, cx: Context, band: Option<Window>) -> usize {
        match &self.kernel {
            Kernel::Linear(linear) => linear.workspace_len(cx, band),
            Kernel::Bands(bands) => bands.workspace_len(cx),
            Kernel::Reduce { stages, formats, .. } => {
                whole_lines(halfway_len(stages)) + formats.map_or(0, |_| self.count())
            }
            Kernel::Depthwise { bias: None, .. } => self.shape[3],
            Kernel::InFloats(wrapped) => wrapped.workspace_len(cx),
            _ => 0,
        }
    }

    /// Fails only on data that steers it out of range.
    pub fn run(&self, cx: Context, values: &Operands, workspace: &mut [f32], output: &mut [u8]) -> OpResult<()> {
        self.run_in(cx, None, values, workspace, output)
    }

    /// Runs it with the window of a band in place of its own. The input, the residual and the output are the band's.
    pub fn run_in(
        &self,
        cx: Context,
        band: Option<Window>,
        values: &Operands,
        workspace: &mut [f32],
        output: &mut [u8],
    ) -> OpResult<()> {
        let mut activation = self.activation;
        let mut take_clamp = || {
            let Some(Unary::Clamp(clamp)) = activation else { return Clamp::NONE };
            activation = None;
            clamp
        };
        match &self.kernel {
            Kernel::Identity(input) => {
                if let Source::Slice(input) = values.source(*input) {
                    output.copy_from_slice(input);
                }
            }
            Kernel::Unary(function, input) => function.run(cx, values.source(*input), cast_slice_mut(output)),
            Kernel::Lookup(table, input) => look_up(cx, table, values.source(*input), output),
            Kernel::Binary { function, shapes, operands: [a, b], formats: None } => {
                function.run(cx, shapes, [values.source(*a), values.source(*b)], take_clamp(), cast_slice_mut(output));
            }
            Kernel::Binary { function, shapes, operands: [a, b], formats: Some(formats) } => {
                function.run_quantized(cx, shapes, [values.source(*a), values.source(*b)], **formats, output);
            }
            Kernel::Formula(formula, inputs) => {
                let inputs: SmallVec<[_; Formula::MAX_TERMS]> = inputs.iter().map(|&input| values.get(input)).collect();
                formula.run(cx, &inputs, cast_slice_mut(output));
            }
            Kernel::Linear(linear) => linear.run(cx, band, values, take_clamp(), workspace, output),
            Kernel::Depthwise { window, input, filter, bias } => {
                let zeros = &mut workspace[..if bias.is_some() { 0 } else { self.shape[3] }];
                zeros.fill(0.0);
                let (input, bias) = (values.get(*input), bias.map_or(&zeros[..], |bias| values.get(bias)));
                band.unwrap_or(*window).depthwise(
                    cx,
                    input,
                    values.get(*filter),
                    bias,
                    take_clamp(),
                    cast_slice_mut(output),
                );
            }
            &Kernel::MaxPool(window, storage, input) => {
                band.unwrap_or(window).max_pool(cx, storage, values.get(input), take_clamp(), output);
            }
            &Kernel::AveragePool(window, storage, input) => {
                band.unwrap_or(window).average_pool(cx, storage, values.get(input), take_clamp(), output);
            }
            Kernel::Softmax { input, beta } => {
                softmax(cx, values.get(*input), self.shape[self.shape.len() - 1], *beta, cast_slice_mut(output));
            }
            &Kernel::Resize { input, dims, ref sources, is_bilinear } => {
                let resize = Resize { input: dims, rows: &sources[0], columns: &sources[1], is_bilinear };
                resize.run(cx, values.get(input), cast_slice_mut(output));
            }
            &Kernel::Reduce { reduction, input, storage, ref stages, formats } => {
                let (halfway, rest) = workspace.split_at_mut(whole_lines(halfway_len(stages)));
                let reduced = if formats.is_some() { &mut rest[..self.count()] } else { cast_slice_mut(output) };
                if let [first, second] = stages[..] {
                    let halfway = &mut halfway[..halfway_len(stages)];
                    reduction.run(cx, storage, values.get(input), first, halfway);
                    reduction.run(cx, Storage::F32, cast_slice(halfway), second, reduced);
                } else {
                    reduction.run(cx, storage, values.get(input), stages[0], reduced);
                }
                if let Some([from, to]) = formats {
                    from.convert(cx, cast_slice(&rest[..self.count()]), to, output);
                }
            }
            Kernel::View(input, _, copy) => copy.run(cx, values.get(*input), output),
            Kernel::Assemble { background, parts } => {
                if let Some(background) = background {
                    fill(output, background);
                }
                parts.iter().for_each(|(part, copy)| copy.run(cx, values.get(*part), output));
            }
            Kernel::Plain(plain) => plain.run(values, self.dtype.width(), output)?,
            Kernel::Convert([from, to], input) => from.convert(cx, values.get(*input), *to, output),
            Kernel::Bands(bands) => bands.run(cx, values, workspace, output),
            Kernel::InFloats(wrapped) => wrapped.run(cx, values, workspace, output)?,
            Kernel::Steered(steered) => steered.run(cx, values, output)?,
        }
        if let Some(activation) = activation {
            activation.run(cx, Source::Output, cast_slice_mut(output));
        }
        Ok(())
    }
}

impl Kernel {
    /// The window and the input of a convolution or of a pool.
    pub fn window(&self) -> Option<(Window, Value)> {
        match *self {
            Kernel::Depthwise { window, input, .. }
            | Kernel::MaxPool(window, _, input)
            | Kernel::AveragePool(window, _, input) => Some((window, input)),
            Kernel::Linear(ref linear) => Some((linear.product.form().window()?, linear.input)),
            _ => None,
        }
    }
}

/// The floats between the two stages of a reduction.
fn halfway_len(stages: &[[usize; 3]]) -> usize {
    stages.get(1).map_or(0, |dims| dims.iter().product())
}

pub(crate) fn fill(output: &mut [u8], element: &[u8]) {
    match *element {
        [byte, ref rest @ ..] if rest.iter().all(|&other| other == byte) => output.fill(byte),
        [a, b, c, d] => output.as_chunks_mut().0.fill([a, b, c, d]),
        _ => output.chunks_exact_mut(element.len()).for_each(|to| to.copy_from_slice(element)),
    }
}
