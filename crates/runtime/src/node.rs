//! A node is one call of a tuned kernel, with all its shapes worked out. It gives one dense `f32` value.

use std::borrow::Cow;

use smallvec::smallvec;
use tensmith_ir::{DType, Tensor, Value, Values};
use tensmith_kernels::{
    Binary, Blend, Broadcast, Clamp, Context, Reduction, Resize, Source, StridedCopy, Unary, Window, softmax,
};

use crate::linear::Linear;
use crate::memory::Operands;

pub(crate) struct Node {
    pub kernel: Kernel,
    /// Applied to the kernel's result.
    pub activation: Option<Unary>,
    pub output: Value,
    pub shape: Vec<usize>,
}

pub(crate) enum Kernel {
    /// The same elements in the same order. It does nothing if the output shares the input's memory.
    Identity(Value),
    Unary(Unary, Value),
    Binary {
        function: Binary,
        shapes: Box<Broadcast>,
        operands: [Value; 2],
    },
    Linear(Box<Linear>),
    Depthwise {
        window: Window,
        input: Value,
        filter: Value,
        bias: Option<Value>,
    },
    MaxPool(Window, Value),
    AveragePool(Window, Value),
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
        stages: Vec<[usize; 3]>,
    },
    /// Sets all of the output to `background`, if there is one, and copies the parts in.
    Assemble {
        background: Option<f32>,
        parts: Vec<(Value, StridedCopy)>,
    },
    /// Converts a tensor of one of the [`CONVERTIBLE`] types.
    Convert(Value),
}

pub(crate) const CONVERTIBLE: [DType; 6] = [DType::Bool, DType::U8, DType::I8, DType::I16, DType::I32, DType::I64];

impl Node {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The values that it reads when it runs.
    pub fn inputs(&self) -> Values {
        match &self.kernel {
            Kernel::Identity(input)
            | Kernel::Unary(_, input)
            | Kernel::MaxPool(_, input)
            | Kernel::AveragePool(_, input)
            | Kernel::Softmax { input, .. }
            | Kernel::Resize { input, .. }
            | Kernel::Reduce { input, .. }
            | Kernel::Convert(input) => smallvec![*input],
            Kernel::Binary { operands, .. } => Values::from_slice(operands),
            Kernel::Linear(linear) => linear.inputs(),
            Kernel::Depthwise { input, filter, bias, .. } => [*input, *filter].into_iter().chain(*bias).collect(),
            Kernel::Assemble { parts, .. } => parts.iter().map(|(part, _)| *part).collect(),
        }
    }

    /// Whether its output may overwrite an input of the same length.
    pub fn runs_in_place(&self) -> bool {
        matches!(self.kernel, Kernel::Identity(_) | Kernel::Unary(..) | Kernel::Binary { .. })
    }

    /// How many floats of working memory it needs.
    pub fn workspace_len(&self, cx: Context) -> usize {
        match &self.kernel {
            Kernel::Linear(linear) => linear.workspace_len(cx),
            Kernel::Reduce { stages, .. } => stages.get(1).map_or(0, |dims| dims.iter().product()),
            _ => 0,
        }
    }

    pub fn run(&self, cx: Context, values: &Operands, workspace: &mut [f32], output: &mut [f32]) {
        let mut activation = self.activation;
        let mut take_clamp = || {
            let Some(Unary::Clamp(clamp)) = activation else { return Clamp::NONE };
            activation = None;
            clamp
        };
        match &self.kernel {
            Kernel::Identity(input) => {
                if let Some(input) = values.unless_output(*input) {
                    output.copy_from_slice(&input);
                }
            }
            Kernel::Unary(function, input) => function.run(cx, source(&values.unless_output(*input)), output),
            Kernel::Binary { function, shapes, operands } => {
                let operands = operands.map(|operand| values.unless_output(operand));
                function.run(cx, shapes, operands.each_ref().map(source), take_clamp(), output);
            }
            Kernel::Linear(linear) => linear.run(cx, values, take_clamp(), workspace, output),
            Kernel::Depthwise { window, input, filter, bias } => {
                let bias = bias.map_or_else(|| vec![0.0; self.shape[3]].into(), |bias| values.floats(bias));
                window.depthwise(cx, &values.floats(*input), &values.floats(*filter), &bias, take_clamp(), output);
            }
            Kernel::MaxPool(window, input) => window.max_pool(cx, &values.floats(*input), take_clamp(), output),
            Kernel::AveragePool(window, input) => window.average_pool(cx, &values.floats(*input), take_clamp(), output),
            Kernel::Softmax { input, beta } => {
                softmax(cx, &values.floats(*input), self.shape[self.shape.len() - 1], *beta, output);
            }
            &Kernel::Resize { input, dims, ref sources, is_bilinear } => {
                let resize = Resize { input: dims, rows: &sources[0], columns: &sources[1], is_bilinear };
                resize.run(cx, &values.floats(input), output);
            }
            Kernel::Reduce { reduction, input, stages } => match stages[..] {
                [first, second] => {
                    reduction.run(cx, &values.floats(*input), first, workspace);
                    reduction.run(cx, workspace, second, output);
                }
                _ => reduction.run(cx, &values.floats(*input), stages[0], output),
            },
            Kernel::Assemble { background, parts } => {
                if let Some(background) = background {
                    output.fill(*background);
                }
                for (part, copy) in parts {
                    copy.run(cx, bytemuck::cast_slice(&values.floats(*part)), bytemuck::cast_slice_mut(output));
                }
            }
            Kernel::Convert(input) => convert(values.tensor(*input), output),
        }
        if let Some(activation) = activation {
            activation.run(cx, Source::Output, output);
        }
    }
}

fn source<'a>(values: &'a Option<Cow<[f32]>>) -> Source<'a> {
    values.as_deref().map_or(Source::Output, Source::Slice)
}

fn convert(input: &Tensor, output: &mut [f32]) {
    fn map<const WIDTH: usize>(bytes: &[u8], output: &mut [f32], convert: impl Fn([u8; WIDTH]) -> f32) {
        output.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, &from)| *to = convert(from));
    }
    let bytes = &input.bytes();
    match input.dtype() {
        DType::Bool => map(bytes, output, |[x]| (x != 0).into()),
        DType::U8 => map(bytes, output, |[x]| x.into()),
        DType::I8 => map(bytes, output, |x| i8::from_le_bytes(x).into()),
        DType::I16 => map(bytes, output, |x| i16::from_le_bytes(x).into()),
        DType::I32 => map(bytes, output, |x| i32::from_le_bytes(x) as f32),
        DType::I64 => map(bytes, output, |x| i64::from_le_bytes(x) as f32),
        other => unreachable!("{other} is not convertible"),
    }
}
