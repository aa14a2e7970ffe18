//! A file's tensors and operators by their indices, for callers that go by those as LiteRT's interpreter does.

use tensmith_ir::flatbuffer::Table;
use tensmith_ir::{Region, TensorType, Value};

use super::{Reader, Result, buffer_bytes, item, tensor};
use crate::builtins::{Builtin, Kind, foreign_name};
use crate::schema::{self, CUSTOM, DENSIFY, operator, operator_code, sub_graph};

/// The subgraphs of a file, in order.
pub type Contents = Vec<SubgraphEntry>;

/// One subgraph. Its inputs and outputs, and those of its operators, index its tensors.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct SubgraphEntry {
    pub name: String,
    /// The keys of the signatures that call it.
    pub signatures: Vec<String>,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub tensors: Vec<TensorEntry>,
    pub operators: Vec<OperatorEntry>,
}

/// One tensor.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct TensorEntry {
    pub name: String,
    pub ty: TensorType,
    /// Its sizes until an input is resized. The type may leave some open.
    pub shape: Vec<i32>,
    /// The size of its buffer, if it is a constant.
    pub stored_bytes: usize,
    /// Whether an op keeps its state in it.
    pub is_variable: bool,
    /// What it is in the module, if anything uses it.
    pub value: Option<Value>,
}

/// One operator. An operand that it does without is -1.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct OperatorEntry {
    /// LiteRT's name, such as `CONV_2D`, or a custom op's own.
    pub name: String,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    /// The subgraphs that it runs.
    pub calls: Vec<i32>,
}

/// Where a subgraph went in the module.
pub struct Places {
    pub region: Region,
    /// One for each tensor.
    pub values: Vec<Option<Value>>,
}

impl Reader<'_> {
    pub(super) fn contents_of_file(&self) -> Result<Contents> {
        (0..).zip(&self.subgraphs).map(|(index, &table)| self.subgraph_entry(table, self.places.get(&index))).collect()
    }

    fn subgraph_entry(&self, subgraph: Table, places: Option<&Places>) -> Result<SubgraphEntry> {
        let function = self.module.functions().find(|it| places.is_some_and(|places| places.region == it.body));
        let signatures = function.iter().flat_map(|function| function.signatures(&self.module));
        let tensor_entry = |(index, table)| self.tensor_entry(table, places.and_then(|places| places.values[index]));
        let operators = subgraph.tables(sub_graph::OPERATORS)?.into_iter().map(|table| self.operator_entry(table));
        Ok(SubgraphEntry {
            name: subgraph.string(sub_graph::NAME)?.to_string(),
            signatures: signatures.map(|signature| signature.key.into()).collect(),
            inputs: subgraph.vector(sub_graph::INPUTS)?,
            outputs: subgraph.vector(sub_graph::OUTPUTS)?,
            tensors: subgraph
                .tables(sub_graph::TENSORS)?
                .into_iter()
                .enumerate()
                .map(tensor_entry)
                .collect::<Result<_>>()?,
            operators: operators.collect::<Result<_>>()?,
        })
    }

    fn tensor_entry(&self, table: Table, value: Option<Value>) -> Result<TensorEntry> {
        let buffer = *item(&self.buffers, table.scalar(schema::tensor::BUFFER, 0)?, "buffer")?;
        let known = value.and_then(|value| self.module.tensor_type(value)).cloned();
        Ok(TensorEntry {
            name: table.string(schema::tensor::NAME)?.to_string(),
            ty: known.map_or_else(|| tensor::declared_type(table).or_else(|_| tensor::stored_type(table)), Ok)?,
            shape: table.vector(schema::tensor::SHAPE)?,
            stored_bytes: buffer_bytes(self.file, buffer)?.len(),
            is_variable: table.flag(schema::tensor::IS_VARIABLE)?,
            value,
        })
    }

    fn operator_entry(&self, table: Table) -> Result<OperatorEntry> {
        let name = match self.code_of(table)? {
            (entry, CUSTOM) => entry.string(operator_code::CUSTOM_CODE)?.to_string(),
            (_, DENSIFY) => "DENSIFY".into(),
            (_, code) => {
                let name = Builtin::with_code(code).map_or_else(|| foreign_name(code), |builtin| builtin.name.into());
                name.trim_start_matches("tfl.").replace('.', "_").to_uppercase()
            }
        };
        let builtin = Builtin::with_code(self.code_of(table)?.1);
        let options = builtin.map(|builtin| table.table(builtin.options_slots().1)).transpose()?.flatten();
        let fields = builtin
            .iter()
            .flat_map(|builtin| builtin.fields)
            .filter(|field| matches!(field.kind, Kind::Region | Kind::Function));
        let calls = fields.map(|field| options.map_or(Ok(0), |options| options.scalar(field.slot, 0)));
        let (inputs, outputs) = (table.vector(operator::INPUTS)?, table.vector(operator::OUTPUTS)?);
        Ok(OperatorEntry { name, inputs, outputs, calls: calls.collect::<std::result::Result<_, _>>()? })
    }
}
