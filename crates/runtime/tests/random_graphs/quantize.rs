//! Quantizes drawn graphs, in each way that a runtime may meet.

use std::collections::HashMap;

use fastrand::Rng;
use tensmith_ir::{
    Blocks, Builder, DType, ElementType, Function, Module, OpId, QuantType, Role, Tensor, TensorType, Use, Value,
    builtin,
};
use tensmith_ops::*;
use tensmith_runtime::{Options, Session};

use crate::draw::pick;

/// Quantizes a graph by the ranges of one run.
struct Quantizer {
    module: Module,
    rng: Rng,
    /// That of the activations. With floats, just the weights are quantized.
    storage: DType,
    floats: HashMap<Value, Vec<f32>>,
}

impl Quantizer {
    fn fitting(&mut self, floats: &[f32]) -> ElementType {
        let (low, high) = floats.iter().fold((-0.01_f32, 0.01_f32), |(low, high), &x| (low.min(x), high.max(x)));
        let (scale, zero_point) = match self.storage {
            DType::I16 => (high.max(-low) / 32000.0, 0),
            DType::U8 => ((high - low) / 250.0, (-250.0 * low / (high - low)) as i64),
            _ => ((high - low) / 250.0, (-250.0 * low / (high - low)) as i64 - 128),
        };
        ElementType::Quantized(QuantType::new(self.storage, None, vec![scale.into()], vec![zero_point]).into())
    }

    fn weights(&mut self, weights: &Tensor, axis: Option<usize>) -> ElementType {
        let axis = axis.filter(|_| self.storage != DType::U8 && self.rng.bool());
        let peak = weights.values::<f32>().iter().fold(0.01_f32, |peak, x| peak.max(x.abs()));
        let (storage, zero_point, levels) = match self.storage {
            DType::U8 => (DType::U8, 120, 120.0),
            _ => pick(&mut self.rng, &[(DType::I8, 0, 127.0), (DType::I8, 0, 127.0), (DType::I4, 0, 7.0)]),
        };
        let blocks = match *weights.shape() {
            [_, depth] if self.storage == DType::F32 && axis.is_some() && depth % 8 == 0 => {
                Some(Blocks { size: 8, per_row: depth / 8 })
            }
            _ => None,
        };
        let count = axis.map_or(1, |axis| weights.shape()[axis]) * blocks.map_or(1, |blocks| blocks.per_row);
        let scales = (0..count).map(|_| (peak * (1.0 + self.rng.f32()) / levels).into()).collect();
        ElementType::Quantized(
            QuantType { blocks, ..QuantType::new(storage, axis, scales, vec![zero_point; count]) }.into(),
        )
    }

    fn scales(&self, value: Value) -> Vec<f64> {
        self.module.ty(value).element().unwrap().quantized().unwrap().scales.clone()
    }

    fn quantize(&mut self, op: OpId) {
        let module = &self.module;
        let (operands, results) = (module[op].operands().to_vec(), module[op].results().to_vec());
        let input = usize::from(module.is::<TransposeConv>(op)) * 2;
        let has_rows = module.is::<Conv2D>(op) || module.is::<FullyConnected>(op) || module.is::<TransposeConv>(op);
        let axis = if module.is::<DepthwiseConv2D>(op) { Some(3) } else { has_rows.then_some(0) };
        let has_weights = axis.is_some() || module.is::<BatchMatMul>(op);
        for (index, &operand) in operands.iter().enumerate() {
            let Some(floats) = self.module.constant(operand).filter(|it| it.dtype() == DType::F32).cloned() else {
                continue;
            };
            let element = match index {
                1 if has_weights => self.weights(&floats, axis),
                _ if self.storage == DType::F32 => continue,
                _ if axis.is_some() => {
                    let [input, weights] = [input, 1].map(|at| self.scales(self.module[op].operands()[at]));
                    let storage = if self.storage == DType::I16 && self.rng.bool() { DType::I64 } else { DType::I32 };
                    let (scales, count) = (weights.iter().map(|scale| scale * input[0]).collect(), weights.len());
                    ElementType::Quantized(
                        QuantType::new(storage, (count > 1).then_some(0), scales, vec![0; count]).into(),
                    )
                }
                _ => self.fitting(&floats.values()),
            };
            let ty = TensorType::new(element.clone(), floats.shape());
            let constant =
                Builder::before(&mut self.module, op).insert(builtin::constant(stored(&floats, &element).unwrap(), ty));
            self.module.set_operand(Use { op, operand: index as u32 }, self.module[constant].results()[0]);
        }
        if self.storage == DType::F32 {
            return;
        }
        if self.module[op].attributes().get("fused_activation_function").and_then(|name| name.as_str()) == Some("TANH")
        {
            self.module.attributes_mut(op).remove("fused_activation_function");
        }
        let may_keep_scale = self.module.is::<Pad>(op) || self.module.is::<Concat>(op) || self.module.is::<Pool2D>(op);
        let inherited =
            operands.iter().find_map(|&it| self.module.ty(it).element().filter(|it| it.quantized().is_some()));
        let inherited =
            inherited.filter(|_| moves(&self.module, op) || (may_keep_scale && self.rng.u8(..4) > 0)).cloned();
        for result in results {
            let element = inherited.clone().unwrap_or_else(|| self.fitting(&self.floats[&result].clone()));
            self.retype(result, element);
        }
    }

    fn retype(&mut self, value: Value, element: ElementType) {
        self.module.set_type(value, TensorType::new(element, self.module.tensor_type(value).unwrap().shape.clone()));
    }
}

pub fn moves(module: &Module, op: OpId) -> bool {
    let names = ["transpose", "reshape", "strided_slice", "split", "unpack", "pack", "tile", "broadcast_to"];
    names.contains(&&module[op].name()[4..])
}

/// Quantizes a drawn model and its input, unless the model starts with a cast.
pub fn quantized(model: (Module, Function, Tensor), seed: u64, storage: DType) -> Option<(Module, Function, Tensor)> {
    let (module, function, input) = Some(model).filter(|(.., input)| input.dtype() == DType::F32)?;
    let mut floats = HashMap::new();
    let mut watcher = |value, _: &[usize], values: &[f32]| drop(floats.insert(value, values.to_vec()));
    let mut session = Session::new(module.clone(), Options::default()).unwrap();
    session.run_watched(function, std::slice::from_ref(&input), &mut watcher).unwrap();

    let mut quantizer = Quantizer { module, rng: Rng::with_seed(seed), storage, floats };
    let element = if storage == DType::F32 { storage.into() } else { quantizer.fitting(&input.values()) };
    quantizer.retype(quantizer.module.arguments(function.body)[0], element.clone());
    for op in computing_ops(&quantizer.module, function) {
        quantizer.quantize(op);
    }
    Some((quantizer.module, function, stored(&input, &element).unwrap()))
}

pub fn computing_ops(module: &Module, function: Function) -> Vec<OpId> {
    module.ops(function.body).filter(|&op| module[op].def().role == Role::Plain).collect()
}
