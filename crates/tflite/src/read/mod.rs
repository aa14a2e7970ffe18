//! Reads a .tflite file as a module of core ops.

mod contents;
mod options;
mod sparse;
mod subgraph;
mod tensor;
mod variables;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::flatbuffer::{FlatBuffer, Table};
use tensmith_ir::{Function, Module, Signature, SmolStr};

use self::contents::Places;
pub use self::contents::{Contents, OperatorEntry, SubgraphEntry, TensorEntry};
use crate::ReadError;
use crate::error::damaged;
use crate::names::make_unique;
use crate::schema::{self, Slot, buffer, model, signature_def, sub_graph, tensor_map};

type Result<T> = std::result::Result<T, ReadError>;

/// Whether `bytes` begin as a .tflite file does.
pub fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(schema::IDENTIFIER.as_bytes())
}

/// Reads a model whose weights stay in `bytes`.
///
/// Each subgraph that has signatures becomes a public function. A file without any gets `serving_default` for its first subgraph, with
/// the tensors' names. An operator that has no core op becomes a foreign op, without its options. The types are the
/// file's own: the module is neither verified nor refined.
pub fn read(bytes: Bytes) -> Result<Module> {
    read_and(bytes, |_| Ok(())).map(|(module, ())| module)
}

/// Like [`read`], and lists the file's tensors and operators by their indices.
pub fn read_with_contents(bytes: Bytes) -> Result<(Module, Contents)> {
    read_and(bytes, |reader| reader.contents_of_file())
}

fn read_and<T>(bytes: Bytes, also: impl FnOnce(&Reader) -> Result<T>) -> Result<(Module, T)> {
    if !is_tflite(&bytes) {
        return Err(ReadError::NotTflite);
    }
    let file = FlatBuffer::new(&bytes);
    let root = file.root()?;
    let version = root.scalar(model::VERSION, 0u32)?;
    if version != schema::VERSION {
        return Err(ReadError::Unsupported(format!("version {version} of the .tflite schema")));
    }
    let mut reader = Reader {
        module: Module::default(),
        bytes: &bytes,
        file: &file,
        operator_codes: root.tables(model::OPERATOR_CODES)?,
        subgraphs: root.tables(model::SUBGRAPHS)?,
        buffers: root.tables(model::BUFFERS)?,
        symbols: FxHashSet::default(),
        initializers: FxHashMap::default(),
        places: FxHashMap::default(),
        depth: 0,
    };
    let mut signatures = Vec::new();
    for table in root.tables(model::SIGNATURE_DEFS)? {
        let index = table.scalar(signature_def::SUBGRAPH_INDEX, 0)?;
        signatures.push((index, stored_signature(table, *item(&reader.subgraphs, index, "subgraph")?)?));
    }
    if signatures.is_empty() {
        signatures.push((0, implied_signature(*item(&reader.subgraphs, 0, "subgraph")?)?));
    }
    signatures.sort_by_key(|&(index, _)| index);
    for twins in
        signatures.chunk_by(|(a, own), (b, other)| (a, &own.inputs, &own.outputs) == (b, &other.inputs, &other.outputs))
    {
        let signatures: Vec<_> = twins.iter().map(|(_, signature)| signature.clone()).collect();
        reader.function(twins[0].0, &signatures[0].key)?.set_signatures(&mut reader.module, &signatures);
    }
    variables::infer_held_types(&mut reader.module);
    let other = also(&reader)?;
    Ok((reader.module, other))
}

/// A module in the making, and the tables of the file that others refer to by index.
struct Reader<'a> {
    module: Module,
    bytes: &'a Bytes,
    file: &'a FlatBuffer<'a>,
    operator_codes: Vec<Table<'a>>,
    subgraphs: Vec<Table<'a>>,
    buffers: Vec<Table<'a>>,
    /// The names of the functions so far.
    symbols: FxHashSet<SmolStr>,
    /// The functions that run once, by their subgraphs.
    initializers: FxHashMap<i32, SmolStr>,
    /// For each subgraph that has been read, what became of its parts the first time.
    places: FxHashMap<i32, Places>,
    /// How many subgraphs are being read, each for an operator of the one before.
    depth: usize,
}

impl Reader<'_> {
    /// Adds a subgraph as a public function, with `name` or one like it.
    fn function(&mut self, subgraph: i32, name: &str) -> Result<Function> {
        let mut symbol = SmolStr::from(name);
        while !self.symbols.insert(symbol.clone()) {
            symbol = format!("{symbol}_{}", self.symbols.len()).into();
        }
        let function = self.module.add_function(symbol, []);
        let results = self.subgraph(subgraph, function.body)?;
        function.finish(&mut self.module, results);
        Ok(function)
    }

    /// The name of the private function for a subgraph that runs once.
    fn initializer(&mut self, subgraph: i32) -> Result<SmolStr> {
        if !self.initializers.contains_key(&subgraph) {
            let name = item(&self.subgraphs, subgraph, "subgraph")?.string(sub_graph::NAME)?;
            let function = self.function(subgraph, if name.is_empty() { "initialize" } else { &name })?;
            function.make_private(&mut self.module);
            self.initializers.insert(subgraph, function.name(&self.module).into());
        }
        Ok(self.initializers[&subgraph].clone())
    }
}

/// The bytes of a buffer, which lie inside the FlatBuffer or after it.
pub(crate) fn buffer_bytes<'a>(file: &FlatBuffer<'a>, table: Table<'a>) -> Result<&'a [u8]> {
    Ok(match table.scalar(buffer::OFFSET, 0u64)? {
        0 | 1 => table.bytes(buffer::DATA)?,
        offset => file.slice(offset as usize, table.scalar(buffer::SIZE, 0u64)? as usize)?,
    })
}

/// The entry of `list` that the file refers to by `index`.
pub(crate) fn item<'a, T>(list: &'a [T], index: i32, what: &str) -> Result<&'a T> {
    usize::try_from(index).ok().and_then(|index| list.get(index)).ok_or_else(|| damaged!("there is no {what} {index}"))
}

/// The names of a signature, in the order of its subgraph's inputs and outputs.
fn stored_signature(signature: Table, subgraph: Table) -> Result<Signature> {
    let names = |entries: Slot, tensors: Slot| {
        // A tensor that is given twice has two names.
        let mut names = FxHashMap::<i32, Vec<SmolStr>>::default();
        for entry in signature.tables(entries)?.iter().rev() {
            let tensor = entry.scalar(tensor_map::TENSOR_INDEX, 0)?;
            names.entry(tensor).or_default().push(entry.string(tensor_map::NAME)?.into());
        }
        edge_names(subgraph, tensors, |tensor| names.get_mut(&tensor)?.pop())
    };
    Ok(Signature {
        key: signature.string(signature_def::SIGNATURE_KEY)?.into(),
        inputs: names(signature_def::INPUTS, sub_graph::INPUTS)?,
        outputs: names(signature_def::OUTPUTS, sub_graph::OUTPUTS)?,
    })
}

fn implied_signature(subgraph: Table) -> Result<Signature> {
    Ok(Signature {
        key: "serving_default".into(),
        inputs: edge_names(subgraph, sub_graph::INPUTS, |_| None)?,
        outputs: edge_names(subgraph, sub_graph::OUTPUTS, |_| None)?,
    })
}

/// Distinct names for a subgraph's inputs or outputs: those that `given` has, and otherwise the tensors' own.
fn edge_names(subgraph: Table, edge: Slot, mut given: impl FnMut(i32) -> Option<SmolStr>) -> Result<Vec<SmolStr>> {
    let tensors = subgraph.tables(sub_graph::TENSORS)?;
    let name = |index| match given(index) {
        Some(name) => Ok(name),
        None => Ok(tensor::location(*item(&tensors, index, "tensor")?)?.name().unwrap_or("tensor").into()),
    };
    let mut names: Vec<_> = subgraph.vector(edge)?.into_iter().map(name).collect::<Result<_>>()?;
    let in_order = 0..names.len();
    make_unique(&mut names, '_', in_order);
    Ok(names)
}
