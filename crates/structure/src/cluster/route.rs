//! Decides whether and how a module is clustered, as TensorFlow's bridge to XLA does.

use tensmith_ir::{Attribute, Diagnostic, Function, Module, OpId};
use tensmith_passes::INLINE;

use super::enclose::wrap;
use super::{CLUSTER, DEVICE_TYPE, REPLICATION, extract_for_host, form_replicated, mark_for_host};
use crate::dialect::{is_handle, named, text};

/// A replicated module is always clustered. Any other is only if it has a call that must be compiled and a resource on a
/// parameter server, since TensorFlow compiles the rest whole, with no host beside it.
pub fn bridge(module: &mut Module) -> Result<(), Diagnostic> {
    let ops = module.walk(module.body());
    let is_replicated =
        |&op: &OpId| text(&module[op], REPLICATION).is_some() || text(&module[op], DEVICE_TYPE) == Some("TPU");
    let form = if ops.iter().any(is_replicated) {
        form_replicated
    } else if ops.iter().any(|&op| must_compile(module, op)) && module.functions().any(|own| uses_server(module, own)) {
        form_around_calls
    } else {
        return Ok(());
    };
    crate::executor::lift_graphs(module)?;
    form(module)?;
    INLINE.run(module, &mut Vec::new())?;
    mark_for_host(module)?;
    extract_for_host(module)
}

/// Makes a cluster of each call that must be compiled.
pub fn form_around_calls(module: &mut Module) -> Result<(), Diagnostic> {
    for op in Vec::from_iter(module.walk(module.body()).into_iter().filter(|&op| must_compile(module, op))) {
        let mut cluster = named(CLUSTER).attribute("allow_soft_placement", Attribute::Bool(true));
        module.attributes_mut(op).remove("_XlaMustCompile");
        for key in ["device", DEVICE_TYPE] {
            module.attributes_mut(op).remove(key).into_iter().for_each(|value| cluster.attributes.set(key, value));
        }
        wrap(module, &[op], cluster);
    }
    Ok(())
}

fn must_compile(module: &Module, op: OpId) -> bool {
    module[op].name() == "tf.StatefulPartitionedCall"
        && module[op].attributes().get("_XlaMustCompile") == Some(&Attribute::Bool(true))
}

/// Whether one of a function's arguments is a resource of the job `ps`.
fn uses_server(module: &Module, function: Function) -> bool {
    let each = module[function.op].attributes().get("arg_attrs").and_then(Attribute::as_list).unwrap_or_default();
    module.arguments(function.body).iter().zip(each).any(|(&argument, own)| {
        let device = own.as_dict().and_then(|own| own.get("tf.device")?.as_str()).unwrap_or_default();
        is_handle(module, argument) && device.split('/').any(|part| part == "job:ps")
    })
}
