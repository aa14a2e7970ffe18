//! Draws inputs that a function can run on. The same function always gets the same ones.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use tensmith_ir::{DType, Dim, Function, Infer, Module, OpId, Shape, Tensor, TensorType, Value, refine_types};
use tensmith_ops::{
    Cast, Concat, ExpandDims, Gather, GatherNd, OneHot, Pack, Reshape, Slice, Split, Squeeze, StridedSlice, Tile,
    Transpose, Unpack,
};

/// The most elements that open sizes may make an input have, unless they merely double it.
const MAX_ELEMENTS: i64 = 1 << 22;
/// The most elements that an input may have, and any other tensor, in a function that inputs are drawn for.
const MAX_DRAWN: i64 = 1 << 26;
const MAX_COMPUTED: i64 = 1 << 28;
/// A tensor of more elements than this is out of proportion if it is also so many times the largest input or constant.
const LARGE: i64 = 1 << 24;
const MAX_GROWTH: i64 = 1 << 10;
/// How many choices of sizes are run, of those that inference accepts.
const MAX_SIZINGS: usize = 3;

/// What elements are drawn from, in the order in which they are tried.
#[derive(Clone, Copy)]
enum Values {
    /// Floats of both signs; integers as varied as their uses allow.
    Varied,
    /// For logarithms, roots and divisors.
    Positive,
    /// Positive floats, and integers that are an index into anything.
    Zeros,
}

/// A tensor that makes a function too large to run without being asked to.
pub fn oversized(module: &Module, function: Function) -> Option<&TensorType> {
    let least_count = |ty: &TensorType| ty.shape.iter().filter_map(|size| size.fixed()).fold(1, i64::saturating_mul);
    let (inputs, ops) = (module.arguments(function.body), module.walk(function.body));
    let results = ops.into_iter().flat_map(|op| module[op].results().iter().copied());
    let (constants, computed): (Vec<Value>, Vec<Value>) = results.partition(|&value| module.constant(value).is_some());
    let largest = inputs.iter().chain(&constants).filter_map(|&value| module.tensor_type(value)).map(least_count).max();
    let limit = largest.unwrap_or(0).saturating_mul(MAX_GROWTH).clamp(LARGE, MAX_COMPUTED);
    let computed = computed.iter().chain(module.yielded(function.body)).map(|&value| (value, limit));
    let mut values = inputs.iter().map(|&value| (value, MAX_DRAWN)).chain(computed);
    values.find_map(|(value, limit)| module.tensor_type(value).filter(|ty| least_count(ty) > limit))
}

/// Sets of inputs, from the most telling to the most cautious.
pub fn draws(module: &Module, function: Function) -> impl Iterator<Item = Vec<Tensor>> {
    let arguments = module.arguments(function.body);
    sizings(module, function).take(MAX_SIZINGS).flat_map(move |types| {
        [Values::Varied, Values::Positive, Values::Zeros].into_iter().filter_map(move |values| {
            let mut random = Rng::with_seed(0);
            arguments
                .iter()
                .zip(&types)
                .map(|(&input, ty)| draw(ty, values, index_bound(module, input), &mut random))
                .collect()
        })
    })
}

/// Fixed types for the inputs, with which every op's shapes fit and no output is empty.
///
/// Open axes get sizes above 1 that differ, so that a size which is frozen or swapped shows. Where the model does not
/// allow that, the same axis of each input gets the same size, and at last all do. Images may need a multiple of 32
/// or more, and sound a thousand samples.
fn sizings(module: &Module, function: Function) -> impl Iterator<Item = Vec<TensorType>> {
    let declared: Vec<TensorType> =
        module.arguments(function.body).iter().filter_map(|&input| module.tensor_type(input).cloned()).collect();
    let is_open = declared.iter().any(|ty| !ty.shape.is_fixed());
    let ranks: [fn(usize, usize) -> usize; 3] = [|_, nth| nth, |axis, _| axis, |_, _| 0];
    let schemes = [(2, 1), (2, 4), (1, 32), (3, 32), (7, 32), (1, 128), (1, 256), (2, 1024), (8, 2048), (1, 1)]
        .into_iter()
        .flat_map(move |steps| ranks.map(|rank| (steps, rank)));
    let sized = schemes.map(move |((first, unit), rank)| {
        let mut count = 0;
        let mut size = |(axis, dim): (usize, &Dim)| {
            count += usize::from(dim.fixed().is_none());
            let rank = rank(axis, count.saturating_sub(1));
            let open = if axis == 0 && unit > 1 && rank == 0 { 2 } else { (first + rank) * unit };
            dim.fixed().map_or(open.into(), Dim::Fixed)
        };
        declared
            .iter()
            .map(|ty| ty.with_shape(ty.shape.iter().enumerate().map(&mut size).collect::<Shape>()))
            .collect::<Vec<_>>()
    });
    let mut tried = FxHashSet::default();
    sized.filter(move |types| tried.insert(types.clone()) && (!is_open || fits(module, function, types)))
}

fn fits(module: &Module, function: Function, types: &[TensorType]) -> bool {
    let mut sized = module.clone();
    for (&input, ty) in module.arguments(function.body).iter().zip(types) {
        let declared = module.tensor_type(input).into_iter().flat_map(|declared| declared.shape.iter());
        let least = declared.filter_map(|size| size.fixed()).fold(1, i64::saturating_mul);
        if ty.shape.count().fixed().is_none_or(|count| count > MAX_ELEMENTS.max(least.saturating_mul(2))) {
            return false;
        }
        sized.set_type(input, ty.clone());
    }
    let is_empty =
        |module: &Module, output| module.tensor_type(output).is_some_and(|ty| ty.shape.count() == Dim::Fixed(0));
    let became_empty = |sized: &Module, at: usize| {
        is_empty(sized, sized.yielded(function.body)[at]) && !is_empty(module, module.yielded(function.body)[at])
    };
    refine_types(&mut sized, function.body).is_ok()
        && (oversized(&sized, function).is_none() || oversized(module, function).is_some())
        && !(0..module.yielded(function.body).len()).any(|at| became_empty(&sized, at))
}

fn draw(ty: &TensorType, values: Values, bound: Option<i64>, random: &mut Rng) -> Option<Tensor> {
    let (dtype, shape) = (ty.element.storage()?, ty.shape.fixed()?);
    let elements = 0..ty.shape.count().fixed().filter(|&count| count <= i32::MAX.into())?;
    Some(match (dtype, values) {
        (DType::String, _) => {
            Tensor::from_strings(&shape, elements.map(|_| random.lowercase().to_string().into()).collect())
        }
        (DType::Bool, Values::Varied) => Tensor::from_bools(&shape, elements.map(|_| random.bool())),
        (DType::Bool, _) => Tensor::from_bools(&shape, elements.map(|_| matches!(values, Values::Positive))),
        _ if bound.is_none() && !dtype.is_integer() => {
            let least = if matches!(values, Values::Varied) { -1.0 } else { 0.1 };
            Tensor::from_vec(&shape, elements.map(|_| least + (1.0 - least) * random.f32()).collect()).cast(dtype)
        }
        (_, Values::Varied) => {
            let (least, greatest) = dtype.integer_range().unwrap_or((0, i128::MAX));
            let range = match bound {
                Some(bound) => 0..=greatest.min(i128::from(bound) - 1).max(0),
                None if dtype.width() == 1 || ty.element.quantized().is_some() => least..=greatest,
                // A lone integer is often a count, and many are often a mask.
                None if elements.end == 1 => 2..=2,
                None => 0..=1,
            };
            Tensor::from_ints(dtype, &shape, elements.map(|_| random.i128(range.clone())))
        }
        _ => Tensor::from_ints(dtype, &shape, elements.map(|_| matches!(values, Values::Positive).into())),
    })
}

/// The size of the smallest axis that an input indexes, as it is or after being moved about.
fn index_bound(module: &Module, input: Value) -> Option<i64> {
    let (mut pending, mut seen, mut bounds) = (vec![input], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        for at in module.uses(value) {
            bounds.extend(indexed_size(module, at.op, value));
            if moves(module, at.op) && seen.insert(at.op) {
                pending.extend(module[at.op].results());
            }
        }
    }
    bounds.into_iter().min()
}

fn indexed_size(module: &Module, op: OpId, index: Value) -> Option<i64> {
    let facts = Infer::new(module);
    if let Some(gather) = module.view::<Gather>(op).filter(|gather| gather.indices == index) {
        facts.shape(gather.input).ok()?[gather.axes(&facts).ok()?.0].fixed()
    } else if let Some(gather) = module.view::<GatherNd>(op).filter(|gather| gather.indices == index) {
        let depth = facts.shape(index).ok()?.last()?.fixed()? as usize;
        facts.shape(gather.input).ok()?.iter().take(depth).filter_map(|size| size.fixed()).min()
    } else {
        facts.int(module.view::<OneHot>(op).filter(|one_hot| one_hot.indices == index)?.depth)
    }
}

fn moves(module: &Module, op: OpId) -> bool {
    let tests = [
        Module::is::<Cast>,
        Module::is::<Concat>,
        Module::is::<ExpandDims>,
        Module::is::<Pack>,
        Module::is::<Reshape>,
        Module::is::<Slice>,
        Module::is::<Split>,
        Module::is::<Squeeze>,
        Module::is::<StridedSlice>,
        Module::is::<Tile>,
        Module::is::<Transpose>,
        Module::is::<Unpack>,
    ];
    tests.iter().any(|is| is(module, op))
}
