//! Extending a session's graph, and finding its tensors by name.

use std::sync::Arc;

use tensmith_ir::{
    Builder, DType, Dim, Effects, ElementType, Location, NewOp, OpDef, OpId, OpResult, Position, Role, Shape, Tensor,
    TensorType, Value,
};
use tensmith_ops::VarHandle;

use super::Session;
use crate::model::find_signature;
use crate::{Error, Result};

/// Stands for an input that is added to a graph. No run has it: there it has become an argument.
static INPUT: OpDef = OpDef::new("session.input", Role::Plain, Effects::Reads);

/// An op that is run for its effect, such as an assignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(pub(super) OpId);

impl Session {
    /// Chooses the signature whose graph is extended, fed and fetched from. At first it is the one that is called by default.
    pub fn select(&mut self, key: Option<&str>) -> Result<()> {
        self.graph = find_signature(&self.module, key)?.0;
        Ok(())
    }

    /// Adds a tensor that runs must feed. A size of `None` is open.
    pub fn input(&mut self, name: &str, dtype: DType, sizes: &[Option<u32>]) -> Value {
        let shape: Shape = sizes.iter().map(|size| size.map_or(Dim::Unknown, |size| Dim::Fixed(size.into()))).collect();
        let mut builder = self.builder(name);
        let op = builder.insert(NewOp::new(&INPUT).results([TensorType::new(dtype, shape).into()]));
        builder[op].results()[0]
    }

    /// Adds a variable, and gives the handle that [`ReadVariable`](crate::ops::ReadVariable) and
    /// [`AssignVariable`](crate::ops::AssignVariable) take.
    pub fn variable(&mut self, name: &str, initial: Tensor) -> Result<Value> {
        let module = &self.module;
        if module.walk(module.body()).into_iter().any(|op| module.view(op).is_some_and(|it: VarHandle| it.name == name))
        {
            return Err(Error::Usage(format!("there is a variable `{name}` already; give this one another name")));
        }
        self.has_state = true;
        let resource = ElementType::Resource(Some(initial.ty().into()));
        self.build(name, |b| b.emit(VarHandle { name: name.into(), initial_value: Some(initial), resource }))
    }

    /// Adds the ops that `emit` makes, as a layer of that name. If it fails, none of them stays.
    ///
    /// Each op of [`ops`](crate::ops) is a struct for [`Builder::emit`], and [`Emit`](crate::ops::Emit) has shorthand.
    pub fn build<T>(&mut self, name: &str, emit: impl FnOnce(&mut Builder) -> OpResult<T>) -> Result<T> {
        self.build_with_effects(name, emit).map(|(built, _)| built)
    }

    /// Like [`build`](Self::build), and also gives the new ops that change state, which a run does only as its targets.
    pub fn build_with_effects<T>(
        &mut self,
        name: &str,
        emit: impl FnOnce(&mut Builder) -> OpResult<T>,
    ) -> Result<(T, Vec<Target>)> {
        let (body, mut builder) = (self.graph.body, self.builder(name));
        let (first_new, built) = (builder.op_bound(), emit(&mut builder));
        let module = builder.module_mut();
        let added = Vec::from_iter(module.ops_since(first_new).filter(|&op| module[op].parent() == Some(body)));
        let mut operands = added.iter().flat_map(|&op| module[op].operands());
        let cause = match built {
            Ok(_) if operands.any(|&operand| module.home(operand) != Some(body)) => {
                "it reads a tensor of another signature".into()
            }
            Ok(built) => {
                let targets = added.into_iter().filter(|&op| module.effects(op) >= Effects::Writes);
                return Ok((built, targets.map(Target).collect()));
            }
            Err(cause) => cause.0,
        };
        added.into_iter().rev().for_each(|op| module.erase(op));
        Err(Error::Usage(format!("cannot add `{name}`: {cause}")))
    }

    /// All ops of the graph that change state. With these as its targets, a run does what a call does.
    pub fn effects(&self) -> Vec<Target> {
        self.module.ops(self.graph.body).filter(|&op| self.module.effects(op) >= Effects::Writes).map(Target).collect()
    }

    /// The tensor of that name: an input, an output, or what a layer gives.
    pub fn tensor(&self, name: &str) -> Result<Value> {
        let found = self.tensors().into_iter().rfind(|(own, _)| own == name);
        found.map(|(_, value)| value).ok_or_else(|| Error::Usage(format!("the graph has no tensor `{name}`")))
    }

    /// The names of the graph's tensors: those of its layers in order, and then its inputs and outputs. Of several with
    /// one name, the last counts. A layer's later results end in `:1`, `:2` and so on.
    pub fn tensors(&self) -> Vec<(String, Value)> {
        let (module, body, mut found) = (&self.module, self.graph.body, Vec::new());
        for (op, name) in module.ops(body).filter_map(|op| Some((op, module[op].location().name()?))) {
            let named = |at: usize| if at == 0 { name.into() } else { format!("{name}:{at}") };
            found.extend(module[op].results().iter().enumerate().map(|(at, &value)| (named(at), value)));
        }
        let signature = self.graph.signature(module).expect("only a signature is selected");
        let edges = signature.outputs.iter().zip(module.yielded(body));
        let edges = edges.chain(signature.inputs.iter().zip(module.arguments(body)));
        found.extend(edges.map(|(name, &value)| (name.to_string(), value)));
        found
    }

    /// The name of a value, for messages and signatures.
    pub(super) fn name_of(&self, value: Value) -> String {
        self.tensors().into_iter().rfind(|&(_, own)| own == value).map_or("tensor".into(), |(name, _)| name)
    }

    /// Whether a value has no meaning until it is fed.
    pub(super) fn is_input(&self, value: Value) -> bool {
        self.module.producer(value).is_none_or(|op| self.module[op].is(&INPUT))
    }

    fn builder(&mut self, name: &str) -> Builder<'_> {
        let module = Arc::make_mut(&mut self.module);
        let end = module.terminator(self.graph.body).expect("a function has a terminator");
        let mut builder = Builder::new(module, Position::Before(end));
        builder.location = Location::named(name);
        builder
    }
}
