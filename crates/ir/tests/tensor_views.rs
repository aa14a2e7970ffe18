//! Chains of lazy tensor views against plain indexing.

use fastrand::Rng;
use tensmith_ir::Tensor;

/// Row-major elements, with no views.
struct Naive {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Naive {
    fn from_fn(shape: Vec<usize>, mut element: impl FnMut(Vec<usize>) -> f32) -> Self {
        let index = |at: usize| {
            Vec::from_iter((0..shape.len()).map(|axis| at / shape[axis + 1..].iter().product::<usize>() % shape[axis]))
        };
        Self { values: (0..shape.iter().product()).map(|at| element(index(at))).collect(), shape }
    }

    /// The element at an index, of which this has the last axes, and repeats along those of size 1.
    fn at(&self, index: &[usize]) -> f32 {
        let own = index[index.len() - self.shape.len()..].iter().zip(&self.shape);
        self.values[own.fold(0, |at, (index, size)| at * size + index % size)]
    }

    fn tensor(&self) -> Tensor {
        Tensor::from_vec(&self.shape, self.values.clone())
    }
}

/// One random view, of both.
fn step(rng: &mut Rng, tensor: &Tensor, naive: &Naive) -> (Tensor, Naive) {
    let (mut shape, axis) = (naive.shape.clone(), rng.usize(..naive.shape.len()));
    match rng.u8(..5) {
        0 => {
            let mut order = Vec::from_iter(0..shape.len());
            rng.shuffle(&mut order);
            let source = |index: Vec<usize>| {
                let mut source = index.clone();
                order.iter().zip(index).for_each(|(&axis, at)| source[axis] = at);
                naive.at(&source)
            };
            (tensor.permuted(&order), Naive::from_fn(order.iter().map(|&axis| shape[axis]).collect(), source))
        }
        1 => {
            let (start, stride) = (rng.usize(..shape[axis]), [1, 1, 2, -1, -2][rng.usize(..5)]);
            let room = if stride > 0 { shape[axis] - 1 - start } else { start };
            shape[axis] = rng.usize(..=room / isize::unsigned_abs(stride)) + 1;
            let source = |mut index: Vec<usize>| {
                index[axis] = (start as isize + index[axis] as isize * stride) as usize;
                naive.at(&index)
            };
            (tensor.sliced(axis, start, shape[axis], stride), Naive::from_fn(shape, source))
        }
        2 => {
            shape.insert(0, 1);
            shape.iter_mut().filter(|size| **size == 1).for_each(|size| *size = rng.usize(1..3));
            (tensor.broadcast(&shape), Naive::from_fn(shape, |index| naive.at(&index)))
        }
        3 => {
            let size = shape.remove(axis);
            match shape.get_mut(axis) {
                Some(next) if rng.bool() => *next *= size,
                _ => {
                    let part = if size.is_multiple_of(2) { 2 } else { 1 };
                    shape.splice(axis..axis, [size / part, part]);
                }
            }
            (tensor.reshaped(&shape), Naive { shape, values: naive.values.clone() })
        }
        _ => {
            let varying = shape[axis..].iter().map(|&size| if rng.bool() { size } else { 1 }).collect();
            // Powers of two, so that the order of the products does not matter.
            let factors = Naive::from_fn(varying, |_| [0.5, -1.0, 2.0][rng.usize(..3)]);
            (tensor.scaled(&factors.tensor()), Naive::from_fn(shape, |index| naive.at(&index) * factors.at(&index)))
        }
    }
}

#[test]
fn views_hold_the_elements_that_indexing_finds() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let shape = (0..rng.usize(1..4)).map(|_| [1, 2, 3, 4, 9][rng.usize(..5)]).collect();
        let mut naive = Naive::from_fn(shape, |_| rng.f32());
        let mut tensor = naive.tensor();
        for _ in 0..5 {
            (tensor, naive) = step(&mut rng, &tensor, &naive);
            assert_eq!(
                (tensor.shape(), &*tensor.values::<f32>()),
                (&naive.shape[..], &naive.values[..]),
                "seed {seed}"
            );

            let (at, limit) = (rng.usize(..naive.values.len()), rng.usize(1..30));
            assert_eq!(tensor.element(at).values::<f32>()[0], naive.values[at], "seed {seed}");
            let pieces = tensor.pieces(limit);
            assert!(pieces.iter().all(|piece| piece.count() <= limit), "seed {seed}");
            let joined: Vec<f32> = pieces.iter().flat_map(|piece| piece.values::<f32>().into_owned()).collect();
            assert_eq!(joined, naive.values, "seed {seed}");
            let is_splat = naive.values.iter().all(|&value| value == naive.values[0]);
            assert_eq!(tensor.splat().is_some(), is_splat, "seed {seed}");
        }
    }
}
