//! Turns nodes and library functions into `tf` ops and private functions, one for one.

mod attribute;
mod declared;
mod outputs;
mod schedule;

use bytes::Bytes;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;
use tensmith_ir::{
    Attribute, Location, Module, NewOp, OpId, OpName, Position, Region, Signature, Type, Value, Values, builtin,
};

pub use self::declared::{is_stateful, is_tensorflows, output_types};
use self::outputs::Registry;
use self::schedule::{Schedule, Source};
use crate::error::{Fault, malformed};
use crate::proto::{self, Attr, AttrValue, Function, FunctionHeading, Node, OpDef, Reference, text};
use crate::{Escapes, ReadError, dialect, tensor};

/// The most results that the ops of one model may have. A few bytes can claim any number.
const MAX_RESULTS: usize = 1 << 23;

/// The attribute that holds an op's whole node, where that is kept.
pub const NODE_DEF: &str = "tensmith.node_def";

/// The functions of a graph by name, each still encoded.
pub struct Library(FxHashMap<Bytes, Bytes>);

impl Library {
    pub fn new(library: proto::Library) -> Result<Self, prost::DecodeError> {
        let named = |function| Ok((proto::decode::<FunctionHeading>(&function)?.signature.name, function));
        library.functions.into_iter().map(named).collect::<Result<_, _>>().map(Self)
    }

    /// Adds a function under its name, or one like it if that is taken, and gives the name.
    pub fn define(&mut self, mut function: Function) -> Bytes {
        while self.contains(&function.signature.name) {
            function.signature.name = format!("{}_{}", text(&function.signature.name), self.0.len()).into();
        }
        self.0.insert(function.signature.name.clone(), function.encode_to_vec().into());
        function.signature.name
    }

    fn contains(&self, name: &[u8]) -> bool {
        self.0.contains_key(name)
    }

    pub fn decode(&self, name: &[u8]) -> Result<Function, Fault> {
        Ok(proto::decode(self.0.get(name).ok_or_else(|| malformed!("the library lacks `{}`", text(name)))?)?)
    }
}

/// Builds a module from nodes, and from the functions that those refer to.
pub struct Importer<'a> {
    pub module: Module,
    library: &'a Library,
    registry: Registry<'a>,
    /// Whether each op keeps its node and its declared types, so that it can stay whole.
    keeps_nodes: bool,
    /// The functions that attributes have named since the last were imported.
    callees: Vec<Bytes>,
}

impl<'a> Importer<'a> {
    /// `ops` are the definitions that the model carries.
    pub fn new(library: &'a Library, ops: &'a [OpDef], escapes: Escapes) -> Self {
        let keeps_nodes = escapes.flex || escapes.custom || escapes.lists;
        Self { module: Module::default(), library, registry: Registry::new(ops), keeps_nodes, callees: Vec::new() }
    }

    /// Adds a public function with an empty body. Its name is the signature's key, unless the library has that.
    pub fn entry_point(&mut self, signature: &Signature, inputs: Vec<Type>) -> tensmith_ir::Function {
        let mut name = signature.key.to_string();
        while self.library.contains(name.as_bytes()) {
            name.push('_');
        }
        let function = self.module.add_function(name, inputs);
        function.set_signatures(&mut self.module, std::slice::from_ref(signature));
        function
    }

    /// Appends a call of a library function that has so many results.
    pub fn call(&mut self, region: Region, callee: Bytes, operands: Values, results: usize) -> Values {
        let call = NewOp::new(&builtin::CALL).attribute("callee", Attribute::Symbol(text(&callee).into()));
        let call =
            self.module.insert(Position::End(region), call.operands(operands).results(vec![Type::UNKNOWN; results]));
        self.callees.push(callee);
        self.module[call].results().into()
    }

    /// Appends a node whose op declares its results.
    pub fn node(&mut self, region: Region, node: &Node, operands: Values) -> Result<&[Value], Fault> {
        let op = self.append(region, node, operands, self.registry.results_of(node)?.count())?;
        Ok(self.module[op].results())
    }

    /// Adds every function that the ops so far can reach, and gives the module.
    pub fn finish(mut self) -> Result<Module, ReadError> {
        let mut imported = FxHashSet::default();
        while !self.callees.is_empty() {
            for name in std::mem::take(&mut self.callees) {
                if imported.insert(name.clone()) {
                    self.function(&name)?;
                }
            }
        }
        Ok(self.module)
    }

    fn function(&mut self, name: &[u8]) -> Result<(), ReadError> {
        let place = format!("function `{}`", text(name));
        let stored = self.library.decode(name).map_err(|fault| fault.at(&place))?;
        let schedule = Schedule::of(&stored, &self.registry).map_err(|fault| fault.at(&place))?;
        let types = stored.signature.inputs.iter().map(|input| Type::Unranked(tensor::element_type(input.dtype)));
        let types: Vec<Type> = types.collect();
        let own_name = self.wrap_composite(&stored, &types).map_err(|fault| fault.at(&place))?;
        let function = self.module.add_function(own_name, types);
        function.make_private(&mut self.module);

        let mut ops = vec![None; stored.nodes.len()];
        let value = |module: &Module, ops: &[Option<OpId>], source| match source {
            Source::Argument(index) => module.arguments(function.body)[index],
            Source::Result { node, position } => module[ops[node].expect("it is scheduled ahead")].results()[position],
        };
        // A `NoOp` only gathers control edges, which the order now honours.
        for step in schedule.steps.iter().filter(|step| stored.nodes[step.node].op != "NoOp") {
            let node = &stored.nodes[step.node];
            let operands: Values = step.operands.iter().map(|&source| value(&self.module, &ops, source)).collect();
            let op = self.append(function.body, node, operands, step.result_count);
            ops[step.node] = Some(op.map_err(|fault| fault.at(format!("node `{}` of {place}", text(&node.name))))?);
        }
        let results: Values = schedule.results.iter().map(|&source| value(&self.module, &ops, source)).collect();
        function.finish(&mut self.module, results);
        Ok(())
    }

    /// If a function says what it implements, adds one of its name that holds just a `tf.Composite`, which survives
    /// inlining. Gives the name that is left for the function itself.
    fn wrap_composite(&mut self, stored: &Function, inputs: &[Type]) -> Result<String, Fault> {
        let name = text(&stored.signature.name);
        let implements = proto::find(&stored.attrs, b"_implements").map(proto::decode::<AttrValue>).transpose()?;
        let implements = match implements.and_then(|attr| attr.value) {
            Some(Attr::Function(implements)) => implements,
            Some(Attr::String(name)) => Reference { name, attrs: Vec::new() },
            _ => return Ok(name.into()),
        };
        let (wrapper, body) = (self.module.add_function(&*name, inputs.to_vec()), format!("{name}<body>"));
        wrapper.make_private(&mut self.module);
        let composite = NewOp::new(OpName::resolve("tf.Composite", &[]))
            .operands(self.module.arguments(wrapper.body).to_vec())
            .results(vec![Type::UNKNOWN; stored.signature.outputs.len()])
            .attribute("implements", Attribute::string(implements.name.clone()))
            .attribute("options", Attribute::Dict(attribute::attributes(&implements.attrs, &mut self.callees)?))
            .attribute("f", Attribute::Symbol(body.as_str().into()))
            .at(Location::named(text(&implements.name)));
        let composite = self.module.insert(Position::End(wrapper.body), composite);
        let results = self.module[composite].results().to_vec();
        wrapper.finish(&mut self.module, results);
        Ok(body)
    }

    fn append(&mut self, region: Region, node: &Node, operands: Values, results: usize) -> Result<OpId, Fault> {
        if self.module.value_bound() + results > MAX_RESULTS {
            return Err(Fault::Unsupported(format!("a model of more than {MAX_RESULTS} tensors")));
        }
        let mut attributes = attribute::attributes(&node.attrs, &mut self.callees)?;
        let op = if node.op == "Const" {
            let (Some(Attribute::Dense(value)), 1) = (attributes.remove("value"), results) else {
                return Err(malformed!("it does not hold one tensor"));
            };
            let ty = value.ty();
            builtin::constant(value, ty)
        } else {
            let name = OpName::resolve(format_smolstr!("tf.{}", text(&node.op)), &[dialect]);
            let mut types = vec![Type::UNKNOWN; results];
            if self.keeps_nodes {
                types = declared::result_types(node, self.registry.described(&node.op), results)?;
                let attrs = node.attrs.iter().filter(|entry| !entry.key.starts_with(b"_")).cloned().collect();
                let bare = Node {
                    name: node.op.clone(),
                    op: node.op.clone(),
                    inputs: vec![Bytes::new(); operands.len()],
                    attrs,
                };
                attributes.set(NODE_DEF, Attribute::Bytes(bare.encode_to_vec().into()));
            }
            NewOp { operands, attributes, ..NewOp::new(name) }.results(types)
        };
        Ok(self.module.insert(Position::End(region), op.at(Location::named(text(&node.name)))))
    }
}
