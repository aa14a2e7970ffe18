//! Draws graphs of floats.

use bytes::Bytes;
use fastrand::Rng;
use tensmith_ir::{Builder, DType, Dim, Function, Module, OpResult, Position, Tensor, Value};
use tensmith_ops::*;

/// Grows a graph whose every value has four axes.
struct Graph<'m> {
    b: Builder<'m>,
    rng: Rng,
    values: Vec<Value>,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Random floats, stored in any order of axes and at any alignment.
pub fn random_tensor(rng: &mut Rng, shape: &[usize], scale: f32) -> Tensor {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.rotate_left(rng.usize(..2).min(shape.len()));
    let stored: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
    let skipped = rng.usize(..2);
    let floats = (0..shape.iter().product()).flat_map(|_: usize| ((rng.f32() * 2.0 - 1.0) * scale).to_le_bytes());
    let bytes = Bytes::from_iter(std::iter::repeat_n(0, skipped).chain(floats)).slice(skipped..);
    let inverse: Vec<usize> = (0..shape.len()).map(|axis| order.iter().position(|&at| at == axis).unwrap()).collect();
    Tensor::from_bytes(DType::F32, &stored, bytes).unwrap().permuted(&inverse)
}

impl Graph<'_> {
    fn dims(&self, value: Value) -> [usize; 4] {
        self.b.facts().shape(value).unwrap().fixed().unwrap().try_into().unwrap()
    }

    /// A constant that keeps a sum of `terms` products near 1. Some are yet to be scaled.
    fn weights(&mut self, shape: &[usize], terms: usize) -> Value {
        let tensor = random_tensor(&mut self.rng, shape, 1.5 / (terms as f32).sqrt());
        self.b.constant(if self.rng.u8(..8) == 0 { tensor.scaled(&Tensor::scalar(0.9_f32)) } else { tensor })
    }

    fn bias(&mut self, len: usize) -> Option<Value> {
        self.rng.bool().then(|| self.weights(&[len], 4))
    }

    fn activation(&mut self) -> Activation {
        pick(
            &mut self.rng,
            &[Activation::None, Activation::None, Activation::None, Activation::Relu6, Activation::Tanh],
        )
    }

    /// An earlier value of the same shape, which may be `x` itself.
    fn sibling(&mut self, x: Value) -> Value {
        let alike: Vec<_> = self.values.iter().copied().filter(|&other| self.dims(other) == self.dims(x)).collect();
        pick(&mut self.rng, &[&alike[..], &[x]].concat())
    }

    /// Some windows have no tuned kernel, or make the image larger, unless they are not `all` wanted.
    fn windowed(&mut self, mut input: Value, all: bool) -> OpResult<Value> {
        if self.rng.u8(..3) == 0 {
            let [top, bottom, left, right] = [(); 4].map(|()| self.rng.i64(0..3));
            let value = (self.rng.u8(..4) == 0).then(|| self.weights(&[], 1));
            input = self.b.pad(input, &[[0, 0], [top, bottom], [left, right], [0, 0]], value)?;
        }
        let [batch, height, width, channels] = self.dims(input);
        let ([rows, columns], stride, dilation) = match self.rng.bool() {
            true => ([3, 3], [1, 1], [1, 1]),
            false => {
                ([(); 2].map(|()| self.rng.usize(1..5)), [(); 2].map(|()| self.rng.i32(1..3)), [self.rng.i32(1..3), 1])
            }
        };
        let padding = if height.min(width) > 7 && self.rng.bool() { Padding::Valid } else { Padding::Same };
        let (outputs, activation) = (pick(&mut self.rng, &[channels, 2, 18, 24]), self.activation());
        match self.rng.u8(..6) {
            0 => {
                let kinds = if all { PoolKind::ALL } else { &[PoolKind::Max, PoolKind::Average] };
                let (kind, size) = (pick(&mut self.rng, kinds), [rows as i32, columns as i32]);
                self.b.emit(Pool2D { kind, input, size, stride, padding, activation })
            }
            choice @ (1 | 2) if choice == 1 || !all => {
                let multiplier = pick(&mut self.rng, &[1, 1, 2]);
                let outputs = channels * multiplier as usize;
                let (filter, bias) = (self.weights(&[1, rows, columns, outputs], rows * columns), self.bias(outputs));
                self.b.emit(DepthwiseConv2D { input, filter, bias, stride, dilation, padding, multiplier, activation })
            }
            2 => {
                let grown = |size: usize, taps: usize, stride: i32| match padding {
                    Padding::Same => size * stride as usize,
                    Padding::Valid => (size - 1) * stride as usize + taps,
                };
                let shape = [batch, grown(height, rows, stride[0]), grown(width, columns, stride[1]), outputs];
                let output_shape = self.b.ints(shape.map(|size| size as i64));
                let (filter, bias) =
                    (self.weights(&[outputs, rows, columns, channels], rows * columns * channels), self.bias(outputs));
                self.b.emit(TransposeConv { output_shape, filter, input, bias, stride, padding, activation })
            }
            3 if all && height % 2 == 0 && self.rng.bool() => {
                let (planes, padding) = (self.rng.usize(1..4), Padding::Same);
                let filter =
                    self.weights(&[planes, rows, columns, channels, outputs], planes * rows * columns * channels);
                let (stride, dilation) = ([stride[0], stride[1], 1], [dilation[0], 1, self.rng.i32(1..3)]);
                let (bias, back_bias, goes_back) = (self.bias(outputs), self.bias(channels), self.rng.bool());
                self.b.compute([input], |[images]| {
                    let graph = images.graph;
                    let volumes = images.regroup(1..2, &[height / 2, 2].map(|size| graph.int(size as i64)));
                    let input = volumes.value;
                    let convolved = graph.emit(Conv3D { input, filter, bias, stride, dilation, padding, activation });
                    if !goes_back {
                        return Ok(convolved.merge(1..3));
                    }
                    let (output_shape, input, bias) = (volumes.shape_vector().value, convolved.value, back_bias);
                    let back =
                        TransposeConv3D { output_shape, filter, input, bias, stride, dilation, padding, activation };
                    Ok(graph.emit(back).merge(1..3))
                })
            }
            _ => {
                let depth = if channels % 2 == 0 && self.rng.u8(..4) == 0 { channels / 2 } else { channels };
                let (filter, bias) =
                    (self.weights(&[outputs, rows, columns, depth], rows * columns * depth), self.bias(outputs));
                self.b.emit(Conv2D { input, filter, bias, stride, dilation, padding, activation })
            }
        }
    }

    fn product(&mut self, input: Value) -> OpResult<Value> {
        let ([batch, heads, rows, depth], columns) = (self.dims(input), self.rng.usize(1..30));
        let [transpose_lhs, transpose_rhs] = [self.rng.bool(), self.rng.bool()];
        match self.rng.u8(..3) {
            0 => {
                let (weights, bias, activation) =
                    (self.weights(&[columns, depth], depth), self.bias(columns), self.activation());
                self.b.emit(FullyConnected { input, weights, bias, keep_dims: true, activation })
            }
            1 => {
                let depth = if transpose_lhs { rows } else { depth };
                let outer = &[batch, pick(&mut self.rng, &[heads, 1])][self.rng.usize(..3)..];
                let rhs = self.weights(
                    &[outer, &if transpose_rhs { [columns, depth] } else { [depth, columns] }].concat(),
                    depth,
                );
                self.b.emit(BatchMatMul { lhs: input, rhs, transpose_lhs, transpose_rhs })
            }
            _ => {
                let rhs = self.sibling(input);
                let scores =
                    self.b.emit(BatchMatMul { lhs: input, rhs, transpose_lhs, transpose_rhs: !transpose_lhs })?;
                self.b.emit(Softmax { input: scores, beta: 0.25 })
            }
        }
    }

    fn elementwise(&mut self, x: Value) -> OpResult<Value> {
        use {BinaryKind as B, UnaryKind as U};
        match self.rng.u8(..12) {
            0..3 => {
                let kinds = [
                    U::Relu,
                    U::Relu6,
                    U::Abs,
                    U::Elu,
                    U::Erf,
                    U::Erfc,
                    U::HardSwish,
                    U::Neg,
                    U::Softplus,
                    U::Tanh,
                    U::Sin,
                ];
                self.b.unary(pick(&mut self.rng, &kinds), x)
            }
            3 => {
                let gate = self.b.unary(U::Logistic, x)?;
                self.values.push(gate);
                self.b.mul(gate, x)
            }
            4 if self.rng.bool() => self.b.emit(Gelu { input: x, approximate: self.rng.bool() }),
            4 => self.b.emit(LeakyRelu { input: x, alpha: 0.1 }),
            5 => {
                let bounded = self.b.unary(U::Tanh, x)?;
                let power = self.b.binary(B::Pow, bounded, pick(&mut self.rng, &[2.0, 3.0, 4.0]))?;
                let positive = self.b.add(power, 1.5)?;
                let scale = self.b.unary(pick(&mut self.rng, &[U::Rsqrt, U::Sqrt, U::Exp, U::Square]), positive)?;
                self.b.div(x, scale)
            }
            _ => {
                let other = match (self.rng.u8(..3), self.dims(x)) {
                    (0, _) => self.sibling(x),
                    (1, [.., channels]) => self.weights(&[channels], 1),
                    (_, dims) => {
                        let shape = dims.map(|size| pick(&mut self.rng, &[size, 1]));
                        self.weights(&shape, 1)
                    }
                };
                let kinds = [
                    B::Add,
                    B::Add,
                    B::Add,
                    B::Add,
                    B::Sub,
                    B::Mul,
                    B::Maximum,
                    B::Minimum,
                    B::Prelu,
                    B::SquaredDifference,
                ];
                let (kind, [lhs, rhs]) = (pick(&mut self.rng, &kinds), pick(&mut self.rng, &[[x, other], [other, x]]));
                let activation = if kind.takes_activation() { self.activation() } else { Activation::None };
                self.b.emit(Binary { kind, lhs, rhs, activation })
            }
        }
    }

    fn rearranged(&mut self, input: Value) -> OpResult<Value> {
        let (dims, axis) = (self.dims(input), self.rng.usize(..4));
        let mut order = [0, 1, 2, 3];
        self.rng.shuffle(&mut order);
        match self.rng.u8(..10) {
            0 => self.b.transpose(input, &order),
            1 => self.b.reshape(input, &order.map(|axis| Dim::from(dims[axis]))),
            2 => {
                let (inputs, activation) = (vec![input, self.sibling(input)], self.activation());
                self.b.emit(Concat { inputs, axis: axis as i32 - 4, activation })
            }
            3 => {
                let bounds = [0; 4].map(|_| self.rng.i64(0..2));
                let (begin, strides) =
                    (self.b.ints(bounds), self.b.ints(bounds.map(|_| pick(&mut self.rng, &[1, 1, 2, -1]))));
                self.b.emit(StridedSlice {
                    begin_mask: self.rng.i32(0..16),
                    end_mask: 15,
                    ..StridedSlice::new(input, begin, begin, strides)
                })
            }
            4 if dims[axis] % 2 == 0 && dims[axis] > 0 => {
                let axis = self.b.int(axis as i32);
                let halves = self.b.emit_all(Split { axis, input, count: 2 })?;
                self.values.push(halves[0]);
                Ok(halves[1])
            }
            5 if dims[axis] > 0 => {
                let parts = self.b.emit_all(Unpack { input, axis: axis as i32, count: dims[axis] as i32 })?;
                self.b.pack(parts.to_vec(), order[0] as i32)
            }
            6 => {
                let multiples = self.b.ints(order.map(|at| if at == 0 { 2 } else { 1 }));
                self.b.emit(Tile { input, multiples })
            }
            7 => {
                let size = self.b.ints([self.rng.i64(1..20), self.rng.i64(1..20)]);
                let (align_corners, half_pixel_centers) =
                    pick(&mut self.rng, &[(false, false), (true, false), (false, true)]);
                self.b.emit(Resize {
                    kind: pick(&mut self.rng, ResizeKind::ALL),
                    input,
                    size,
                    align_corners,
                    half_pixel_centers,
                })
            }
            _ => {
                let kind = pick(&mut self.rng, &[ReduceKind::Mean, ReduceKind::Sum, ReduceKind::Max, ReduceKind::Min]);
                let reduced = self.b.reduce(kind, input, &order[..self.rng.usize(..3)], true)?;
                let shape = self.b.ints(dims.map(|size| size as i64));
                self.b.emit(BroadcastTo { input: reduced, shape })
            }
        }
    }

    /// Adds an op on a recent value. One that is invalid, empty or too large is left unused.
    fn grow(&mut self) {
        let age = pick(&mut self.rng, &[0, 0, 0, 0, 1, 3]).min(self.values.len() - 1);
        let input = self.values[self.values.len() - 1 - age];
        let grown = match self.rng.u8(..10) {
            0..3 => self.windowed(input, true),
            3 => self.product(input),
            4..8 => self.elementwise(input),
            _ => self.rearranged(input),
        };
        let is_usable = |&value: &Value| {
            self.dims(value).iter().all(|size| (1..=48).contains(size))
                && self.dims(value).iter().product::<usize>() < 12_000
        };
        self.values.extend(grown.ok().filter(is_usable));
    }
}

pub fn random_model(seed: u64) -> (Module, Function, Tensor) {
    let (mut module, mut rng) = (Module::default(), Rng::with_seed(seed));
    let shape = [rng.usize(1..3), rng.usize(1..15), rng.usize(1..15), pick(&mut rng, &[3, 8, 20])];
    let input =
        random_tensor(&mut rng, &shape, 2.0).cast(pick(&mut rng, &[DType::F32, DType::F32, DType::I8, DType::I64]));
    let function = module.add_function("main", [input.ty().into()]);
    let argument = module.arguments(function.body)[0];
    let mut b = Builder::new(&mut module, Position::End(function.body));
    let mut graph = Graph { values: vec![b.cast(argument, DType::F32).unwrap()], b, rng };
    (0..12).for_each(|_| graph.grow());
    let results = [graph.values[graph.values.len() - 1], pick(&mut graph.rng, &graph.values)];
    function.finish(&mut module, results);
    (module, function, input)
}

/// Windows and activations one after another, on images that are too large for the cache.
pub fn random_chain(seed: u64) -> (Module, Function, Tensor) {
    let (mut module, mut rng) = (Module::default(), Rng::with_seed(seed));
    let shape = [rng.usize(1..3), rng.usize(150..170), rng.usize(150..170), 18];
    let input = random_tensor(&mut rng, &shape, 2.0);
    let function = module.add_function("main", [input.ty().into()]);
    let mut last = module.arguments(function.body)[0];
    let mut graph = Graph { values: vec![last], b: Builder::new(&mut module, Position::End(function.body)), rng };
    for _ in 0..5 {
        last = match graph.rng.u8(..6) {
            0 => graph.b.unary(UnaryKind::HardSwish, last),
            1 if graph.dims(last) == shape => graph.b.add(last, graph.values[0]),
            _ => graph.windowed(last, false),
        }
        .unwrap();
    }
    function.finish(&mut module, [last]);
    (module, function, input)
}
