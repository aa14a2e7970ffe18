//! Shares a model's ops out between XLA and a host.

use tensmith_ir::{Attribute, Builder, DType, Function, Module, OpId, Region, Role, Signature, Type, Value, Values};
use tensmith_ops::{receive, send};
use tensmith_passes::host::{self, Exchange, Wiring};
use tensmith_target::{Target, xla_holds};

use super::POSITIONS;
use crate::{Error, Fit, Result};

/// Both parts, in core ops.
pub(crate) struct Parts {
    pub cluster: Module,
    /// There is none if XLA takes every op.
    pub host: Option<Module>,
    pub fit: Fit,
}

/// Splits a module that has been rewritten for XLA as far as it can be.
pub(crate) fn split(mut module: Module, xla: &Target) -> Result<Parts> {
    let entries = Vec::from_iter(module.entry_points().map(|(function, _)| function));
    let mut sites = Vec::new();
    let marked = Vec::from_iter(entries.iter().map(|function| place(&module, function.body, xla, &mut sites)));
    let fit = Fit::beside_host(&module, &xla.name, &sites);
    let edges = |function: &Function| module.arguments(function.body).iter().chain(module.yielded(function.body));
    let all_held = entries.iter().flat_map(edges).all(|&value| xla_holds(module.ty(value)));
    if all_held && marked.iter().all(Vec::is_empty) {
        return Ok(Parts { cluster: module, host: None, fit });
    } else if fit.devices[0].layers.is_empty() {
        let cause = "XLA takes none of the model's ops; fix open inputs with `--input-shape`, or write a .tflite file";
        return Err(Error::Usage(cause.into()));
    }
    let mut channels = Channels::default();
    let split =
        |(&cluster, marked): (&Function, &Vec<OpId>)| split_function(&mut module, cluster, marked, &mut channels);
    let hosts = entries.iter().zip(&marked).map(split).collect::<Result<Vec<_>>>()?;
    let mut host = module.clone();
    entries.iter().for_each(|cluster| host.erase(cluster.op));
    hosts.iter().for_each(|own| module.erase(own.op));
    Ok(Parts { cluster: module, host: Some(host), fit })
}

/// Gives the ops of a region that go to the host. `sites` gets each op that computes, with why it goes if it does.
fn place(module: &Module, region: Region, xla: &Target, sites: &mut Vec<(OpId, Option<String>)>) -> Vec<OpId> {
    let mut marked = Vec::new();
    for op in module.ops(region).filter(|&op| module.terminator(region) != Some(op)) {
        let unheld = xla.unheld(module, op).map(|ty| format!("{} has no values such as {ty}", xla.name));
        let mut cause = xla.misfit(module, op).map(|misfit| format!("{} {misfit}", xla.name)).or(unheld);
        let mut within = Vec::new();
        let nested = module[op].regions().iter().flat_map(|&inner| place(module, inner, xla, &mut within));
        let nested = Vec::from_iter(nested);
        if !nested.is_empty() && !matches!(module[op].def().role, Role::Branch | Role::Loop) {
            cause = cause.or_else(|| within.iter().find_map(|(_, cause)| cause.clone()));
        }
        marked.extend(if cause.is_some() { vec![op] } else { nested });
        if module[op].def().role != Role::Constant && module[op].name() != tensmith_ops::NO_VALUE.name {
            let follows = cause.as_ref().map(|_| format!("the {} around it is the host's", module[op].name()));
            sites.push((op, cause));
            sites.extend(within.into_iter().map(|(inner, cause)| (inner, cause.or(follows.clone()))));
        }
    }
    marked
}

/// Leaves the device's part of an entry point in `cluster`, and gives a function of the same name with the host's.
fn split_function(
    module: &mut Module,
    cluster: Function,
    marked: &[OpId],
    channels: &mut Channels,
) -> Result<Function> {
    let (signatures, inputs) = (cluster.signatures(module), module.arguments(cluster.body).to_vec());
    let host = module.add_function(cluster.name(module).to_owned(), []);
    let (outputs, end) = (module.yielded(cluster.body).to_vec(), module.terminator(cluster.body));
    let is_hosts =
        |value| !xla_holds(module.ty(value)) || module.producer(value).is_some_and(|op| marked.contains(&op));
    let (hosts, own): (Vec<usize>, Vec<usize>) = (0..outputs.len()).partition(|&at| is_hosts(outputs[at]));
    module.set_operands(end.expect("an entry point has a body"), picked(&outputs, &own));

    host::split(module, [cluster.body, host.body], marked, channels)?;
    host.finish(module, picked(&outputs, &hosts));
    module.pass_as_arguments(host.body, &inputs);
    let (held, unheld): (Vec<usize>, Vec<usize>) = (0..inputs.len()).partition(|&at| xla_holds(module.ty(inputs[at])));
    unheld.into_iter().rev().for_each(|at| module.remove_argument(cluster.body, at));

    for (part, inputs, outputs) in [(host, Vec::from_iter(0..inputs.len()), &hosts), (cluster, held, &own)] {
        let narrowed = |whole: &Signature| Signature {
            key: whole.key.clone(),
            inputs: picked(&whole.inputs, &inputs),
            outputs: picked(&whole.outputs, outputs),
        };
        part.set_signatures(module, &Vec::from_iter(signatures.iter().map(narrowed)));
    }
    let positions = Attribute::Array(DType::I64, own.iter().map(|&at| at as i64).collect());
    module.attributes_mut(cluster.op).set(POSITIONS, positions);
    Ok(host)
}

fn picked<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&at| all[at].clone()).collect()
}

/// Gives each tensor that crosses a channel of its own, since XLA transfers one at a time.
#[derive(Default)]
struct Channels {
    count: i64,
    /// The first of the exchange at hand.
    first: i64,
}

impl Wiring for Channels {
    fn carries(&self, ty: &Type) -> bool {
        xla_holds(ty)
    }

    fn call(&mut self, device: &mut Builder, exchange: &Exchange, operands: &[Value]) -> Values {
        let types = device.types(exchange.returned.unwrap_or_default());
        (self.first, self.count) = (self.count + 1, self.count + (operands.len() + types.len()) as i64);
        send_each(device, self.first, operands);
        receive_each(device, self.first + operands.len() as i64, types)
    }

    fn receive(&mut self, host: &mut Builder, _: &Exchange, types: Vec<Type>) -> Values {
        receive_each(host, self.first, types)
    }

    fn reply(&mut self, host: &mut Builder, _: &Exchange, values: &[Value]) {
        send_each(host, self.count + 1 - values.len() as i64, values);
    }
}

fn send_each(builder: &mut Builder, first: i64, values: &[Value]) {
    (first..).zip(values).for_each(|(channel, &value)| _ = builder.insert(send(channel, [value])));
}

fn receive_each(builder: &mut Builder, first: i64, types: Vec<Type>) -> Values {
    let one = |(channel, ty)| {
        let op = builder.insert(receive(channel, [ty]));
        builder[op].results()[0]
    };
    (first..).zip(types).map(one).collect()
}
