//! Layers: their classes, configs and sublayers. A model is a layer too, and so is a call of a function.

use std::cell::OnceCell;
use std::rc::Rc;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use smol_str::{SmolStr, format_smolstr};
use tensmith_ir::{Location, OpError, Tensor};

use super::{Dict, FromItem, Item, Variable, Wiring};
use crate::error::damaged;
use crate::{ReadError, Version};

/// The modules of TensorFlow that only group its functions.
const TF_MODULES: [&str; 5] = ["compat.v1.", "__operators__.", "linalg.", "math.", "nn."];

pub struct Layer {
    pub name: SmolStr,
    /// Its name behind those of the layers around it, as in `outer/inner`.
    pub path: SmolStr,
    /// `Dense`; `ops.Add` or `tf.add` for a function; `applications.LayerScale` for a part of a stock model.
    pub class: SmolStr,
    /// Whether the class is the user's own, whatever its name.
    pub is_custom: bool,
    /// Its options, without those that hold the sublayers and the wiring.
    pub config: Dict,
    pub sublayers: Vec<Rc<Layer>>,
    /// How a functional model connects its sublayers.
    pub wiring: Option<Wiring>,
    saved: OnceCell<Saved>,
}

/// What a file holds for one layer.
#[derive(Default)]
pub struct Saved {
    pub weights: Vec<(Variable, Tensor)>,
    /// The lines of a vocabulary that was learned.
    pub vocabulary: Option<Bytes>,
}

impl Layer {
    /// The outermost layer, whose name is not part of the others' paths.
    pub fn parse_model(description: &Item, version: Version) -> Result<Self, ReadError> {
        Parser::new(version).parse(description, None)
    }

    /// A layer that stands in one of this layer's options.
    pub fn parse_option(&self, description: &Item, version: Version) -> Result<Self, ReadError> {
        Parser::new(version).parse(description, Some(&format!("{}/", self.path)))
    }

    /// An entry of the config, or `None`.
    pub fn option(&self, key: &str) -> &Item {
        self.config.get(key).unwrap_or(&Item::None)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        bool::from_item(self.option(key)).unwrap_or(default)
    }

    pub fn is_trainable(&self) -> bool {
        self.flag("trainable", true)
    }

    pub fn is_function(&self) -> bool {
        self.class.starts_with("ops.") || self.class.starts_with("tf.")
    }

    /// The name of its dtype policy, such as `mixed_float16`.
    pub fn policy(&self) -> &str {
        let policy = self.option("dtype");
        let names = [policy, &policy["config"]["name"], &policy["class_name"]];
        names.into_iter().find_map(Item::as_text).unwrap_or("float32")
    }

    pub fn restore(&self, saved: Saved) {
        self.saved.get_or_init(|| saved);
    }

    pub fn is_restored(&self) -> bool {
        self.saved.get().is_some()
    }

    pub fn weight(&self, part: Option<&str>, name: &str) -> Option<&Tensor> {
        let mut weights = self.saved.get()?.weights.iter();
        weights.find(|(variable, _)| variable.part == part && variable.name == name).map(|(_, tensor)| tensor)
    }

    pub fn vocabulary(&self) -> Option<&Bytes> {
        self.saved.get()?.vocabulary.as_ref()
    }

    /// Blames this layer.
    pub fn fault(&self, cause: String) -> ReadError {
        ReadError::Layer { layer: Location::named(self.path.clone()), cause: OpError(cause) }
    }

    pub fn misfit(&self, found: usize, expected: usize) -> ReadError {
        self.fault(format!("the file has {found} weights for it, where {expected} are expected"))
    }

    pub fn unreadable(&self, variable: Variable) -> ReadError {
        self.fault(format!("its `{}` is stored in a type that is not supported", variable.name))
    }
}

struct Parser {
    version: Version,
    /// The layers that stand in several places, by the id that the file gives them.
    shared: FxHashMap<i64, Rc<Layer>>,
}

impl Parser {
    fn new(version: Version) -> Self {
        Self { version, shared: FxHashMap::default() }
    }

    fn parse(&mut self, description: &Item, scope: Option<&str>) -> Result<Layer, ReadError> {
        let (class, is_custom) = classify(description, self.version).ok_or_else(|| damaged!("a layer has no class"))?;
        let names = [&description["name"], &description["config"]["name"]];
        let name = SmolStr::from(names.into_iter().find_map(Item::as_text).unwrap_or(&class));
        let path = format_smolstr!("{}{name}", scope.unwrap_or_default());
        let inner_scope = scope.map(|_| format!("{path}/")).unwrap_or_default();

        let config = &description["config"];
        let (mut sublayers, mut wiring) = (Vec::new(), None);
        let mut structure: &[&str] = &[];
        match &*class {
            _ if is_custom => {}
            "Functional" | "Model" => {
                structure = &["layers", "input_layers", "output_layers"];
                sublayers = self.parse_each(&config["layers"], &inner_scope)?;
                wiring = Some(Wiring::parse(config, &sublayers, self.version)?);
            }
            // The `dtype` here is a policy that nothing heeds, not the function's argument of that name.
            _ if class.starts_with("tf.") => structure = &["function", "dtype"],
            // Early releases wrote nothing but the list.
            "Sequential" if matches!(config, Item::List(_)) => sublayers = self.parse_each(config, &inner_scope)?,
            "Bidirectional" => {
                structure = &["layer", "backward_layer"];
                sublayers = self.parse_directions(config, &inner_scope)?;
            }
            _ => {
                structure = sublayers_key(&class);
                for key in structure {
                    sublayers = self.parse_each(&config[key], &inner_scope)?;
                }
            }
        }

        let mut options = Dict::new();
        if let Item::Dict(entries) = config {
            let kept = entries.iter().filter(|(key, _)| !structure.contains(&key.as_str()));
            options.extend(kept.map(|(key, entry)| (key.clone(), entry.clone())));
        }
        if let shape @ Item::List(_) = &description["build_config"]["input_shape"]
            && class == "Sequential"
        {
            options.entry("build_input_shape".into()).or_insert_with(|| shape.clone());
        }
        Ok(Layer { name, path, class, is_custom, config: options, sublayers, wiring, saved: OnceCell::new() })
    }

    fn parse_each(&mut self, descriptions: &Item, scope: &str) -> Result<Vec<Rc<Layer>>, ReadError> {
        let mut layers = Vec::new();
        for description in descriptions.entries() {
            let id = i64::from_item(&description["shared_object_id"]);
            let layer = match id.and_then(|id| self.shared.get(&id)) {
                Some(shared) => shared.clone(),
                None => Rc::new(self.parse(description, Some(scope))?),
            };
            self.shared.extend(id.map(|id| (id, layer.clone())));
            layers.push(layer);
        }
        Ok(layers)
    }

    /// The forward and the backward layer. Each is a copy that shares nothing, and the second may be implied.
    fn parse_directions(&self, config: &Item, scope: &str) -> Result<Vec<Rc<Layer>>, ReadError> {
        let copy = |key: &str| Self::new(self.version).parse(&config[key], Some(scope));
        let forward = copy("layer")?;
        if config["backward_layer"] != Item::None {
            return Ok(vec![forward.into(), copy("backward_layer")?.into()]);
        }
        let mut backward = copy("layer")?;
        backward.path = format_smolstr!("{scope}backward_{}", backward.name);
        backward.config.insert("go_backwards".into(), Item::Bool(!forward.flag("go_backwards", false)));
        Ok(vec![forward.into(), backward.into()])
    }
}

/// The option in which a class keeps its sublayers, if it has any.
fn sublayers_key(class: &str) -> &'static [&'static str] {
    match class {
        "Sequential" | "Pipeline" => &["layers"],
        "SpectralNormalization" | "TimeDistributed" => &["layer"],
        "RNN" => &["cell"],
        "StackedRNNCells" => &["cells"],
        _ => &[],
    }
}

/// The [class](Layer::class), and whether it is custom.
fn classify(description: &Item, version: Version) -> Option<(SmolStr, bool)> {
    let Item::Dict(entries) = description else { return None };
    let (class, config) = (description["class_name"].as_text()?, &description["config"]);
    // An .h5 file names no modules. There, a function is known by lacking what every layer has.
    let module = match entries.get("module") {
        Some(module) => module.as_text().unwrap_or_default(),
        None if version != Version::Keras2 && is_function_config(class, config) => "keras.ops",
        None => "keras",
    };
    let packages: Vec<&str> = module.split('.').collect();
    let class = match (class, config["function"].as_text()) {
        _ if !["keras", "tf_keras"].contains(&packages[0]) => return Some((class.into(), true)),
        ("TFOpLambda" | "SlicingOpLambda", Some(function)) => format_smolstr!("tf.{}", short_name(function)),
        _ if packages.contains(&"ops") => format_smolstr!("ops.{class}"),
        _ if packages.contains(&"applications") => format_smolstr!("applications.{class}"),
        _ => class.into(),
    };
    Some((class, false))
}

fn is_function_config(class: &str, config: &Item) -> bool {
    const EXCEPTIONS: [&str; 5] = ["Discretization", "Functional", "InputLayer", "Pipeline", "Sequential"];
    !EXCEPTIONS.contains(&class) && config["trainable"] == Item::None
}

/// A TensorFlow function without its modules. Two mean something else in `compat.v1`.
fn short_name(function: &str) -> &str {
    match function {
        "compat.v1.image.resize" | "compat.v1.where" => function,
        _ => TF_MODULES.iter().fold(function, |name, module| name.strip_prefix(module).unwrap_or(name)),
    }
}
