//! Lowers a model to core ops, by calling it on the arguments of a new function.

mod call;
mod functions;
mod layers;
mod network;
mod operands;
mod survey;
mod table;

use smol_str::{SmolStr, format_smolstr};
use tensmith_ir::{Builder, DType, Dim, Module, Position, Shape, Signature, TensorType};
use tensmith_ops::formula;

pub use survey::survey;

use crate::model::{Flow, FromItem, Item, Layer, Port};
use crate::{ReadError, Version};
use call::{Call, first_argument};

const SIGNATURE: &str = "serving_default";

pub fn lower(model: &Layer, version: Version) -> Result<Module, ReadError> {
    let (inputs, types): (Vec<_>, Vec<_>) = inputs(model)?.into_iter().unzip();
    let mut module = Module::default();
    let mut symbols = 0;
    let function = module.add_function(SIGNATURE, types.iter().map(|ty| ty.with_fresh_symbols(&mut symbols).into()));

    let flows = module.arguments(function.body).iter().map(|&value| Flow::new(value, None)).collect();
    let mut builder = Builder::new(&mut module, Position::End(function.body));
    let results = formula(&mut builder, |graph| {
        let outputs = Call::new(graph, version, model, first_argument(flows)).run()?;
        Ok(outputs.into_iter().map(|flow| graph.term(flow.value)).collect())
    });
    let results = results.map_err(|cause| ReadError::Layer { layer: builder.location.clone(), cause })?;

    let outputs = match (&model.wiring, model.sublayers.last()) {
        (Some(wiring), _) => wiring.outputs.iter().map(|port| port.name.clone()).collect(),
        (None, last) => vec![last.map_or(&model.name, |last| &last.name).clone(); results.len()],
    };
    function.finish(&mut module, results);
    let signature = Signature { key: SIGNATURE.into(), inputs: distinct(inputs), outputs: distinct(outputs) };
    function.set_signatures(&mut module, &[signature]);
    Ok(module)
}

/// The name and the type of each input.
fn inputs(model: &Layer) -> Result<Vec<(SmolStr, TensorType)>, ReadError> {
    let unbuilt = || model.fault("the file does not give its inputs' shapes; begin the model with an `Input`".into());
    if let Some(wiring) = &model.wiring {
        let input = |port: &Port| {
            let layer = model.sublayers.iter().find(|layer| layer.name == port.link.layer)?;
            Some((port.name.clone(), declared_input(layer)?))
        };
        return wiring.inputs.iter().map(input).collect::<Option<_>>().ok_or_else(unbuilt);
    }
    let first = model.sublayers.first().ok_or_else(unbuilt)?;
    let name = if first.class == "InputLayer" { first.name.clone() } else { format_smolstr!("{}_input", first.name) };
    match declared_input(first).or_else(|| input_type(model.option("build_input_shape"), DType::F32)) {
        Some(ty) => Ok(vec![(name, ty)]),
        None if first.wiring.is_some() || first.class == "Sequential" => inputs(first),
        None => Err(unbuilt()),
    }
}

/// The input that an `InputLayer` declares, or in Keras 2 any first layer.
fn declared_input(layer: &Layer) -> Option<TensorType> {
    let dtype = DType::from_item(layer.option("dtype")).unwrap_or(DType::F32);
    ["batch_shape", "batch_input_shape"].into_iter().find_map(|key| input_type(layer.option(key), dtype))
}

fn input_type(shape: &Item, dtype: DType) -> Option<TensorType> {
    let sizes = Vec::<Option<usize>>::from_item(shape)?;
    Some(TensorType::new(dtype, sizes.into_iter().map(|size| size.map_or(Dim::Unknown, Dim::from)).collect::<Shape>()))
}

/// The names, with `_1`, `_2` and so on behind those that repeat.
fn distinct(names: Vec<SmolStr>) -> Vec<SmolStr> {
    let mut given: Vec<SmolStr> = Vec::new();
    for name in &names {
        let numbered = (1..).map(|number| format_smolstr!("{name}_{number}")).filter(|other| !names.contains(other));
        let unused = [name.clone()].into_iter().chain(numbered).find(|candidate| !given.contains(candidate));
        given.extend(unused);
    }
    given
}
