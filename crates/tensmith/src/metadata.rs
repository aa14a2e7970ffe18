//! The metadata of a converted file: what its source had, and the labels, normalization and files that are added.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytes::Bytes;
use tensmith_ir::{DType, Module, SmolStr, TensorType, Value, map_file};
use tensmith_tflite::{Description, EdgeDescription, Labels, Metadata, Pixels};

use crate::error::quoted;
use crate::source::read_text;
use crate::{DataSource, Error, Format, Model, Result, Source};

/// What to tell apps of a model with one signature, in the format that Android Studio and MediaPipe read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetadataOptions {
    /// Files with a label on each line, each for the output that it names, or for the only one.
    pub labels: Vec<DataSource>,
    /// Which inputs are images, and what is done to their pixels.
    pub normalizations: Vec<Normalization>,
    /// Other files to carry.
    pub attachments: Vec<PathBuf>,
    /// Whether to leave out the metadata of a .tflite source.
    pub drop_source: bool,
}

/// An input that is `(pixel - mean) / scale`. It parses from `[INPUT=]MEAN,.../SCALE,...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    /// It may go unnamed if it is the only one.
    pub input: Option<String>,
    /// One number, or one for each channel.
    pub mean: Vec<f32>,
    /// One number, or one for each channel.
    pub scale: Vec<f32>,
}

impl FromStr for Normalization {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (input, numbers) = text.rsplit_once('=').map_or((None, text), |(input, rest)| (Some(input.into()), rest));
        let list = |text: &str| text.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<f32>>>();
        let parsed = numbers
            .split_once('/')
            .and_then(|(mean, scale)| Some(Self { input, mean: list(mean)?, scale: list(scale)? }));
        parsed.ok_or_else(|| Error::Usage("write a mean and a scale, as in 127.5/127.5 or 124,116,104/58,57,57".into()))
    }
}

impl MetadataOptions {
    /// The metadata for a model that has its edges in their final order.
    pub(crate) fn resolve(&self, Model { format, source, module, .. }: &Model) -> Result<Metadata> {
        let mut metadata = match (format, self.drop_source) {
            (Format::Tflite, false) => inherited(source, module)?,
            (Format::Tflite, true) | (_, false) => Metadata::default(),
            (_, true) => {
                return Err(Error::Usage("only a .tflite source has metadata; leave out `--drop-metadata`".into()));
            }
        };
        if self.labels.is_empty() && self.normalizations.is_empty() && self.attachments.is_empty() {
            return Ok(metadata);
        } else if metadata.describes_edges() {
            return Err(Error::Usage("the source has metadata of its own; `--drop-metadata` replaces it".into()));
        }
        let all = Vec::from_iter(module.signatures());
        let [(function, signature)] = &all[..] else {
            return Err(Error::Usage(format!(
                "metadata describes one signature, and MediaPipe loads no file with more; choose among {} with `--signature`",
                quoted(all.iter().map(|(_, signature)| &signature.key))
            )));
        };
        let undescribed = |names: &[SmolStr]| -> Vec<_> {
            names.iter().map(|name| EdgeDescription { name: name.to_string(), ..Default::default() }).collect()
        };
        let (mut inputs, mut outputs) = (undescribed(&signature.inputs), undescribed(&signature.outputs));
        for normalization in &self.normalizations {
            let values = module.arguments(function.body);
            let (edge, ty) = find("input", normalization.input.as_deref(), &mut inputs, values, module)?;
            edge.pixels = Some(normalization.pixels(&edge.name, ty)?);
        }
        for DataSource { name, path } in &self.labels {
            let (edge, ty) = find("output", name.as_deref(), &mut outputs, module.yielded(function.body), module)?;
            edge.labels = Some(labels(path, &edge.name, ty, &mut metadata)?);
        }
        let files =
            self.attachments.iter().map(|path| attach(path, map_file(path)?, &mut metadata)).collect::<Result<_>>()?;
        let name = source.path.file_stem().unwrap_or("model".as_ref()).to_string_lossy().into_owned();
        metadata.describe(&Description { name, inputs, outputs, files });
        Ok(metadata)
    }
}

/// The metadata of a .tflite file, if it is still true of `module`.
fn inherited(source: &Source, module: &Module) -> Result<Metadata> {
    let (bytes, unreadable) = (source.bytes()?, |cause| Error::Tflite { path: source.path.clone(), cause });
    let metadata = Metadata::read(&bytes).map_err(unreadable)?;
    let edges = |module: &Module| module.entry_points().next().map(|(_, first)| (first.inputs, first.outputs));
    if metadata.describes_edges() && edges(&tensmith_tflite::read(bytes).map_err(unreadable)?) != edges(module) {
        return Err(Error::Usage(
            "the source's metadata goes by the order of its first signature's inputs and outputs, which these \
             options change; `--drop-metadata` leaves it out"
                .into(),
        ));
    }
    Ok(metadata)
}

/// The edge that is called `name`, or the only one, which must not be described yet.
fn find<'a>(
    kind: &str,
    name: Option<&str>,
    edges: &'a mut [EdgeDescription],
    values: &[Value],
    module: &'a Module,
) -> Result<(&'a mut EdgeDescription, &'a TensorType)> {
    let names = quoted(edges.iter().map(|edge| &edge.name));
    let at = edges.iter().position(|edge| name.map_or(edges.len() == 1, |name| name == edge.name));
    let Some((at, ty)) = at.and_then(|at| Some((at, module.tensor_type(values[at])?))) else {
        return Err(Error::Usage(format!(
            "say which {kind} the metadata is for, as in `NAME=...`; the model has {names}"
        )));
    };
    if edges[at].pixels.is_some() || edges[at].labels.is_some() {
        return Err(Error::Usage(format!("{kind} `{}` is described twice", edges[at].name)));
    }
    Ok((&mut edges[at], ty))
}

impl Normalization {
    fn pixels(&self, input: &str, ty: &TensorType) -> Result<Pixels> {
        let refuse = |cause: &str| Error::Usage(format!("input `{input}` is {ty}, {cause}"));
        let channels =
            ty.shape.get(3).and_then(|size| size.fixed()).filter(|&size| ty.shape.rank() == 4 && matches!(size, 1 | 3));
        let channels =
            channels.ok_or_else(|| refuse("but metadata has only images of 1 or 3 channels, which come last"))?;
        let (mean, scale) = (&self.mean, &self.scale);
        if [mean, scale].iter().any(|numbers| numbers.len() != 1 && numbers.len() != channels as usize) {
            return Err(refuse("so `--normalization` takes one mean and scale, or one for each channel"));
        } else if mean.iter().chain(scale).any(|number| !number.is_finite()) || scale.iter().any(|&scale| scale < 1.0) {
            return Err(refuse(
                "and its scale divides pixels that run from 0 to 255, so it must be finite and at least 1",
            ));
        }
        // Readers want as many of one as of the other.
        let spread = |numbers: &[f32]| numbers.iter().copied().cycle().take(mean.len().max(scale.len())).collect();
        Ok(Pixels { is_grey: channels == 1, mean: spread(mean), scale: spread(scale) })
    }
}

/// Attaches the labels of an output's scores, or of its values if those are class numbers.
fn labels(path: &Path, output: &str, ty: &TensorType, metadata: &mut Metadata) -> Result<Labels> {
    // Apps read lines of UTF-8.
    let text = read_text(path, |text| Ok(text.replace("\r\n", "\n")))?;
    let (count, name) = (text.lines().count(), attach(path, text.into(), metadata)?);
    if ty.element.plain().is_some_and(DType::is_integer) {
        return Ok(Labels::OfValues(name));
    }
    if ty.shape.last().is_some_and(|size| size.fixed().is_none_or(|size| size == count as i64)) {
        return Ok(Labels::OfAxis(name));
    }
    let cause = format!("it has {count} lines, but output `{output}` is {ty}; give one for each class, in order");
    Err(Error::Format { path: path.into(), cause })
}

/// Adds a file unless it is there already, and gives the name that it goes by.
fn attach(path: &Path, contents: Bytes, metadata: &mut Metadata) -> Result<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    match metadata.files.iter().find(|(own, _)| *own == name) {
        Some((_, own)) if *own != contents => {
            return Err(Error::Usage(format!("two associated files are called `{name}`; rename one")));
        }
        Some(_) => {}
        None => metadata.files.push((name.clone(), contents)),
    }
    Ok(name)
}
