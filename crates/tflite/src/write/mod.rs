//! Writes a module of builtin ops as a .tflite file.
//!
//! The FlatBuffer's tables come first, and are built in memory. The buffers follow them, each aligned, and are not
//! read until they are streamed to their places.

mod aliases;
mod buffers;
mod constant;
pub(crate) mod flatbuffer;
mod options;
mod sparse;
mod stream;
mod subgraph;
mod tensor;

use bytes::Bytes;
use tensmith_ir::{Module, OpId, Region, Signature, SmolStr, Tensor};
use tensmith_ops::FullyConnected;

use self::buffers::Buffers;
use self::flatbuffer::{Builder, Datum, Offset};
pub use self::stream::ModelFile;
use crate::builtins::{Builtin, Need, Usage};
use crate::schema::{self, metadata, model, operator_code, signature_def, tensor_map};
use crate::{Metadata, Release, WriteError};

/// The size that a FlatBuffer's 32-bit offsets can span.
const MAX_FLATBUFFER: u64 = i32::MAX as u64;

/// The choices that a module leaves to the writer.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// Whether to store pruned weights without their zeros, where that is smaller and LiteRT runs it. Some must be.
    pub sparse: bool,
    /// What the file carries for the app.
    pub metadata: Metadata,
}

/// Lays out the file for `module`. The same module always gives the same bytes.
///
/// The public functions become the first subgraphs, in order. Every op that they reach must be a constant, a custom op
/// or a [builtin](crate::is_builtin), and a region may use nothing from outside it but constants.
pub fn lay_out(module: &Module, options: &WriteOptions) -> Result<ModelFile, WriteError> {
    lay_out_within(module, options, MAX_FLATBUFFER)
}

/// Lays out a file whose buffers are part of the FlatBuffer if that then takes at most `limit` bytes.
pub(crate) fn lay_out_within(module: &Module, options: &WriteOptions, limit: u64) -> Result<ModelFile, WriteError> {
    let module = &*aliases::separate(module)?;
    let public = module.functions().filter(|function| !function.is_private(module));
    let subgraphs = public.map(|function| Subgraph {
        region: function.body,
        name: function.name(module).into(),
        signatures: function.signatures(module),
    });
    let mut writer = Writer { stores_sparse: options.sparse, ..Writer::new(module, subgraphs.collect()) };
    if writer.subgraphs.is_empty() {
        return Err(WriteError::NoFunction);
    }
    let mut subgraphs = Vec::new();
    while subgraphs.len() < writer.subgraphs.len() {
        subgraphs.push(writer.subgraph(subgraphs.len())?);
    }
    if options.sparse && !writer.has_sparse {
        return Err(WriteError::NothingSparse);
    }
    writer.finish(&subgraphs, &options.metadata, limit)
}

/// The first release of the runtime that has an op in the version that it would be written in, if it is a builtin.
pub fn first_release(module: &Module, op: OpId) -> Option<Release> {
    let builtin = Builtin::named(module[op].name())?;
    let options = Writer::new(module, Vec::new()).options(builtin, op).ok()?;
    // No version of an operator marks the arrival of these forms.
    let has = |need: Need| need.holds(&Usage { module, op: &module[op], set_fields: &[] });
    if has(Need::HYBRID_INT4) || (module.is::<FullyConnected>(op) && has(Need::PerChannel)) {
        return Some(Release::TESTED);
    }
    Some(Release::first_with(builtin.name, builtin.version(module, op, &options)))
}

/// A region that is, or is to be, written.
#[derive(Clone)]
struct Subgraph {
    region: Region,
    name: SmolStr,
    signatures: Vec<Signature>,
}

/// What a runtime finds an operator's kernel by.
#[derive(PartialEq)]
struct Code {
    builtin: i32,
    version: i32,
    custom: Option<SmolStr>,
}

/// The tables so far, and the lists that they refer to by index.
struct Writer<'m> {
    module: &'m Module,
    builder: Builder,
    buffers: Buffers,
    /// It grows as ops with regions are met.
    subgraphs: Vec<Subgraph>,
    operator_codes: Vec<Code>,
    signatures: Vec<Offset>,
    stores_sparse: bool,
    has_sparse: bool,
}

impl<'m> Writer<'m> {
    fn new(module: &'m Module, subgraphs: Vec<Subgraph>) -> Self {
        let (builder, buffers) = (Builder::default(), Buffers::default());
        Self {
            module,
            builder,
            buffers,
            subgraphs,
            operator_codes: Vec::new(),
            signatures: Vec::new(),
            stores_sparse: false,
            has_sparse: false,
        }
    }

    /// The index of the subgraph for a region of `op`, which is written later.
    fn region_index(&mut self, op: OpId, region: Region, role: &str) -> usize {
        let owner = self.module[op].location().name().unwrap_or(self.module[op].name());
        self.subgraphs.push(Subgraph { region, name: format!("{owner}/{role}").into(), signatures: Vec::new() });
        self.subgraphs.len() - 1
    }

    /// The index of the subgraph for the function called `name`, which may be written later.
    fn function_index(&mut self, name: &str) -> Option<usize> {
        let region = self.module.function(name)?.body;
        Some(self.subgraphs.iter().position(|subgraph| subgraph.region == region).unwrap_or_else(|| {
            self.subgraphs.push(Subgraph { region, name: name.into(), signatures: Vec::new() });
            self.subgraphs.len() - 1
        }))
    }

    fn operator_code_index(&mut self, code: Code) -> usize {
        self.operator_codes.iter().position(|known| *known == code).unwrap_or_else(|| {
            self.operator_codes.push(code);
            self.operator_codes.len() - 1
        })
    }

    /// Records the signature of a subgraph whose inputs and outputs are those tensors.
    fn add_signature(&mut self, signature: &Signature, subgraph: usize, inputs: &[i32], outputs: &[i32]) {
        let builder = &mut self.builder;
        let [inputs, outputs] = [(&signature.inputs, inputs), (&signature.outputs, outputs)].map(|(names, tensors)| {
            let entries = names.iter().zip(tensors).map(|(name, &tensor)| {
                let name = builder.string(name);
                builder.table([(tensor_map::NAME, name), (tensor_map::TENSOR_INDEX, Datum::I32(tensor))])
            });
            let entries: Vec<_> = entries.collect();
            builder.tables(&entries)
        });
        let key = builder.string(&signature.key);
        self.signatures.push(builder.table([
            (signature_def::INPUTS, inputs),
            (signature_def::OUTPUTS, outputs),
            (signature_def::SIGNATURE_KEY, key),
            (signature_def::SUBGRAPH_INDEX, Datum::index(subgraph)),
        ]));
    }

    fn finish<'a>(self, subgraphs: &[Offset], carried: &'a Metadata, limit: u64) -> Result<ModelFile, WriteError> {
        let Self { mut builder, mut buffers, operator_codes, signatures, .. } = self;
        let operator_codes = operator_codes.into_iter().map(|Code { builtin, version, custom }| {
            let custom = custom.map(|name| (operator_code::CUSTOM_CODE, builder.string(&name)));
            builder.table(custom.into_iter().chain([
                (operator_code::VERSION, Datum::I32(version)),
                (operator_code::BUILTIN_CODE, Datum::I32(builtin)),
                (operator_code::DEPRECATED_BUILTIN_CODE, Datum::Byte(builtin.min(i8::MAX.into()) as u8)),
            ]))
        });
        let operator_codes: Vec<_> = operator_codes.collect();
        let mut fields = vec![
            (model::VERSION, Datum::I32(schema::VERSION as i32)),
            (model::OPERATOR_CODES, builder.tables(&operator_codes)),
            (model::SUBGRAPHS, builder.tables(subgraphs)),
            (model::DESCRIPTION, builder.string("Converted by tensmith.")),
            (model::SIGNATURE_DEFS, builder.tables(&signatures)),
        ];
        let stored = |(name, contents): &'a (String, Bytes)| {
            (name.as_str(), buffers.index_of_encoded(&Tensor::vector(contents.to_vec())))
        };
        let mut entries: Vec<(&str, usize)> = carried.entries.iter().map(stored).collect();
        let (mut tables, tail) = buffers.reserve(&mut builder, limit);
        if !tail.is_inside {
            entries.push(("buffer_location", tables.len()));
            let data = builder.vector(b"outside flatbuffers");
            tables.push(builder.table([(schema::buffer::DATA, data)]));
        }
        let entries = entries.into_iter().map(|(name, buffer)| {
            let name = builder.string(name);
            builder.table([(metadata::NAME, name), (metadata::BUFFER, Datum::index(buffer))])
        });
        let entries: Vec<_> = entries.collect();
        fields.push((model::METADATA, builder.tables(&entries)));
        fields.push((model::BUFFERS, builder.tables(&tables)));
        let root = builder.table(fields);
        tail.follow(builder.finish(root, schema::IDENTIFIER), &carried.files)
    }
}
