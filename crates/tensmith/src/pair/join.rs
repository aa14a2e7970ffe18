//! Makes one program of a cluster and its host, which then runs like any other.

use std::path::Path;

use bytes::Bytes;
use tensmith_ir::{Attribute, Builder, Function, Module, Position, Signature, SmolStr, Value};
use tensmith_passes::{CSE, DCE, PRUNE_CONTROL_FLOW, host};

use super::{POSITIONS, checksum};
use crate::model::find_signature;
use crate::pipeline::Pipeline;
use crate::{Error, Result};

/// The whole model in core ops, from a cluster and the bytes of its host's file at `path`.
pub(crate) fn join(cluster: &Module, host: Bytes, path: &Path) -> Result<Module> {
    let foreign = || Error::Format {
        path: path.into(),
        cause: "it is the host's part of another conversion; convert the model again, and keep both files".into(),
    };
    if tensmith_stablehlo::host_checksum(cluster) != Some(checksum(&host)) {
        return Err(foreign());
    }
    tensmith_ir::verify(cluster)?;
    let mut module = tensmith_tflite::read(host).map_err(|cause| Error::Tflite { path: path.into(), cause })?;
    Pipeline::new(&mut |_| {}).passes(&mut module, &[PRUNE_CONTROL_FLOW, DCE])?;
    for (function, signature) in Vec::from_iter(module.entry_points()) {
        let (part, own) = find_signature(cluster, Some(&signature.key))?;
        let named = |name| module.arguments(function.body).get(signature.inputs.iter().position(|own| own == name)?);
        let inputs =
            own.inputs.iter().map(|name| named(name).copied()).collect::<Option<Vec<_>>>().ok_or_else(foreign)?;
        let aside = module.new_region([]);
        Vec::from_iter(module.ops(function.body)).into_iter().for_each(|op| module.move_op(op, Position::End(aside)));
        let builder = &mut Builder::new(&mut module, Position::End(function.body));
        let results = tensmith_stablehlo::call(builder, cluster, part, &inputs)?;
        function.finish(&mut module, results);
        // The parts are known to go the same way by the very value that is sent, which is lowered anew for each reader.
        Pipeline::new(&mut |_| {}).passes(&mut module, &[CSE])?;
        host::join(&mut module, [function.body, aside])?;

        let mut outputs = Vec::from_iter(signature.outputs.into_iter().zip(module.yielded(aside).to_vec()));
        let positions = cluster[part.op].attributes().get(POSITIONS).and_then(Attribute::as_ints);
        let positions = positions.filter(|all| all.len() == own.outputs.len()).ok_or_else(foreign)?;
        for (at, output) in
            positions.into_iter().zip(own.outputs.into_iter().zip(module.yielded(function.body).to_vec()))
        {
            outputs.insert(usize::try_from(at).ok().filter(|&at| at <= outputs.len()).ok_or_else(foreign)?, output);
        }
        module.clear(aside);
        set_outputs(&mut module, function, outputs.into_iter().unzip());
    }
    Ok(module)
}

fn set_outputs(module: &mut Module, function: Function, (names, values): (Vec<SmolStr>, Vec<Value>)) {
    module.set_operands(module.terminator(function.body).expect("it has been finished"), values);
    let whole = |host| Signature { outputs: names.clone(), ..host };
    function.set_signatures(module, &Vec::from_iter(function.signatures(module).into_iter().map(whole)));
}
