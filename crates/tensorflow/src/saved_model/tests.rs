//! Reads SavedModels that are written here, whole and damaged.

use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use prost::Message;
use tempfile::TempDir;
use tensmith_ir::{Tensor, verify};

use super::*;
use crate::bundle::checksum::masked_crc;
use crate::bundle::table::{FOOTER_SIZE, MAGIC};
use crate::proto::*;

const FLOAT: i32 = 1;
const STRING: i32 = 7;
const SHARD: &str = "variables/variables.data-00001-of-00002";
const INDEX: &str = "variables/variables.index";

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

fn entry(key: &str, value: impl Message) -> Entry {
    Entry { key: bytes(key), value: value.encode_to_vec().into() }
}

fn shape(sizes: &[i64]) -> Shape {
    Shape { dims: sizes.iter().map(|&size| Dim { size }).collect(), unknown_rank: false }
}

fn node(name: &str, op: &str, inputs: &[&str], attrs: Vec<(&str, Attr)>) -> Node {
    let attrs = attrs.into_iter().map(|(key, value)| entry(key, AttrValue { value: Some(value) })).collect();
    Node { name: bytes(name), op: bytes(op), inputs: inputs.iter().copied().map(bytes).collect(), attrs }
}

fn call(name: &str, callee: &str, inputs: &[&str]) -> Node {
    let types = Attr::List(AttrList { types: vec![FLOAT], ..Default::default() }.into());
    let callee = Attr::Function(Reference { name: bytes(callee), attrs: Vec::new() });
    node(name, "StatefulPartitionedCall", inputs, vec![("f", callee), ("Tout", types)])
}

fn function(name: &str, arguments: &[&str], nodes: Vec<Node>, result: &str, effects: &[&str]) -> Bytes {
    let declare = |name: &&str| ArgDef { name: bytes(name), dtype: FLOAT, ..Default::default() };
    let signature =
        OpDef { name: bytes(name), inputs: arguments.iter().map(declare).collect(), outputs: vec![declare(&"y")] };
    let returns = vec![Entry { key: bytes("y"), value: bytes(result) }];
    let control_returns = effects.iter().map(|name| Entry { key: bytes(name), value: bytes(name) }).collect();
    Function { signature, nodes, returns, control_returns, attrs: Vec::new() }.encode_to_vec().into()
}

/// A model whose function takes `z` and `a`, and captures `v` and `w`: two variables that are both named `weight`.
fn saved_model(nodes: Vec<Node>, result: &str, effects: &[&str]) -> SavedModel {
    let wrapper = vec![call("call", "body", &["z", "a", "v", "w"])];
    let functions = vec![
        function("wrapper", &["a", "z", "v", "w"], wrapper, "call:output:0", &[]),
        function("unreached", &[], Vec::new(), "dangling", &[]),
        function("body", &["z", "a", "v", "w"], nodes, result, effects),
    ];
    let nodes = vec![call("top", "wrapper", &["in_a", "in_z", "weight", "weight_1"])];
    let tensor = |name: &str, edge: &str| NamedTensor {
        name: name.into(),
        info: TensorInfo { edge: edge.into(), dtype: FLOAT, shape: shape(&[-1, 2]) },
    };
    let signature =
        Signature { inputs: vec![tensor("a", "in_a:0"), tensor("z", "in_z:0")], outputs: vec![tensor("y", "top:0")] };
    let variable = Object { kind: Some(ObjectKind::Variable(Variable { name: "weight".into() })) };
    let graph = MetaGraph {
        info: MetaInfo { tags: vec!["serve".into()], ..Default::default() },
        assets: Vec::new(),
        graph: proto::Graph { nodes, library: proto::Library { functions }, ..Default::default() }
            .encode_to_vec()
            .into(),
        signatures: ["other", INITIALIZER, "serving_default"].map(|key| entry(key, signature.clone())).into(),
        object_graph: Some(ObjectGraph {
            objects: vec![variable.encode_to_vec().into(); 2],
            concrete_functions: vec![entry("wrapper", ConcreteFunction { captures: vec![1, 0], ..Default::default() })],
        }),
    };
    SavedModel { meta_graphs: vec![graph] }
}

/// A table with one data block. All lengths but the block's must fit in a byte.
fn table(entries: &[Entry]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut block = |entries: &[Entry]| {
        let mut block = Vec::new();
        for Entry { key, value } in entries {
            block.extend([&[0, key.len() as u8, value.len() as u8], &key[..], value].concat());
        }
        block.extend([0, 0, 0, 0, 1, 0, 0, 0]);
        let mut handle = Vec::new();
        [file.len(), block.len()].iter().for_each(|&n| prost::encode_length_delimiter(n, &mut handle).unwrap());
        file.extend([&block[..], &[0], &masked_crc(&[&block, &[0]]).to_le_bytes()].concat());
        handle
    };
    let data = Entry { key: bytes("~"), value: block(entries).into() };
    let mut footer = [block(&[]), block(&[data])].concat();
    footer.resize(FOOTER_SIZE - MAGIC.len(), 0);
    [&file[..], &footer, &MAGIC].concat()
}

struct Folder(TempDir);

impl Folder {
    /// Writes `model` with a checkpoint of two shards, in which object 0 is `[1, 2]` and object 1 is `[3, 4]`.
    fn with(model: &SavedModel) -> Self {
        let object = |key| {
            let tensors = vec![SavedTensor { role: bytes("VARIABLE_VALUE"), checkpoint_key: bytes(key) }];
            Trackable { tensors }.encode_to_vec().into()
        };
        let objects = TrackableGraph { objects: vec![object("k0"), object("k1")] }.encode_to_vec();
        let masked_crc_of_string = masked_crc(&[&(objects.len() as u32).to_le_bytes(), &[0; 4], &objects]);
        let strings = [&[objects.len() as u8, 0, 0, 0, 0], &objects[..]].concat();
        let weights = Tensor::vector([1f32, 2.0, 3.0, 4.0]).bytes().into_owned();
        let weight = |offset: usize| BundleEntry {
            dtype: FLOAT,
            shape: shape(&[2]),
            shard: 1,
            offset: offset as u64,
            size: 8,
            masked_crc: masked_crc(&[&weights[offset..offset + 8]]),
            slices: Vec::new(),
        };
        let size = strings.len() as u64;
        let object_graph = BundleEntry { dtype: STRING, size, masked_crc: masked_crc_of_string, ..Default::default() };
        let index = table(&[
            entry("", BundleHeader { shard_count: 2, big_endian: false }),
            entry("_CHECKPOINTABLE_OBJECT_GRAPH", object_graph),
            entry("k0", weight(0)),
            entry("k1", weight(8)),
        ]);

        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.path("variables")).unwrap();
        fs::write(folder.path("saved_model.pb"), model.encode_to_vec()).unwrap();
        fs::write(folder.path("variables/variables.data-00000-of-00002"), strings).unwrap();
        fs::write(folder.path(SHARD), &weights).unwrap();
        fs::write(folder.path(INDEX), index).unwrap();
        folder
    }

    fn simple() -> Self {
        Self::with(&simple_model())
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn edit(self, file: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut contents = fs::read(self.path(file)).unwrap();
        edit(&mut contents);
        fs::write(self.path(file), contents).unwrap();
        self
    }

    fn without(self, file: &str) -> Self {
        fs::remove_file(self.path(file)).unwrap();
        self
    }

    fn read(&self) -> Result<Module, ReadError> {
        read_saved_model(self.0.path(), &ReadOptions::default())
    }
}

fn simple_model() -> SavedModel {
    saved_model(vec![node("sum", "AddV2", &["z", "a"], Vec::new())], "sum:z:0", &[])
}

fn body(module: &Module) -> Vec<tensmith_ir::OpId> {
    module.ops(module.function("body").unwrap().body).collect()
}

#[test]
fn signatures_keep_their_declared_order_and_reach_only_what_they_need() {
    let module = Folder::simple().read().unwrap();
    verify(&module).unwrap();
    let names: Vec<_> = module.functions().map(|function| function.name(&module)).collect();
    assert_eq!(names, ["serving_default", "other", "wrapper", "body"]);

    let (function, signature) = module.entry_points().next().unwrap();
    assert_eq!(signature.inputs, ["z", "a"]);
    let &[z, a] = module.arguments(function.body) else { panic!() };
    assert_eq!(module.tensor_type(z).unwrap().to_string(), "float32[?, 2]");
    let call = module.producer(module.yielded(function.body)[0]).unwrap();
    assert_eq!(module[call].operands()[..2], [a, z]);
}

#[test]
fn variables_go_by_id_and_get_unique_names() {
    let module = Folder::simple().read().unwrap();
    let handles = module.ops(module.function("other").unwrap().body).take(2).map(|op| module[op].attributes());
    let found: Vec<_> = handles
        .map(|handle| (handle.get("shared_name").unwrap().as_str(), handle.get("initial_value").unwrap().as_tensor()))
        .map(|(name, value)| (name.unwrap(), value.unwrap().to_reals()))
        .collect();
    assert_eq!(found, [("weight_1", vec![3.0, 4.0]), ("weight", vec![1.0, 2.0])]);
}

#[test]
fn nodes_are_pruned_and_follow_their_edges() {
    let nodes = vec![
        node("read", "ReadVariableOp", &["v", "^barrier"], Vec::new()),
        node("unused", "Neg", &["a"], Vec::new()),
        node("barrier", "NoOp", &["^write"], Vec::new()),
        node("write", "AssignVariableOp", &["v", "a"], Vec::new()),
        node("effect", "AssignVariableOp", &["w", "a"], Vec::new()),
    ];
    let module = Folder::with(&saved_model(nodes, "read:value:0", &["effect"])).read().unwrap();
    let names: Vec<_> = body(&module).into_iter().filter_map(|op| module[op].location().name()).collect();
    assert_eq!(names, ["write", "read", "effect"]);
}

#[test]
fn edges_find_the_results_of_known_and_unknown_ops() {
    let nodes = vec![
        node("split", "Split", &["z", "a"], vec![("num_split", Attr::Int(3)), ("_output_shapes", Attr::Int(0))]),
        node("top", "TopKV2", &["split:output:2", "z"], Vec::new()),
        node("custom", "Mine", &["top:indices:0"], Vec::new()),
        node("sum", "AddV2", &["custom:p:0", "custom:q:0"], Vec::new()),
    ];
    let module = Folder::with(&saved_model(nodes, "sum:z:0", &[])).read().unwrap();
    let [split, top, custom, sum, _] = body(&module).iter().map(|&op| &module[op]).collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert_eq!(split.attributes().iter().map(|(name, _)| name).collect::<Vec<_>>(), ["num_split"]);
    assert_eq!(top.operands()[0], split.results()[2]);
    assert_eq!((custom.name(), custom.operands()[0]), ("tf.Mine", top.results()[1]));
    assert_eq!(sum.operands(), custom.results());
}

#[test]
fn the_last_listed_value_fills_a_constant() {
    for (floats, expected) in [(vec![], [0.0; 3]), (vec![5.0], [5.0; 3]), (vec![1.0, 2.0], [1.0, 2.0, 2.0])] {
        let stored = proto::Tensor { dtype: FLOAT, shape: shape(&[3]), floats, ..Default::default() };
        assert_eq!(crate::tensor::constant(&stored).unwrap().to_reals(), expected);
    }
}

#[test]
fn a_long_chain_in_reverse_needs_no_deep_stack() {
    let link = |at: usize| node(&format!("n{at}"), "Neg", &[&format!("n{}:y:0", at + 1)], Vec::new());
    let nodes = (0..50_000).map(link).chain([node("n50000", "Neg", &["a"], Vec::new())]).collect();
    assert_eq!(body(&Folder::with(&saved_model(nodes, "n0:y:0", &[])).read().unwrap()).len(), 50_002);
}

#[test]
fn each_fault_is_named() {
    let pointer = |contents: &mut Vec<u8>| *contents = b"version https://git-lfs.github.com/spec/v1\n".into();
    let changed = |change: fn(&mut MetaGraph)| {
        let mut model = simple_model();
        change(&mut model.meta_graphs[0]);
        Folder::with(&model)
    };
    let cycle = vec![node("loop", "Neg", &["loop:y:0"], Vec::new())];
    let cases = [
        (Folder::simple().without("saved_model.pb"), "has no saved_model.pb"),
        (Folder::simple().without(INDEX), "the index of the weights"),
        (Folder::simple().without(SHARD), "a shard of the weights"),
        (Folder::simple().edit("saved_model.pb", pointer), "saved_model.pb is a Git LFS pointer"),
        (Folder::simple().edit(INDEX, pointer), "variables.index is a Git LFS pointer"),
        (Folder::simple().edit(SHARD, pointer), "00002 is a Git LFS pointer"),
        (Folder::simple().edit("saved_model.pb", Vec::clear), "saved_model.pb is empty"),
        (Folder::simple().edit("saved_model.pb", |file| file.truncate(90)), "saved_model.pb is truncated"),
        (Folder::simple().edit(INDEX, |file| file.truncate(90)), "its footer is missing"),
        (Folder::simple().edit(INDEX, |file| file[9] ^= 1), "a block fails its checksum"),
        (Folder::simple().edit(SHARD, |file| file.truncate(12)), "`weight_1` ends at byte 16"),
        (Folder::simple().edit(SHARD, |file| file[9] ^= 1), "`weight_1` fails its checksum"),
        (changed(|graph| graph.signatures.retain(|entry| entry.key == INITIALIZER)), "has no signature;"),
        (Folder::with(&saved_model(cycle, "loop:y:0", &[])), "a cycle through `loop`"),
    ];
    for (folder, expected) in cases {
        let message = folder.read().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_wrong_choice_lists_the_real_ones() {
    let folder = Folder::simple();
    let read = |tags: &[&str], signatures: &[&str]| {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        read_saved_model(
            folder.0.path(),
            &ReadOptions { tags: owned(tags), signatures: owned(signatures), ..Default::default() },
        )
    };
    assert!(read(&["gpu"], &[]).unwrap_err().to_string().ends_with("choose from `serve`"));
    assert!(read(&[], &["x"]).unwrap_err().to_string().ends_with("choose from `serving_default`, `other`"));
    assert_eq!(read(&["serve"], &["other"]).unwrap().entry_points().count(), 1);
}

#[test]
fn no_changed_byte_causes_a_panic() {
    let mut folder = Folder::simple();
    let mut refused = 0;
    for at in 0..simple_model().encoded_len() {
        for mask in [0x01, 0x82] {
            folder = folder.edit("saved_model.pb", |file| file[at] ^= mask);
            refused += usize::from(folder.read().is_err());
            folder = folder.edit("saved_model.pb", |file| file[at] ^= mask);
        }
    }
    assert!(refused > 100);
}
