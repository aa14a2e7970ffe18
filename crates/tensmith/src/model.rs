//! A model of any format, opened as core ops.

use std::path::Path;
use std::str::FromStr;

use tensmith_ir::{Dim, Function, Module, Shape, Signature, SmolStr, TensorType, Type};

use crate::error::quoted;
use crate::pipeline::Pipeline;
use crate::{Error, Escapes, Format, Result, Source, source};

/// The signature that a runtime takes when none is named.
pub(crate) const DEFAULT_SIGNATURE: &str = "serving_default";

/// Which parts of a model to open, and for which inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenOptions {
    /// The signatures to keep. With none, all are kept.
    pub signatures: Vec<String>,
    /// The tags of a SavedModel's graph. With none, it is the only graph, or the one tagged `serve`.
    pub tags: Vec<String>,
    /// The tensors of a GraphDef to feed, as `node` or `node:index`. With none, they are its placeholders.
    pub inputs: Vec<String>,
    /// The tensors of a GraphDef to compute. With none, they are the nodes that nothing reads.
    pub outputs: Vec<String>,
    /// New names for the inputs of a model with one signature, in order. With none, they keep theirs.
    pub input_names: Vec<String>,
    /// The same for its outputs.
    pub output_names: Vec<String>,
    /// Sizes for inputs that the model leaves open.
    pub input_shapes: Vec<InputShape>,
    /// Which TensorFlow ops may be left to kernels that the app brings.
    pub escapes: Escapes,
}

/// The shape of the inputs that have a name. It parses from `NAME=1,224,224,3`, where `?` or `-1` stays open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct InputShape {
    pub name: String,
    pub sizes: Vec<Option<u32>>,
}

impl FromStr for InputShape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || Error::Usage("write a name and sizes, as in image=1,224,224,3".into());
        let (name, sizes) = text.rsplit_once('=').ok_or_else(invalid)?;
        let size = |size: &str| match size.trim() {
            "?" | "-1" | "None" => Ok(None),
            number => number.parse().ok().filter(|&size| size <= i32::MAX as u32).map(Some).ok_or_else(invalid),
        };
        Ok(Self { name: name.into(), sizes: sizes.split_terminator(',').map(size).collect::<Result<_>>()? })
    }
}

/// A model as imported: lowered to core ops with its variables frozen, but not optimized.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) format: Format,
    pub(crate) source: Source,
    pub(crate) module: Module,
    /// Whether it has all of its source's signatures and open sizes.
    pub(crate) is_whole: bool,
}

impl Model {
    /// Opens a SavedModel, a Keras file, a GraphDef, a .tflite file or MLIR text, whichever the content is.
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        Self::open_in(&mut Pipeline::new(&mut |_| {}), path.into(), options)
    }

    /// Like [`open`](Self::open), for a file that may be in memory.
    pub fn read(source: impl Into<Source>, options: &OpenOptions) -> Result<Self> {
        Self::open_in(&mut Pipeline::new(&mut |_| {}), source.into(), options)
    }

    pub(crate) fn open_in(pipeline: &mut Pipeline, source: Source, options: &OpenOptions) -> Result<Self> {
        let (source, (format, module)) = pipeline.stage("read", || {
            let source = source.located()?;
            read(&source, options).map(|read| (source, read))
        })?;
        require_ranks(&module)?;
        let is_whole = options.signatures.is_empty() && options.input_shapes.is_empty();
        Ok(Self { format, source, is_whole, module: pipeline.import(module, options.escapes)? })
    }
}

/// The chosen signatures of a model in its own dialect, with their inputs' shapes set.
pub(crate) fn read(source: &Source, options: &OpenOptions) -> Result<(Format, Module)> {
    let (format, mut module) = source::read(source, options)?;
    choose_parts(&mut module, format, &source.path, options)?;
    Ok((format, module))
}

pub(crate) fn choose_parts(module: &mut Module, format: Format, path: &Path, options: &OpenOptions) -> Result<()> {
    source::check_options(format, path, options)?;
    if format == Format::Mlir {
        adopt_mlir(module)?;
    }
    if format != Format::SavedModel {
        tensmith_ir::verify(module)?;
        imply_signature(module, path)?;
        keep_signatures(module, &options.signatures)?;
    }
    rename_edges(module, options)?;
    options.input_shapes.iter().try_for_each(|shape| set_input_shape(module, shape))
}

fn rename_edges(module: &mut Module, OpenOptions { input_names, output_names, .. }: &OpenOptions) -> Result<()> {
    if input_names.is_empty() && output_names.is_empty() {
        return Ok(());
    }
    let [(function, _)] = Vec::from_iter(module.entry_points())[..] else {
        return Err(Error::Usage("only one signature can be given new names; choose it with `--signature`".into()));
    };
    let renamed = |old: &[SmolStr], new: &[String]| match rustc_hash::FxHashSet::from_iter(new).len() {
        0 => Ok(old.to_vec()),
        distinct if distinct == new.len() && distinct == old.len() => Ok(new.iter().map(Into::into).collect()),
        _ => Err(Error::Usage(format!("give one distinct new name for each of {}", quoted(old)))),
    };
    let mut signatures = function.signatures(module);
    for Signature { inputs, outputs, .. } in &mut signatures {
        (*inputs, *outputs) = (renamed(inputs, input_names)?, renamed(outputs, output_names)?);
    }
    function.set_signatures(module, &signatures);
    Ok(())
}

/// Rewrites `tf` and `tfl` ops from the form that upstream's text has into the one that the readers give.
pub(crate) fn adopt_mlir(module: &mut Module) -> Result<()> {
    tensmith_structure::dissolve_clusters(module)?;
    tensmith_tensorflow::adopt_mlir(module, DEFAULT_SIGNATURE);
    tensmith_tflite::adopt_mlir(module);
    Ok(())
}

/// Makes `main`, or else the first public function, the entry point of a module that names none.
pub(crate) fn imply_signature(module: &mut Module, path: &Path) -> Result<()> {
    tensmith_stablehlo::name_entry_point(module, DEFAULT_SIGNATURE);
    if module.entry_points().next().is_some() {
        return Ok(());
    }
    let function = module.function("main").or_else(|| module.functions().find(|function| !function.is_private(module)));
    let function =
        function.ok_or_else(|| Error::Format { path: path.into(), cause: "it has no public function".into() })?;
    let names =
        |prefix: &str, count: usize| (0..count).map(|index| SmolStr::new(format!("{prefix}_{index}"))).collect();
    let inputs = names("input", module.arguments(function.body).len());
    let outputs = names("output", module.yielded(function.body).len());
    function.set_signatures(module, &[Signature { key: DEFAULT_SIGNATURE.into(), inputs, outputs }]);
    Ok(())
}

/// Leaves public only the functions that have one of `keys`, or any signature if there are no keys.
fn keep_signatures(module: &mut Module, keys: &[String]) -> Result<()> {
    keys.iter().try_for_each(|key| find_signature(module, Some(key)).map(drop))?;
    for function in module.functions().collect::<Vec<_>>() {
        let mut kept = function.signatures(module);
        kept.retain(|signature| keys.is_empty() || keys.iter().any(|key| signature.key == key));
        if kept.is_empty() { function.make_private(module) } else { function.set_signatures(module, &kept) }
    }
    Ok(())
}

/// The signature with that key, or else `serving_default`, or else the first.
pub(crate) fn find_signature(module: &Module, key: Option<&str>) -> Result<(Function, Signature)> {
    let all = Vec::from_iter(module.signatures());
    let found = all.iter().find(|(_, signature)| signature.key == key.unwrap_or(DEFAULT_SIGNATURE));
    found.or(all.first().filter(|_| key.is_none())).cloned().ok_or_else(|| {
        let (key, keys) = (key.unwrap_or(DEFAULT_SIGNATURE), quoted(all.iter().map(|(_, signature)| &signature.key)));
        Error::Usage(format!("the model has no signature `{key}`; it has {keys}"))
    })
}

fn set_input_shape(module: &mut Module, InputShape { name, sizes }: &InputShape) -> Result<()> {
    let named = |(function, signature): (Function, Signature)| {
        signature.inputs.into_iter().zip(module.arguments(function.body).to_vec())
    };
    let (matching, others): (Vec<_>, Vec<_>) = module.entry_points().flat_map(named).partition(|(own, _)| own == name);
    if matching.is_empty() {
        let names = quoted(others.iter().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>());
        return Err(Error::Usage(format!("the model has no input `{name}`; it has {names}")));
    }
    let asked: Shape = sizes.iter().map(|size| size.map_or(Dim::Unknown, |size| Dim::Fixed(size.into()))).collect();
    // Signatures may share a name but not a shape, so it is enough that it fits one of them.
    let shaped = |&(_, argument): &(SmolStr, _)| match module.ty(argument) {
        Type::Tensor(declared) => Some((argument, declared.with_shape(declared.shape.unify(&asked)?))),
        Type::Unranked(element) => Some((argument, TensorType::new(element.clone(), asked.clone()))),
        _ => None,
    };
    let fitting: Vec<_> = matching.iter().filter_map(shaped).collect();
    if fitting.is_empty() {
        let shapes: Vec<_> =
            matching.iter().filter_map(|(_, input)| Some(module.tensor_type(*input)?.shape.to_string())).collect();
        return Err(Error::Usage(format!(
            "input `{name}` has the shape {}, which {asked} does not fit",
            shapes.join(" or ")
        )));
    }
    fitting.into_iter().for_each(|(argument, ty)| module.set_type(argument, ty));
    Ok(())
}

/// Refuses a model with an input of unknown rank, which nothing could be inferred from.
fn require_ranks(module: &Module) -> Result<()> {
    for (function, signature) in module.entry_points() {
        let mut inputs = signature.inputs.iter().zip(module.arguments(function.body));
        if let Some((name, _)) = inputs.find(|(_, argument)| module.tensor_type(**argument).is_none()) {
            let advice = format!("give it one, as in `--input-shape {name}=1,?,3`");
            return Err(Error::Usage(format!(
                "input `{name}` of signature `{}` has no shape; {advice}",
                signature.key
            )));
        }
    }
    Ok(())
}

pub(crate) fn has_quantized_ops(module: &Module) -> bool {
    module.walk(module.body()).into_iter().any(|op| module.is_quantized(op))
}
