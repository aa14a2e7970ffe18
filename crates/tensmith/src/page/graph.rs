//! A module as nodes: one graph for each function, and one for each region of a loop or a branch.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tensmith_ir::{Attribute, DType, Module, OpId, QuantType, Region, Role, Signature, SmolStr, Tensor, Type, Value};
use tensmith_ops::{Dequantize, NO_VALUE, multiply_adds};

use crate::LayerError;
use crate::compare::Histogram;
use crate::summary::{bare, dtype_name, sizes};

#[derive(Serialize)]
pub struct Graph {
    name: String,
    /// Each comes after those that it reads.
    pub nodes: Vec<Node>,
}

impl Graph {
    /// The ops of other layers that feed a node's layer, past any conversions of type.
    pub fn sources<'g>(&'g self, node: &'g Node) -> Vec<&'g Node> {
        let (mut sources, mut pending, mut seen) = (Vec::new(), vec![node], FxHashSet::default());
        while let Some(reader) = pending.pop() {
            let places = reader.inputs.iter().filter_map(|input| input.from).filter(|&place| seen.insert(place));
            for source in places.map(|place| &self.nodes[place]).filter(|source| !source.is_edge) {
                let is_passed = source.layer == node.layer || matches!(source.op.as_str(), "quantize" | "dequantize");
                if is_passed { &mut pending } else { &mut sources }.push(source);
            }
        }
        sources
    }
}

#[derive(Default, Serialize)]
pub struct Node {
    /// Whether it is an input or an output, and no op.
    is_edge: bool,
    pub op: String,
    pub layer: String,
    inputs: Vec<Operand>,
    outputs: Vec<Operand>,
    attributes: Vec<(String, String)>,
    /// The size of the constants that no earlier op reads.
    pub weight_bytes: u64,
    multiply_adds: u64,
    pub ms: Option<f64>,
    pub error: Option<Noise>,
    /// The places of the graphs of its regions.
    subgraphs: Vec<usize>,
}

/// See [`LayerError`].
#[derive(Serialize)]
pub struct Noise {
    pub own: f64,
    accumulated: f64,
    rescaled: bool,
    histogram: Option<Histogram>,
}

#[derive(Serialize)]
struct Operand {
    dtype: String,
    shape: Option<Vec<Option<i64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scales: Option<Scales>,
    /// The place of the node that gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<usize>,
    /// Its size, if it is a constant.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

#[derive(Serialize)]
struct Scales {
    count: usize,
    least: f32,
    greatest: f32,
    /// If all scales have the same.
    zero_point: Option<i64>,
}

pub fn describe(module: &Module, ms: &FxHashMap<OpId, f64>, errors: &[LayerError]) -> Vec<Graph> {
    let errors = errors.iter().map(|error| (error.value, error)).collect();
    let mut walk = Walk { module, ms, errors, counted: FxHashSet::default(), graphs: Vec::new() };
    for function in module.functions() {
        let signatures = function.signatures(module);
        let keys = Vec::from_iter(signatures.iter().map(|signature| signature.key.as_str()));
        let name = if keys.is_empty() { function.name(module).into() } else { keys.join(", ") };
        walk.region(name, function.body, signatures.first());
    }
    walk.graphs
}

struct Walk<'a> {
    module: &'a Module,
    ms: &'a FxHashMap<OpId, f64>,
    errors: FxHashMap<Value, &'a LayerError>,
    /// The file holds equal constants once.
    counted: FxHashSet<Tensor>,
    graphs: Vec<Graph>,
}

/// For each value of a region, the place of the node that gives it.
type Places = FxHashMap<Value, usize>;

impl Walk<'_> {
    /// Adds a region's graph and then those within it, and gives its place.
    fn region(&mut self, name: String, region: Region, signature: Option<&Signature>) -> usize {
        let (module, place) = (self.module, self.graphs.len());
        self.graphs.push(Graph { name, nodes: Vec::new() });
        let edge = |op: &str, names: Option<&Vec<SmolStr>>, at: usize| {
            let layer = names.and_then(|names| names.get(at)).map_or_else(|| format!("{op} {at}"), SmolStr::to_string);
            Node { is_edge: true, op: op.into(), layer, ..Node::default() }
        };
        let (mut nodes, mut places) = (Vec::new(), Places::default());
        for (at, &input) in module.arguments(region).iter().enumerate() {
            let outputs = self.operands(&[input], &places);
            nodes.push(Node { outputs, ..edge("input", signature.map(|it| &it.inputs), at) });
            places.insert(input, at);
        }
        for op in module.ops(region) {
            let def = module[op].def();
            if !matches!(def.role, Role::Constant | Role::Terminator) && def.name != NO_VALUE.name {
                let node = self.node(op, &places);
                places.extend(module[op].results().iter().map(|&result| (result, nodes.len())));
                nodes.push(node);
            }
        }
        for (at, &output) in module.yielded(region).iter().enumerate() {
            let inputs = self.operands(&[output], &places);
            nodes.push(Node { inputs, ..edge("output", signature.map(|it| &it.outputs), at) });
        }
        self.graphs[place].nodes = nodes;
        place
    }

    fn node(&mut self, id: OpId, places: &Places) -> Node {
        let (module, op) = (self.module, &self.module[id]);
        let weight_bytes = if module.is::<Dequantize>(id) { 0 } else { self.count_weights(op.operands()) };
        let subgraph = |(at, &region): (usize, &Region)| {
            let part = match (op.def().role, at) {
                (Role::Loop, 0) => "condition".into(),
                (Role::Loop, _) => "body".into(),
                _ => format!("branch {at}"),
            };
            self.region(format!("{}: {part}", op.location()), region, None)
        };
        let subgraphs = op.regions().iter().enumerate().map(subgraph).collect();
        let error = op.results().iter().find_map(|result| self.errors.get(result)).map(|error| Noise {
            own: error.own_sqnr,
            accumulated: error.accumulated_sqnr,
            rescaled: error.rescaled,
            histogram: error.histogram.clone(),
        });
        Node {
            is_edge: false,
            op: bare(op.name()).into(),
            layer: op.location().to_string(),
            inputs: self.operands(op.operands(), places),
            outputs: self.operands(op.results(), places),
            attributes: op.attributes().iter().filter_map(|(name, it)| Some((name.into(), spelled(it)?))).collect(),
            weight_bytes,
            multiply_adds: multiply_adds(module, id),
            ms: self.ms.get(&id).copied(),
            error,
            subgraphs,
        }
    }

    /// Weights that are widened as the model runs count for the op that uses them.
    fn count_weights(&mut self, operands: &[Value]) -> u64 {
        let module = self.module;
        let narrow = |value| module.producer(value).and_then(|op| module.view::<Dequantize>(op)).map(|op| op.input);
        let stored = operands.iter().map(|&operand| narrow(operand).unwrap_or(operand));
        let new = stored.filter(|&value| module.constant(value).is_some_and(|it| self.counted.insert(it.clone())));
        new.filter_map(|value| stored_bytes(module, value)).sum()
    }

    fn operands(&self, values: &[Value], places: &Places) -> Vec<Operand> {
        let module = self.module;
        let operand = |&value: &Value| Operand {
            dtype: dtype_name(module, value),
            shape: sizes(module, value),
            scales: module.element_type(value).quantized().map(scales),
            from: places.get(&value).copied(),
            bytes: stored_bytes(module, value),
        };
        values.iter().filter(|&&value| *module.ty(value) != Type::None).map(operand).collect()
    }
}

fn stored_bytes(module: &Module, value: Value) -> Option<u64> {
    let constant = module.constant(value)?;
    let is_packed = module.ty(value).element()?.storage() == Some(DType::I4);
    Some(if is_packed { constant.count().div_ceil(2) } else { constant.byte_len() } as u64)
}

fn scales(QuantType { scales, zero_points, .. }: &QuantType) -> Scales {
    Scales {
        count: scales.len(),
        least: scales.iter().copied().fold(f64::MAX, f64::min) as f32,
        greatest: scales.iter().copied().fold(0.0, f64::max) as f32,
        zero_point: zero_points.first().copied().filter(|first| zero_points.iter().all(|own| own == first)),
    }
}

/// An attribute that a line of text can hold.
fn spelled(attribute: &Attribute) -> Option<String> {
    match attribute {
        Attribute::Bool(flag) => Some(flag.to_string()),
        Attribute::Int(number, _) => Some(number.to_string()),
        Attribute::Float(..) => attribute.as_float().map(|number| (number as f32).to_string()),
        Attribute::String(text) | Attribute::Symbol(text) => Some(text.to_string()),
        Attribute::List(items) => Some(items.iter().map(spelled).collect::<Option<Vec<_>>>()?.join(", ")),
        _ => None,
    }
}
