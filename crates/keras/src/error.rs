//! Why a Keras file could not be read. Each message names the cause and the remedy.

use std::collections::BTreeMap;

use smol_str::SmolStr;
use tensmith_ir::{Location, OpError};

const EXPORT: &str = "Export the model with `model.export(\"folder\")`, and convert that SavedModel instead.";
/// How many layers a message names for each obstacle.
const LAYERS_NAMED: usize = 8;

/// A failure to read a Keras model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ReadError {
    #[error(transparent)]
    File(#[from] tensmith_ir::FileError),

    #[error("it is not a whole Keras model, as it has no {missing}")]
    NotKeras { missing: &'static str },

    #[error(
        "this HDF5 file holds no model, at most its weights; load them into the model, and save it whole with \
         `model.save(\"model.keras\")`"
    )]
    WeightsOnly,

    #[error("it was written by Keras {version}, and only Keras 2 and 3 are read. {EXPORT}")]
    UnknownVersion { version: String },

    #[error("it is truncated or damaged ({cause}); copy or save the model again")]
    Damaged { cause: String },

    #[error("the model has parts that cannot be read from a Keras file:{}\n{EXPORT}", list(.0))]
    Obstacles(Vec<Obstacle>),

    #[error("layer `{layer}` cannot be converted: {cause}\n{EXPORT}")]
    Layer { layer: Location, cause: OpError },
}

/// Something in a model that only Python can compute.
#[derive(Debug)]
pub struct Obstacle {
    /// What it is, such as "the custom class `Swap`".
    pub what: String,
    /// The layer that has it.
    pub layer: SmolStr,
}

fn list(obstacles: &[Obstacle]) -> String {
    let mut kinds: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for Obstacle { what, layer } in obstacles {
        kinds.entry(what).or_default().push(layer);
    }
    let line = |(what, layers): (&str, Vec<&str>)| {
        let (named, others) = layers.split_at(layers.len().min(LAYERS_NAMED));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        format!("\n  {what}, at {}{more}", named.join(", "))
    };
    kinds.into_iter().map(line).collect()
}

/// Makes a [`ReadError::Damaged`] from format arguments.
macro_rules! damaged {
    ($($cause:tt)*) => { $crate::ReadError::Damaged { cause: format!($($cause)*) } };
}
pub(crate) use damaged;
