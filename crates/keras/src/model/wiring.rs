//! How a functional model connects its layers. The two versions of Keras write and number that differently.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smol_str::{SmolStr, format_smolstr};

use super::{Dict, FromItem, Item, Layer, Link};
use crate::error::damaged;
use crate::{ReadError, Version};

/// What Keras 2 writes in place of a layer's name for an argument that is a constant.
const CONSTANT: &str = "_CONSTANT_VALUE";

pub struct Wiring {
    /// In the order of the layers. The calls of each are counted from 0.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// One call of a layer.
pub struct Node {
    pub layer: Rc<Layer>,
    /// The layer's name in this model.
    pub name: SmolStr,
    pub call: usize,
    /// A dictionary, in which a positional argument is named by its number.
    pub arguments: Item,
}

/// An input or an output of a model.
pub struct Port {
    /// Its key if it stands in a dictionary, and else its layer's name.
    pub name: SmolStr,
    pub link: Link,
}

impl Link {
    /// From a layer's name and two numbers.
    pub(super) fn from_entries(entries: &[Item]) -> Option<Self> {
        let [Item::Text(layer), call, output] = entries else { return None };
        Some(Self { layer: layer.clone(), call: usize::from_item(call)?, output: usize::from_item(output)? })
    }
}

impl Wiring {
    pub(super) fn parse(config: &Item, layers: &[Rc<Layer>], version: Version) -> Result<Self, ReadError> {
        let mut nodes = Vec::new();
        for (description, layer) in config["layers"].entries().iter().zip(layers) {
            let name = SmolStr::from_item(&description["name"]).unwrap_or_else(|| layer.name.clone());
            for (call, node) in description["inbound_nodes"].entries().iter().enumerate() {
                let arguments =
                    if version == Version::Keras2 { keras2_arguments(node) } else { keras3_arguments(node) };
                nodes.push(Node { layer: layer.clone(), name: name.clone(), call, arguments: Item::Dict(arguments) });
            }
        }
        let inputs = ports(&config["input_layers"], None)?;
        let mut wiring = Self { nodes, inputs, outputs: ports(&config["output_layers"], None)? };
        wiring.count_calls_from_zero(version);
        Ok(wiring)
    }

    /// Keras counts the building of a nested model as its first call: Keras 3 only in a model's outputs, and Keras 2
    /// everywhere, if the model knew its inputs. Since each listed call is used, the least number tells.
    fn count_calls_from_zero(&mut self, version: Version) {
        let models = self.nodes.iter().filter(|node| match version {
            Version::Keras2 => node.layer.wiring.is_some() || node.layer.class == "Sequential",
            Version::Keras3 { .. } => node.layer.wiring.is_some(),
        });
        let mut first_calls: FxHashMap<SmolStr, usize> = models.map(|node| (node.name.clone(), 1)).collect();
        let mut links: Vec<&Link> = self.outputs.iter().map(|port| &port.link).collect();
        if version == Version::Keras2 {
            links.extend(self.nodes.iter().flat_map(Node::links));
        }
        for link in links {
            first_calls.entry(link.layer.clone()).and_modify(|first| *first = link.call.min(*first));
        }

        let renumbered =
            |link: &Link| Link { call: link.call - first_calls.get(&link.layer).unwrap_or(&0), ..link.clone() };
        self.outputs.iter_mut().for_each(|port| port.link = renumbered(&port.link));
        if version == Version::Keras2 {
            for node in &mut self.nodes {
                node.arguments = node.arguments.replacing(&mut |item| item.as_link().map(renumbered).map(Item::Link));
            }
        }
    }
}

impl Node {
    fn links(&self) -> impl Iterator<Item = &Link> {
        self.arguments.leaves().into_iter().filter_map(Item::as_link)
    }
}

/// From `{"args": [...], "kwargs": {...}}`.
fn keras3_arguments(node: &Item) -> Dict {
    let mut arguments = if let Item::Dict(named) = &node["kwargs"] { named.clone() } else { Dict::new() };
    let positional = node["args"].entries().iter().enumerate();
    arguments.extend(positional.map(|(index, argument)| (format_smolstr!("{index}"), argument.clone())));
    arguments
}

/// From the first argument, in which each tensor is `[layer, call, output, {the other arguments}]`.
fn keras2_arguments(node: &Item) -> Dict {
    let mut arguments = Dict::new();
    let first = node.replacing(&mut |item| {
        let (tensor, rest) = item.entries().split_at_checked(3)?;
        let tensor = match tensor[0].as_text()? {
            CONSTANT => tensor[2].clone(),
            _ => Item::Link(Link::from_entries(tensor)?),
        };
        if let Some(Item::Dict(named)) = rest.first() {
            let linked = |item: &Item| item.replacing(&mut |item| Link::from_entries(item.entries()).map(Item::Link));
            arguments.extend(named.iter().map(|(key, argument)| (key.clone(), linked(argument))));
        }
        Some(tensor)
    });
    arguments.insert("0".into(), first);
    arguments
}

/// The links in nested lists and dictionaries, in Keras's order.
fn ports(structure: &Item, key: Option<&SmolStr>) -> Result<Vec<Port>, ReadError> {
    if let Some(link) = Link::from_entries(structure.entries()) {
        return Ok(vec![Port { name: key.unwrap_or(&link.layer).clone(), link }]);
    }
    let nested: Result<Vec<_>, _> = match structure {
        Item::List(entries) => entries.iter().map(|entry| ports(entry, None)).collect(),
        Item::Dict(entries) => entries.iter().map(|(key, entry)| ports(entry, Some(key))).collect(),
        _ => Err(damaged!("a model lists {structure} among its inputs or outputs")),
    };
    Ok(nested?.into_iter().flatten().collect())
}
