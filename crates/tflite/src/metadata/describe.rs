//! Writes the TFLite metadata format, a FlatBuffer of its own that tells an app how to feed and read a model.

use crate::schema::{Slot, tables};
use crate::write::flatbuffer::{Builder, Datum, Offset};

const IDENTIFIER: &str = "M001";
/// The first version of the format has all that is written.
const PARSER_VERSION: &str = "1.0.0";

tables! {
    model { NAME = 0, SUBGRAPHS = 3, ASSOCIATED_FILES = 6, MIN_PARSER_VERSION = 7 }
    subgraph { INPUTS = 2, OUTPUTS = 3 }
    tensor { NAME = 0, CONTENT = 3, PROCESS_UNITS = 4, STATS = 5, ASSOCIATED_FILES = 6 }
    // A `Content` and a `ProcessUnit` each begin with a union.
    choice { TYPE = 0, TABLE = 1 }
    image { COLOR_SPACE = 0 }
    normalization { MEAN = 0, STD = 1 }
    stats { MAX = 0, MIN = 1 }
    file { NAME = 0, TYPE = 2 }
}

const FEATURE_PROPERTIES: u8 = 1;
const IMAGE_PROPERTIES: u8 = 2;
const NORMALIZATION_OPTIONS: u8 = 1;
const RGB: u8 = 1;
const GRAYSCALE: u8 = 2;
const UNKNOWN_FILE: u8 = 0;
const AXIS_LABELS: u8 = 2;
const VALUE_LABELS: u8 = 3;

/// What an app is told of a model's first subgraph.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Description {
    pub name: String,
    pub inputs: Vec<EdgeDescription>,
    pub outputs: Vec<EdgeDescription>,
    /// The names of the files that belong to the model as a whole.
    pub files: Vec<String>,
}

/// An input or an output.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct EdgeDescription {
    pub name: String,
    pub pixels: Option<Pixels>,
    pub labels: Option<Labels>,
}

/// An image whose values are `(pixel - mean) / scale`, with one of each or one for each channel.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Pixels {
    pub is_grey: bool,
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
}

/// The name of a file with a label on each line.
#[derive(Clone, Debug)]
pub enum Labels {
    /// For each index of the last axis.
    OfAxis(String),
    /// For each value that an element may have.
    OfValues(String),
}

impl Description {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut builder = Builder::default();
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|edges| {
            let edges: Vec<_> = edges.iter().map(|edge| edge.build(&mut builder)).collect();
            builder.tables(&edges)
        });
        let first = builder.table([(subgraph::INPUTS, inputs), (subgraph::OUTPUTS, outputs)]);
        let files: Vec<_> = self.files.iter().map(|name| associated_file(&mut builder, name, UNKNOWN_FILE)).collect();
        let fields = [
            (model::NAME, builder.string(&self.name)),
            (model::SUBGRAPHS, builder.tables(&[first])),
            (model::ASSOCIATED_FILES, builder.tables(&files)),
            (model::MIN_PARSER_VERSION, builder.string(PARSER_VERSION)),
        ];
        let root = builder.table(fields);
        builder.finish(root, IDENTIFIER)
    }
}

impl EdgeDescription {
    fn build(&self, builder: &mut Builder) -> Offset {
        let mut fields = vec![(tensor::NAME, builder.string(&self.name))];
        if let Some(Pixels { is_grey, mean, scale }) = &self.pixels {
            let image = [(image::COLOR_SPACE, Datum::Byte(if *is_grey { GRAYSCALE } else { RGB }))];
            fields.push((tensor::CONTENT, choose(builder, IMAGE_PROPERTIES, &image).into()));
            let options = [(normalization::MEAN, builder.vector(mean)), (normalization::STD, builder.vector(scale))];
            let unit = choose(builder, NORMALIZATION_OPTIONS, &options);
            fields.push((tensor::PROCESS_UNITS, builder.tables(&[unit])));
            let of =
                |pixel: f32| mean.iter().zip(scale).map(|(mean, scale)| (pixel - mean) / scale).collect::<Vec<_>>();
            let bounds = [(stats::MAX, builder.vector(&of(255.0))), (stats::MIN, builder.vector(&of(0.0)))];
            fields.push((tensor::STATS, builder.table(bounds).into()));
        } else {
            fields.push((tensor::CONTENT, choose(builder, FEATURE_PROPERTIES, &[]).into()));
            fields.push((tensor::STATS, builder.table([]).into()));
        }
        if let Some(labels) = &self.labels {
            let file = match labels {
                Labels::OfAxis(name) => associated_file(builder, name, AXIS_LABELS),
                Labels::OfValues(name) => associated_file(builder, name, VALUE_LABELS),
            };
            fields.push((tensor::ASSOCIATED_FILES, builder.tables(&[file])));
        }
        builder.table(fields)
    }
}

/// A table whose union is that `member`, with those fields.
fn choose(builder: &mut Builder, member: u8, fields: &[(Slot, Datum)]) -> Offset {
    let chosen = builder.table(fields.iter().copied());
    builder.table([(choice::TABLE, chosen.into()), (choice::TYPE, Datum::Byte(member))])
}

fn associated_file(builder: &mut Builder, name: &str, kind: u8) -> Offset {
    let name = builder.string(name);
    builder.table([(file::NAME, name), (file::TYPE, Datum::Byte(kind))])
}
