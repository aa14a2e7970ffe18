//! Moves the marked ops of each cluster to a launch on its host, which runs beside it.

use tensmith_ir::{
    Attribute, Builder, DType, Diagnostic, Dim, ElementType, Module, NewOp, OpId, Position, Role, TensorType, Type,
    Value, ValueMap, Values, op_error,
};
use tensmith_passes::host::{self, Exchange, Purpose, Wiring};

use super::mark::marked_ops;
use super::{CLUSTER, DEVICE_TYPE, LAUNCH, OUTSIDE, PARALLEL, REPLICATE, RETURN, all_named};
use crate::dialect::{named, text};

pub const HOST_COMPUTE: &str = "tf._XlaHostComputeMlir";
pub const SEND_TO_HOST: &str = "tf.XlaSendToHost";
/// Where there are replicas, these two end in `V2`, and take the device's ordinal as an operand.
pub const RECEIVE_AT_HOST: &str = "tf._XlaRecvAtHost";
pub const SEND_FROM_HOST: &str = "tf._XlaSendFromHost";
pub const PROGRAM_KEY: &str = "tf._XlaCompileMlirPlaceholderProgramKey";
pub const ORDINAL: &str = "tf._TPUDeviceOrdinalPlaceholder";

pub fn extract_for_host(module: &mut Module) -> Result<(), Diagnostic> {
    for cluster in all_named(module, CLUSTER) {
        let marked = marked_ops(module, module[cluster].regions()[0]);
        if let Some(&op) =
            marked.iter().find(|&&op| module[op].attributes().get("_xla_map_outside_compilation").is_some())
        {
            return Err(module.diagnose(op, op_error!("a host for each core of a replica is not supported")));
        } else if !marked.is_empty() {
            extract(module, cluster, &marked)?;
        }
    }
    module.walk(module.body()).into_iter().for_each(|op| _ = module.attributes_mut(op).remove(OUTSIDE));
    Ok(())
}

fn extract(module: &mut Module, cluster: OpId, marked: &[OpId]) -> Result<(), Diagnostic> {
    let (body, results) = (module[cluster].regions()[0], module[cluster].results().to_vec());
    let end = module
        .last_op(body)
        .filter(|&end| module[end].name() == RETURN && module[end].operands().len() == results.len());
    let end = end.ok_or_else(|| module.diagnose(cluster, op_error!("it does not end by returning its results")))?;
    // The host gives its own results, in the order in which it computes them.
    let yielded = module[end].operands().to_vec();
    let maker = |at: usize| module.producer(yielded[at]).and_then(|op| marked.iter().position(|&own| own == op));
    let (mut hosts, own): (Vec<usize>, Vec<usize>) = (0..yielded.len()).partition(|&at| maker(at).is_some());
    hosts.sort_by_key(|&at| (maker(at), yielded[at].index()));
    let values = |places: &[usize]| Values::from_iter(places.iter().map(|&at| yielded[at]));
    if let Some(ty) = module.types(&values(&own)).iter().find(|ty| !is_xla_type(ty)) {
        return Err(
            module.diagnose(cluster, op_error!("XLA has no result such as {ty}; mark what makes it for the host"))
        );
    }
    module.set_operands(end, values(&own));

    let host = module.new_region([]);
    let is_replicated =
        std::iter::successors(Some(cluster), |&op| module.parent_op(op)).any(|op| module[op].name() == REPLICATE);
    let mut placeholders = vec![named(PROGRAM_KEY).results([TensorType::new(DType::String, [Dim::Fixed(3)]).into()])];
    let ordinal = named(ORDINAL).attribute("logical_core", Attribute::Int(0, DType::I64));
    placeholders
        .extend(is_replicated.then(|| ordinal.results([TensorType::new(DType::I64, [Dim::Unknown; 0]).into()])));
    let placeholders = Vec::from_iter(placeholders.into_iter().map(|op| module.insert(Position::End(host), op)));
    let device_type = Attribute::String(text(&module[cluster], DEVICE_TYPE).unwrap_or("TPU").into());
    let address = placeholders.iter().map(|&op| module[op].results()[0]).collect();
    host::split(module, [body, host], marked, &mut Keys { address, device_type })?;
    for op in placeholders {
        if module.is_unused(op) {
            module.erase(op);
        }
    }
    module.insert(Position::End(host), named(RETURN).operands(values(&hosts)));

    let launch = named(LAUNCH).attribute("device", Attribute::String(host_device(module, is_replicated).into()));
    let narrowed = NewOp { attributes: module[cluster].attributes().clone(), ..named(CLUSTER) };
    let device = module.new_region([]);
    Vec::from_iter(module.ops(body)).into_iter().for_each(|op| module.move_op(op, Position::End(device)));
    let location = module[cluster].location().clone();
    let sides = [(launch, host, &hosts), (narrowed, device, &own)].map(|(op, inner, places)| {
        let (side, types) = (module.new_region([]), module.types(&values(places)));
        let op = module.insert(Position::End(side), op.regions([inner]).results(types).at(location.clone()));
        module.insert(Position::End(side), named(RETURN).operands(module[op].results().to_vec()));
        mark_stateful(module, op);
        side
    });
    let places = [hosts, own].concat();
    let parallel = named(PARALLEL).regions(sides).results(module.types(&values(&places))).at(location);
    let parallel = module.insert(Position::Before(cluster), parallel);
    for (at, new) in places.into_iter().zip(module[parallel].results().to_vec()) {
        module.replace_uses(results[at], new);
    }
    module.erase(cluster);
    Ok(())
}

/// Control flow that now holds transfers must not be moved or dropped.
fn mark_stateful(module: &mut Module, op: OpId) -> bool {
    let inner = Vec::from_iter(module[op].regions().iter().flat_map(|&region| module.ops(region)));
    let has_transfers = inner.into_iter().fold(false, |found, inner| mark_stateful(module, inner) | found);
    if has_transfers && module[op].attributes().get("is_stateless").is_some() {
        module.attributes_mut(op).set("is_stateless", Attribute::Bool(false));
    }
    has_transfers
        || [HOST_COMPUTE, SEND_TO_HOST, RECEIVE_AT_HOST, SEND_FROM_HOST]
            .contains(&module[op].name().trim_end_matches("V2"))
}

/// The CPU of the task that has the module's first TPU, or else its first device.
fn host_device(module: &Module, is_replicated: bool) -> String {
    let names: Vec<&str> = match module[module.root()].attributes().get("tf.devices") {
        _ if is_replicated => return "TPU_REPLICATED_HOST_0".into(),
        Some(Attribute::Dict(devices)) => devices.iter().map(|(name, _)| name).collect(),
        devices => {
            devices.and_then(Attribute::as_list).unwrap_or_default().iter().filter_map(Attribute::as_str).collect()
        }
    };
    let device = names.iter().find(|name| name.contains("/device:TPU")).or(names.first());
    let task = device.and_then(|name| name.split("/device:").next()).unwrap_or("/job:localhost/replica:0/task:0");
    format!("{task}/device:CPU:0")
}

fn is_xla_type(ty: &Type) -> bool {
    ty.element().is_some_and(|element| match element {
        ElementType::Opaque(spelt) => !spelt.starts_with("!tf_type.variant") && !spelt.starts_with("!tf_type.resource"),
        _ => element.storage().is_some_and(|dtype| dtype != DType::String),
    })
}

/// Pairs transfers by TensorFlow's keys.
struct Keys {
    /// What tells the host which program, and which of its replicas, it talks to.
    address: Values,
    device_type: Attribute,
}

impl Keys {
    fn sent(exchange: &Exchange) -> Attribute {
        let (purpose, end) = match exchange.purpose {
            Purpose::Compute | Purpose::ComputeOpen => ("host_compute", "_args"),
            Purpose::Predicate => ("if_predicate", ""),
            Purpose::Condition => ("while_condition", ""),
        };
        Attribute::String(format!("{purpose}_channel_{}{end}", exchange.number).into())
    }

    fn returned(exchange: &Exchange) -> Attribute {
        Attribute::String(format!("host_compute_channel_{}_retvals", exchange.number).into())
    }

    fn at_host(&self, name: &str, key: Attribute, values: &[Value]) -> NewOp {
        let op = match self.address.len() {
            1 => named(name).attribute("device_ordinal", Attribute::Int(0, DType::I64)),
            _ => named(&format!("{name}V2")),
        };
        op.operands(values.iter().chain(&self.address).copied())
            .attribute("key", key)
            .attribute("device_type", self.device_type.clone())
            .attribute("_xla_has_host_transfer", Attribute::Bool(true))
    }
}

impl Wiring for Keys {
    fn carries(&self, ty: &Type) -> bool {
        is_xla_type(ty)
    }

    fn call(&mut self, device: &mut Builder, exchange: &Exchange, operands: &[Value]) -> Values {
        let op = if exchange.purpose == Purpose::Condition {
            named(SEND_TO_HOST).attribute("key", Self::sent(exchange))
        } else {
            named(HOST_COMPUTE)
                .attribute("send_key", Self::sent(exchange))
                .attribute("recv_key", Self::returned(exchange))
                .attribute("host_mlir_module", Attribute::String(shape_function(device, exchange).into()))
                .results(device.types(exchange.returned.unwrap_or_default()))
        };
        let op = device.insert(op.operands(operands.iter().copied()));
        device[op].results().into()
    }

    fn receive(&mut self, host: &mut Builder, exchange: &Exchange, types: Vec<Type>) -> Values {
        let op = host.insert(self.at_host(RECEIVE_AT_HOST, Self::sent(exchange), &[]).results(types));
        host[op].results().into()
    }

    fn reply(&mut self, host: &mut Builder, exchange: &Exchange, values: &[Value]) {
        host.insert(self.at_host(SEND_FROM_HOST, Self::returned(exchange), values));
    }

    fn role(&self, module: &Module, op: OpId) -> Role {
        match module[op].name() {
            "tf.IfRegion" | "tf.CaseRegion" => Role::Branch,
            "tf.WhileRegion" => Role::Loop,
            _ => module[op].def().role,
        }
    }
}

/// The host's ops as the text of a function, from which the device infers the open shapes that come back. It is empty if
/// there are none, or if the ops read what the device does not have.
fn shape_function(module: &Module, exchange: &Exchange) -> String {
    if exchange.purpose != Purpose::ComputeOpen {
        return String::new();
    }
    let (mut alone, sent, mut map) = (module.clone(), exchange.sent.unwrap_or_default(), ValueMap::default());
    let others = Vec::from_iter(alone.ops(alone.body()));
    let function = alone.add_function("host_func", alone.types(sent));
    map.bind(sent, alone.arguments(function.body));
    exchange.ops.iter().for_each(|&op| _ = alone.clone_op(op, Position::End(function.body), &mut map));
    function.finish(&mut alone, exchange.returned.unwrap_or_default().iter().map(|&value| map.get(value)));
    let aside = alone.new_region([]);
    others.into_iter().for_each(|op| alone.move_op(op, Position::End(aside)));
    *alone.attributes_mut(alone.root()) = Default::default();
    if alone.captures(function.body).is_empty() { format!("{alone:#}") } else { String::new() }
}
