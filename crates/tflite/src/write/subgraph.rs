//! Writes a region as a subgraph: an operator for each op, and a tensor for each value that is used.

use bytes::Bytes;
use tensmith_ir::{
    Attribute, DType, ElementType, Module, Op, OpId, OpResult, Role, SmolStr, Tensor, Type, Value, ensure, op_error,
};
use tensmith_ops::{
    Detect, INTERMEDIATES, Lstm, LstmOperands, ReadVariable, STATE_TENSOR, custom_parts, encode_options,
};

use super::constant::require_readable_weights;
use super::flatbuffer::{Datum, Offset};
use super::tensor::Tensors;
use super::{Code, Subgraph, Writer};
use crate::WriteError;
use crate::builtins::{Builtin, NoBias};
use crate::schema::{ABSENT, CUSTOM, DENSIFY, operator, sub_graph};

/// The version of `FULLY_CONNECTED` that reads sparse weights, which no other operator does.
const READS_SPARSE: i32 = 8;

impl Writer<'_> {
    pub(super) fn subgraph(&mut self, index: usize) -> Result<Offset, WriteError> {
        let (module, Subgraph { region, name, signatures }) = (self.module, self.subgraphs[index].clone());
        let at_interface = |cause| WriteError::Interface { subgraph: name.clone(), cause };
        let mut tensors = Tensors::default();

        let arguments = module.arguments(region).iter().enumerate();
        let inputs = arguments.map(|(at, &argument)| self.define(argument, format!("arg{at}").into(), &mut tensors));
        let inputs: Vec<_> = inputs.collect::<OpResult<_>>().map_err(at_interface)?;
        let mut operators = Vec::new();
        for op in module.ops(region).filter(|&op| is_operator(module, &module[op])) {
            operators.push(self.operator(op, &mut tensors).map_err(|cause| module.diagnose(op, cause))?);
        }
        let outputs = module.yielded(region).iter().map(|&output| self.tensor_of(output, &mut tensors));
        let outputs: Vec<_> = outputs.collect::<OpResult<_>>().map_err(at_interface)?;

        operators.splice(..0, tensors.densified.iter().map(|&(sparse, dense)| self.densify(sparse, dense)));

        if let Some(signature) = signatures.first() {
            if (signature.inputs.len(), signature.outputs.len()) != (inputs.len(), outputs.len()) {
                return Err(at_interface(op_error!("its signature does not name each of them")));
            }
            tensors
                .name_by_signature(signature.inputs.iter().zip(&inputs).chain(signature.outputs.iter().zip(&outputs)));
            signatures.iter().for_each(|signature| self.add_signature(signature, index, &inputs, &outputs));
        }
        let fields = [
            (sub_graph::TENSORS, tensors.finish(&mut self.builder)),
            (sub_graph::INPUTS, self.builder.vector(&inputs)),
            (sub_graph::OUTPUTS, self.builder.vector(&outputs)),
            (sub_graph::OPERATORS, self.builder.tables(&operators)),
            (sub_graph::NAME, self.builder.string(&name)),
        ];
        Ok(self.builder.table(fields))
    }

    fn operator(&mut self, id: OpId, tensors: &mut Tensors) -> OpResult<Offset> {
        let (module, op) = (self.module, &self.module[id]);
        let builtin = Builtin::named(op.name());
        require_readable_weights(module, id)?;
        let inputs = self.inputs(builtin.map_or(NoBias::Omitted, |builtin| builtin.no_bias), id, tensors)?;
        let outputs = op.results().iter().enumerate().map(|(at, &result)| {
            let name = if at == 0 { name_of(op).into() } else { format!("{}:{at}", name_of(op)).into() };
            self.define(result, name, tensors)
        });
        let outputs: Vec<_> = outputs.collect::<OpResult<_>>()?;
        if module.is::<ReadVariable>(id) && module.tensor_type(op.results()[0]).is_some_and(|ty| !ty.shape.is_fixed()) {
            tensors.make_dynamic(outputs[0]);
        }

        let mut fields =
            vec![(operator::INPUTS, self.builder.vector(&inputs)), (operator::OUTPUTS, self.builder.vector(&outputs))];
        if let Some(Attribute::List(types)) = op.attributes().get(INTERMEDIATES) {
            fields.push((operator::INTERMEDIATES, self.intermediates(op, types, tensors)?));
        }
        let code = if let Some(builtin) = builtin {
            let options = self.options(builtin, id)?;
            let least = if inputs.iter().any(|&input| tensors.is_sparse(input)) { READS_SPARSE } else { 1 };
            let version = builtin.version(module, id, &options).max(least);
            if builtin.options != 0 {
                let table = self.builder.table(options.into_iter().map(|(field, value)| (field.slot, value)));
                let (type_slot, table_slot) = builtin.options_slots();
                fields.extend([(table_slot, table.into()), (type_slot, Datum::Byte(builtin.options))]);
            }
            Code { builtin: builtin.code, version, custom: None }
        } else {
            let (name, options) = as_custom(module, id)?;
            fields.push((operator::CUSTOM_OPTIONS, self.builder.vector(&options)));
            Code { builtin: CUSTOM, version: 1, custom: Some(name) }
        };
        fields.push((operator::OPCODE_INDEX, Datum::index(self.operator_code_index(code))));
        Ok(self.builder.table(fields))
    }

    fn densify(&mut self, sparse: i32, dense: i32) -> Offset {
        let code = self.operator_code_index(Code { builtin: DENSIFY, version: 1, custom: None });
        let (inputs, outputs) = (self.builder.vector(&[sparse]), self.builder.vector(&[dense]));
        self.builder.table([
            (operator::INPUTS, inputs),
            (operator::OUTPUTS, outputs),
            (operator::OPCODE_INDEX, Datum::index(code)),
        ])
    }

    fn intermediates(&mut self, op: &Op, types: &[Attribute], tensors: &mut Tensors) -> OpResult<Datum> {
        let add = |ty: &Attribute| match ty {
            Attribute::Type(ty) => tensors.add(&mut self.builder, ty, format!("{}/inner", name_of(op)).into(), 0),
            _ => Err(op_error!("its `{INTERMEDIATES}` are not types")),
        };
        let indices: Vec<_> = types.iter().map(add).collect::<OpResult<_>>()?;
        Ok(self.builder.vector(&indices))
    }

    fn inputs(&mut self, no_bias: NoBias, id: OpId, tensors: &mut Tensors) -> OpResult<Vec<i32>> {
        let (module, op) = (self.module, &self.module[id]);
        let input =
            |&operand| if *module.ty(operand) == Type::None { Ok(ABSENT) } else { self.tensor_of(operand, tensors) };
        let mut inputs: Vec<_> = op.operands().iter().map(input).collect::<OpResult<_>>()?;
        while inputs.pop_if(|input| *input == ABSENT).is_some() {}
        if module.is::<Lstm>(id) {
            inputs.resize(LstmOperands::COUNT, ABSENT);
            LstmOperands::STATE.into_iter().for_each(|at| tensors.make_variable(inputs[at]));
        }
        match no_bias {
            NoBias::Absent if inputs.len() == 2 => inputs.push(ABSENT),
            NoBias::Zeros { filter_axis } if inputs.len() == 2 => {
                let is_float = module.ty(op.operands()[0]).element() == Some(&DType::F32.into());
                ensure!(is_float, "LiteRT's needs a bias, which only for float32 goes without saying");
                let filter = module.tensor_type(op.operands()[1]).and_then(|filter| filter.shape.fixed());
                let channels = filter.and_then(|filter| filter.get(filter_axis).copied());
                let channels = channels.ok_or_else(|| op_error!("its number of filters is not known"))?;
                let zeros = Tensor::zeros(DType::F32, &[channels]);
                inputs.push(self.plain_constant(&zeros, format!("{}/bias", name_of(op)), tensors)?);
            }
            _ => {}
        }
        Ok(inputs)
    }

    /// The tensor for a value that is read. A constant gets one at its first use in each subgraph.
    fn tensor_of(&mut self, value: Value, tensors: &mut Tensors) -> OpResult<i32> {
        if let Some(&index) = tensors.of_value.get(&value) {
            return Ok(index);
        }
        if let Some(op) = self.module.producer(value).filter(|&op| is_state_tensor(&self.module[op])) {
            return self.define(value, name_of(&self.module[op]).into(), tensors);
        }
        let (Some(constant), Some(op)) = (self.module.constant(value), self.module.producer(value)) else {
            return Err(op_error!("it reads a value from outside its region that is not a constant"));
        };
        self.constant(value, constant, name_of(&self.module[op]), tensors)
    }

    /// Adds the tensor for a value that is not stored in the file.
    fn define(&mut self, value: Value, name: SmolStr, tensors: &mut Tensors) -> OpResult<i32> {
        let quant = self.module.ty(value).element().and_then(ElementType::quantized);
        ensure!(quant.is_none_or(|quant| quant.blocks.is_none()), "only a constant can be quantized by blocks");
        let index = tensors.add(&mut self.builder, self.module.ty(value), name, 0)?;
        tensors.of_value.insert(value, index);
        Ok(index)
    }
}

/// The name and the options of an op that is no builtin.
fn as_custom(module: &Module, op: OpId) -> OpResult<(SmolStr, Bytes)> {
    if module.is::<Detect>(op) {
        return Ok((Detect::CODE.into(), encode_options(module[op].attributes())?));
    }
    let (name, options) = custom_parts(&module[op]).ok_or_else(|| op_error!("LiteRT has no such operator"))?;
    Ok((name.into(), Bytes::copy_from_slice(options)))
}

/// Whether an op runs. The others give a constant, a state tensor or an absent operand, or end the region.
fn is_operator(module: &Module, op: &Op) -> bool {
    let gives_nothing = matches!(*op.results(), [result] if *module.ty(result) == Type::None);
    !gives_nothing && !is_state_tensor(op) && !matches!(op.def().role, Role::Constant | Role::Terminator)
}

fn is_state_tensor(op: &Op) -> bool {
    op.is(&STATE_TENSOR)
}

/// What to call an op's result: the user's name for it, or else the op's.
fn name_of(op: &Op) -> &str {
    op.location().name().unwrap_or_else(|| op.name().split_once('.').map_or(op.name(), |(_, bare)| bare))
}
