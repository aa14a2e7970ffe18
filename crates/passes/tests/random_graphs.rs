//! All passes keep the results of seeded random graphs.
//!
//! The graphs are rich in what fusions forget: broadcasts, axes of size 1, equal sizes, open sizes and shared values.

mod common;

use std::collections::BTreeSet;

use fastrand::Rng;
use tensmith_ir::{Builder, DType, Dim, Module, OpResult, Position, Shape, Tensor, TensorType, Value, ensure};
use tensmith_ops::*;
use tensmith_passes::ALL;

const GRAPHS: u64 = 1500;
const MAX_ELEMENTS: usize = 400;

struct Graph<'m> {
    b: Builder<'m>,
    rng: Rng,
    values: Vec<Value>,
}

impl Graph<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Few sizes, so that an axis is easily taken for another.
    fn size(&mut self) -> usize {
        self.pick(&[1, 2, 3, 3])
    }

    fn shape(&self, value: Value) -> Shape {
        self.b.facts().shape(value).unwrap()
    }

    /// The sizes, with 1 for an open one.
    fn sizes(&self, value: Value) -> Vec<usize> {
        self.shape(value).iter().map(|size| size.fixed().unwrap_or(1) as usize).collect()
    }

    fn constant(&mut self, shape: &[usize]) -> Value {
        let splat = (self.rng.u8(..5) == 0).then(|| self.pick(&[1.0, 1.0, -1.0, 6.0, 0.0]));
        let mut draw = |_: usize| splat.unwrap_or_else(|| self.pick(&[-1.0, 1.0]) * (0.3 + self.rng.f64()));
        let values: Vec<f64> = (0..shape.iter().product()).map(&mut draw).collect();
        self.b.constant(Tensor::from_reals(DType::F32, shape, values))
    }

    fn bias(&mut self, len: usize) -> Option<Value> {
        self.rng.bool().then(|| self.constant(&[len]))
    }

    fn activation(&mut self) -> Activation {
        if self.rng.u8(..5) == 0 { Activation::Relu6 } else { Activation::None }
    }

    /// A constant that broadcasts against `x`, mostly along one axis. It may widen `x`, or have more axes.
    fn broadcasting(&mut self, x: Value) -> Value {
        let sizes = [vec![1], self.sizes(x)].concat();
        let varying = if self.rng.bool() { sizes.len() - 1 } else { self.rng.usize(..sizes.len()) };
        let axes = self.rng.usize(..=sizes.len())..sizes.len();
        let shape = axes.map(|axis| match axis == varying || self.rng.u8(..8) == 0 {
            true if self.shape(x).padded_to(sizes.len())[axis] == Dim::Fixed(1) => self.size(),
            true => sizes[axis],
            false => 1,
        });
        let shape: Vec<usize> = shape.collect();
        self.constant(&shape)
    }

    /// An earlier value of the same shape, which may be `x` itself.
    fn sibling(&mut self, x: Value) -> Value {
        let alike = self.values.iter().copied().filter(|&other| self.shape(other).same(&self.shape(x)));
        let alike: Vec<Value> = alike.chain([x]).collect();
        self.pick(&alike)
    }

    fn arithmetic(&mut self, x: Value) -> OpResult<Value> {
        use BinaryKind::*;
        let kind = self.pick(&[Add, Add, Sub, Mul, Mul, Div, Maximum, Minimum]);
        let other = if kind != Div && self.rng.u8(..4) == 0 { self.sibling(x) } else { self.broadcasting(x) };
        ensure!(kind != Div || !self.b.facts().module().constant(other).unwrap().to_reals().contains(&0.0), "by zero");
        let (lhs, rhs) = if kind != Div && self.rng.u8(..3) == 0 { (other, x) } else { (x, other) };
        let activation = if kind.takes_activation() { self.activation() } else { Activation::None };
        self.b.emit(Binary { kind, lhs, rhs, activation })
    }

    fn matrix_product(&mut self, x: Value) -> OpResult<Value> {
        let (shape, units, [transpose_lhs, transpose_rhs]) =
            (self.shape(x), self.size(), [self.rng.bool(), self.rng.bool()]);
        ensure!(shape.rank() >= 2 && shape[shape.rank() - 2..].iter().any(|size| size.fixed().is_some()), "no matrix");
        let depth = |back: usize| shape[shape.rank() - back].fixed().map(|size| size as usize);
        if let Some(depth) = depth(1).filter(|_| self.rng.bool()) {
            let (weights, bias, activation) = (self.constant(&[units, depth]), self.bias(units), self.activation());
            return self.b.emit(FullyConnected { input: x, weights, bias, keep_dims: self.rng.bool(), activation });
        }
        let Some(depth) = depth(1 + usize::from(transpose_lhs)) else { return Ok(x) };
        let (batch, matrix) =
            (vec![1; self.rng.usize(..3)], if transpose_rhs { [units, depth] } else { [depth, units] });
        let rhs = if self.rng.u8(..4) == 0 { self.sibling(x) } else { self.constant(&[&batch[..], &matrix].concat()) };
        ensure!(self.shape(rhs).is_fixed(), "the depths may differ");
        self.b.emit(BatchMatMul { lhs: x, rhs, transpose_lhs, transpose_rhs })
    }

    fn convolution(&mut self, x: Value) -> OpResult<Value> {
        let shape = self.shape(x).padded_to(4);
        ensure!(shape.rank() == 4 && shape[3].fixed().is_some(), "it is not an image");
        let mut input = if self.shape(x).rank() == 4 { x } else { self.b.expand_dims(x, 0)? };
        if self.rng.bool() {
            input = self.pad(input, 1..3)?;
        }
        let ([rows, columns, outputs], depth) = ([(); 3].map(|()| self.size()), self.sizes(input).pop().unwrap());
        let [stride, dilation] = [(); 2].map(|()| [(); 2].map(|()| self.pick(&[1, 1, 2])));
        let (padding, activation) = (self.pick(&[Padding::Valid, Padding::Valid, Padding::Same]), self.activation());
        if self.rng.bool() {
            let (filter, bias) = (self.constant(&[1, rows, columns, depth * outputs]), self.bias(depth * outputs));
            let multiplier = outputs as i32;
            return self.b.emit(DepthwiseConv2D {
                input,
                filter,
                bias,
                stride,
                dilation,
                padding,
                multiplier,
                activation,
            });
        }
        let group = if outputs == depth { self.pick(&[1, depth]) } else { depth };
        let (filter, bias) = (self.constant(&[outputs, rows, columns, group]), self.bias(outputs));
        self.b.emit(Conv2D { input, filter, bias, stride, dilation, padding, activation })
    }

    /// Pads mostly the axes `likely`.
    fn pad(&mut self, x: Value, likely: std::ops::Range<usize>) -> OpResult<Value> {
        let amounts = (0..self.shape(x).rank()).map(|axis| match likely.contains(&axis) || self.rng.u8(..6) == 0 {
            true => self.pick(&[[0, 0], [0, 1], [1, 1], [1, 1], [1, 0], [2, 2]]),
            false => [0, 0],
        });
        let amounts: Vec<[i64; 2]> = amounts.collect();
        let value = (self.rng.u8(..5) == 0).then(|| self.constant(&[]));
        self.b.pad(x, &amounts, value)
    }

    fn step(&mut self, x: Value) -> OpResult<Value> {
        let mut shape = self.shape(x).to_vec();
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        self.rng.shuffle(&mut axes);
        match self.rng.u8(..20) {
            0..=5 => self.arithmetic(x),
            6..=7 => self.matrix_product(x),
            8..=9 => self.convolution(x),
            10..=12 => self.b.transpose(x, &axes),
            13 => {
                let kind = self.pick(&[UnaryKind::Relu, UnaryKind::Relu6, UnaryKind::Neg, UnaryKind::Logistic]);
                self.b.unary(kind, x)
            }
            14 => self.pad(x, 0..0),
            15 => {
                ensure!(shape.iter().filter(|size| size.fixed().is_none()).count() < 2, "two sizes are open");
                self.rng.shuffle(&mut shape);
                shape.retain(|&size| size != Dim::Fixed(1) || self.rng.bool());
                self.b.reshape(x, &shape)
            }
            16 => self.b.expand_dims(x, self.rng.i32(0..=shape.len() as i32)),
            17 => {
                let kind = self.pick(&[ReduceKind::Mean, ReduceKind::Max]);
                self.b.reduce(kind, x, &axes[..self.rng.usize(..3).min(axes.len())], self.rng.bool())
            }
            18 => {
                let inputs = vec![x, self.sibling(x)];
                self.b.concat(inputs, self.rng.i32(-2..2))
            }
            _ => Ok(self.pick(&self.values.clone())),
        }
    }

    /// Whether a value is small, and not empty at any open size that it is evaluated with.
    fn is_usable(&self, value: Value) -> bool {
        let sizes = self.sizes(value);
        sizes.len() <= 5 && (1..=MAX_ELEMENTS).contains(&sizes.iter().product())
    }
}

fn random_module(seed: u64) -> Module {
    let (mut module, mut rng) = (Module::default(), Rng::with_seed(seed));
    let size = |axis| if rng.u8(..8) == 0 { Dim::Symbol(axis) } else { Dim::Fixed([1, 2, 3, 3, 4][rng.usize(..5)]) };
    let shape: Shape = (0..[2, 3, 4, 4][seed as usize % 4]).map(size).collect();
    let function = module.add_function("main", [TensorType::new(DType::F32, shape).into()]);
    let mut x = module.arguments(function.body)[0];
    let mut graph = Graph { b: Builder::new(&mut module, Position::End(function.body)), rng, values: vec![x] };
    for _ in 0..10 {
        if let Some(next) = graph.step(x).ok().filter(|&next| graph.is_usable(next)) {
            x = next;
            graph.values.push(x);
        }
    }
    let results = [x, graph.pick(&graph.values.clone())];
    function.finish(&mut module, results);
    // Steps that were given up left ops behind.
    tensmith_passes::DCE.run(&mut module, &mut Vec::new()).unwrap();
    module
}

#[test]
fn passes_keep_results() {
    let (mut applied, mut unrunnable) = (BTreeSet::new(), 0);
    for seed in 0..GRAPHS {
        let before = random_module(seed);
        let mut after = before.clone();
        let remarks = common::run(&mut after, ALL.iter().chain(ALL)).unwrap();
        match common::compare_results(&before, &after, &remarks) {
            Ok(()) => {
                applied.extend(remarks.iter().filter(|remark| remark.declined.is_none()).map(|remark| remark.rule))
            }
            // A window can be larger than an open size turns out to be.
            Err(cause) if cause.starts_with("before") => unrunnable += 1,
            Err(cause) => panic!("seed {seed}: {cause}\n{before}\n{after}"),
        }
    }
    assert!(unrunnable < GRAPHS / 20, "{unrunnable} graphs did not run");
    assert!(applied.len() >= 25, "the graphs exercise only {applied:?}");
}
