//! Reads a subgraph's operators into a region.

use tensmith_ir::flatbuffer::Table;
use tensmith_ir::{Attribute, Location, NewOp, OpName, OpView, Position, Region, Tensor, Type, Value, Values};

use tensmith_ops::{Detect, INTERMEDIATES, NO_VALUE, custom, decode_options};

use super::{Places, Reader, Result, item, tensor};
use crate::ReadError;
use crate::builtins::{Builtin, foreign_name};
use crate::error::damaged;
use crate::schema::{ABSENT, CUSTOM, DENSIFY, RESHAPE, operator, operator_code, reshape_options, sub_graph};

/// How deep subgraphs may nest. One that uses itself goes past any limit.
const MAX_DEPTH: usize = 32;

/// A subgraph's tensors, and the value that each holds so far.
struct Scope<'a> {
    region: Region,
    tensors: Vec<Table<'a>>,
    values: Vec<Option<Value>>,
}

impl<'a> Reader<'a> {
    /// Fills an empty `region` with a subgraph's inputs and operators, and gives its outputs.
    pub(super) fn subgraph(&mut self, index: i32, region: Region) -> Result<Values> {
        if self.depth == MAX_DEPTH {
            return Err(ReadError::Unsupported(format!("nesting subgraphs more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let subgraph = *item(&self.subgraphs, index, "subgraph")?;
        let tensors = subgraph.tables(sub_graph::TENSORS)?;
        let mut scope = Scope { region, values: vec![None; tensors.len()], tensors };
        for input in subgraph.vector(sub_graph::INPUTS)? {
            let ty = tensor::declared_type(*item(&scope.tensors, input, "tensor")?)?;
            scope.values[input as usize] = Some(self.module.add_argument(region, ty.into()));
        }
        for operator in subgraph.tables(sub_graph::OPERATORS)? {
            self.operator(operator, &mut scope)?;
        }
        self.depth -= 1;
        let outputs = subgraph.vector(sub_graph::OUTPUTS)?.into_iter().map(|output| self.value(output, &mut scope));
        let outputs = outputs.collect();
        self.places.entry(index).or_insert(Places { region, values: scope.values });
        outputs
    }

    fn operator(&mut self, operator: Table<'a>, scope: &mut Scope<'a>) -> Result<()> {
        let outputs: Vec<i32> = operator.vector(operator::OUTPUTS)?;
        let results = outputs.iter().map(|&output| item(&scope.tensors, output, "tensor").copied());
        let results: Vec<Table> = results.collect::<Result<_>>()?;
        let mut inputs: Vec<i32> = operator.vector(operator::INPUTS)?;
        while inputs.pop_if(|input| *input == ABSENT).is_some() {}
        let operands: Values = inputs.into_iter().map(|input| self.value(input, scope)).collect::<Result<_>>()?;

        let (entry, code) = self.code_of(operator)?;
        if let (DENSIFY, &[dense], &[output]) = (code, &operands[..], &outputs[..]) {
            scope.values[output as usize] = Some(dense);
            return Ok(());
        }
        let mut op = NewOp {
            operands,
            results: results.iter().map(|&result| tensor::result_type(result)).collect::<Result<_>>()?,
            location: results.first().map_or(Ok(Location::Unknown), |&result| tensor::location(result))?,
            ..self.bare_op(operator, code, entry)?
        };
        let mut intermediates = Vec::new();
        for index in operator.vector(operator::INTERMEDIATES)? {
            let ty = tensor::declared_type(*item(&scope.tensors, index, "tensor")?)?;
            intermediates.push(Attribute::Type(Type::from(ty).into()));
        }
        if !intermediates.is_empty() {
            op.attributes.set(INTERMEDIATES, Attribute::List(intermediates.into()));
        }
        if code == RESHAPE {
            self.adopt_new_shape(&mut op, operator, scope.region)?;
        } else if code == CUSTOM {
            // TensorFlow calls a custom op's results scalars when it does not know them.
            let scalars = op.results.iter_mut().filter(|ty| ty.as_tensor().is_some_and(|ty| ty.shape.rank() == 0));
            scalars.for_each(|ty| *ty = Type::Unranked(ty.element().expect("it is a tensor").clone()));
        }
        let op = self.module.insert(Position::End(scope.region), op);
        for (&output, &result) in outputs.iter().zip(self.module[op].results()) {
            scope.values[output as usize] = Some(result);
        }
        Ok(())
    }

    /// An operator's entry in the table of codes, and the builtin code in that.
    pub(super) fn code_of(&self, operator: Table) -> Result<(Table<'a>, i32)> {
        let entry = *item(&self.operator_codes, operator.scalar(operator::OPCODE_INDEX, 0)?, "operator code")?;
        let short_code = entry.scalar(operator_code::DEPRECATED_BUILTIN_CODE, 0i8)?;
        Ok((entry, entry.scalar(operator_code::BUILTIN_CODE, 0i32)?.max(short_code.into())))
    }

    /// An op with the name, the attributes and the regions of `operator`, whose `entry` has the builtin `code`.
    fn bare_op(&mut self, operator: Table<'a>, code: i32, entry: Table) -> Result<NewOp> {
        match Builtin::with_code(code) {
            Some(builtin) => self.builtin(builtin, operator),
            None if code == CUSTOM => {
                let (name, options) =
                    (entry.string(operator_code::CUSTOM_CODE)?, operator.bytes(operator::CUSTOM_OPTIONS)?);
                Ok(match decode_options(options).filter(|_| name == Detect::CODE) {
                    Some(attributes) => NewOp { attributes, ..NewOp::new(&Detect::defs()[0]) },
                    None => custom(&name, self.bytes.slice_ref(options)),
                })
            }
            None => Ok(NewOp::new(OpName::resolve(foreign_name(code), &[]))),
        }
    }

    /// Older files give a reshape's target in its options, which count unless there is a vector to read it from.
    fn adopt_new_shape(&mut self, op: &mut NewOp, operator: Table, region: Region) -> Result<()> {
        let is_vector = |&shape: &Value| self.module.tensor_type(shape).is_none_or(|ty| ty.shape.rank() == 1);
        if let Some(options) = operator.table(operator::BUILTIN_OPTIONS)?
            && !op.operands.get(1).is_some_and(is_vector)
        {
            let sizes: Vec<i32> = options.vector(reshape_options::NEW_SHAPE)?;
            // They also spell a scalar `[0]`.
            let shape = Tensor::vector(if sizes == [0] { Vec::new() } else { sizes });
            let ty = shape.ty();
            op.operands.truncate(1);
            op.operands.push(self.source(tensmith_ir::builtin::constant(shape, ty), region));
        }
        Ok(())
    }

    /// The value of a tensor. One that no operator has given is brought in at its first use.
    fn value(&mut self, index: i32, scope: &mut Scope) -> Result<Value> {
        if index == ABSENT {
            return Ok(self.source(NewOp::new(&NO_VALUE).results([Type::None]), scope.region));
        }
        if let Some(value) = item(&scope.values, index, "tensor")? {
            return Ok(*value);
        }
        let tensor = scope.tensors[index as usize];
        let location = tensor::location(tensor)?;
        let op =
            self.stored(tensor, &scope.tensors)?.ok_or_else(|| damaged!("nothing gives the tensor at {location}"))?;
        Ok(*scope.values[index as usize].insert(self.source(op.at(location), scope.region)))
    }

    /// Appends an op that has one result.
    fn source(&mut self, op: NewOp, region: Region) -> Value {
        let op = self.module.insert(Position::End(region), op);
        self.module[op].results()[0]
    }
}
