//! Makes a function ready for inputs of certain shapes.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{
    Builder, DType, Diagnostic, Function, Module, OpId, OpView, Position, Role, Tensor, Value, refine_types,
};
use tensmith_kernels::Context;
use tensmith_ops::{Dequantize, Lstm, Yield};

use crate::execute::Prepared;
use crate::expand::expand;
use crate::loops::hoist;
use crate::lstm::Cell;
use crate::weights::PackedWeights;
use crate::widen::widened;

/// How much of a run its caller sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// The function's results alone.
    Results,
    /// Each value, for a moment. No op can be fused away.
    Watched,
    /// Each value, which it may replace. No two values can share memory either.
    Observed,
}

impl Visibility {
    pub fn to(observer: bool, watcher: bool) -> Visibility {
        match (observer, watcher) {
            (true, _) => Visibility::Observed,
            (_, true) => Visibility::Watched,
            _ => Visibility::Results,
        }
    }
}

/// What all plans of a model start from.
pub(crate) struct Model {
    /// With its constants dequantized, so that the kernels that read them can pack them.
    module: Module,
    /// The values that this has made constant.
    expanded: Vec<(Value, Tensor)>,
    pub weights: PackedWeights,
    /// For each LSTM, once it has run.
    cells: FxHashMap<OpId, OnceLock<Option<Cell>>>,
}

impl Model {
    pub fn new(mut module: Module) -> Result<Model, Diagnostic> {
        let mut expanded = Vec::new();
        for op in module.walk(module.body()) {
            let Some(Dequantize { input }) = module.view(op) else { continue };
            let (Some(narrow), Some(element)) = (module.constant(input), module.ty(input).element()) else { continue };
            let wide = match module.infer(op, &[]).ok().and_then(|_| widened(narrow, element)) {
                Some(wide) => wide,
                None => module
                    .evaluate(op, std::slice::from_ref(narrow))
                    .map_err(|cause| module.diagnose(op, cause))?
                    .remove(0),
            };
            expanded.push((module[op].results()[0], wide.clone()));
            let wide = Builder::before(&mut module, op).constant(wide);
            module.replace(op, &[wide]);
        }
        let lstms = module.walk(module.body()).into_iter().filter(|&op| module.is::<Lstm>(op));
        let cells = lstms.map(|op| (op, OnceLock::new())).collect();
        Ok(Model { weights: PackedWeights::new(module.value_bound()), module, expanded, cells })
    }

    /// The cell of an op, if it is an LSTM that the kernels can run.
    pub fn cell(&self, cx: Context, op: OpId) -> Option<&Cell> {
        self.cells.get(&op)?.get_or_init(|| Cell::new(cx, &self.module, op)).as_ref()
    }
}

pub(crate) struct Plan {
    function: Function,
    shapes: Vec<Vec<usize>>,
    visibility: Visibility,
    /// The model, with the function's types refined and its shape computations folded.
    pub module: Module,
    /// For a watcher, the floats that are constant here but not in the session's module.
    pub folded: Vec<(Value, Tensor)>,
    /// For some values that only the plan has, that of the session's module whose place each has taken.
    pub replaced: FxHashMap<Value, Value>,
    pub prepared: Prepared,
}

impl Plan {
    pub fn new(
        model: &Model,
        function: Function,
        inputs: &[Tensor],
        visibility: Visibility,
    ) -> Result<Plan, Diagnostic> {
        let mut module = model.module.clone();
        for (argument, input) in module.arguments(function.body).to_vec().into_iter().zip(inputs) {
            if let Some(ty) = module.ty(argument).refined_by(&input.ty()) {
                module.set_type(argument, ty);
            }
        }
        let folded = if visibility == Visibility::Watched {
            [model.expanded.clone(), refine_and_list_folded(&mut module, function)?].concat()
        } else {
            refine_types(&mut module, function.body).map(|()| Vec::new())?
        };
        if visibility == Visibility::Results {
            hoist(&mut module, function.body);
        }
        let replaced = expand(&mut module, function.body);
        let prepared = Prepared::new(&module);
        let shapes = inputs.iter().map(|input| input.shape().to_vec()).collect();
        Ok(Plan { function, shapes, visibility, module, folded, replaced, prepared })
    }

    pub fn fits(&self, function: Function, inputs: &[Tensor], visibility: Visibility) -> bool {
        (self.function, self.visibility) == (function, visibility)
            && self.shapes.iter().eq(inputs.iter().map(Tensor::shape))
    }
}

/// Refines a function, and gives the floats that fold. An op that reads them all learns what takes the place of each.
fn refine_and_list_folded(module: &mut Module, function: Function) -> Result<Vec<(Value, Tensor)>, Diagnostic> {
    let computes = |&op: &OpId| module[op].def().role != Role::Constant;
    let ops = module.walk(function.body).into_iter().filter(computes);
    let values: Vec<Value> = ops.flat_map(|op| module[op].results()).copied().collect();
    let aside = module.new_region([]);
    let witness = module.insert(Position::End(aside), Yield { values: values.clone() }.write());
    refine_types(module, function.body)?;
    let constant = |(value, &now)| Some((value, module.constant(now).filter(|it| it.dtype() == DType::F32)?.clone()));
    let folded = values.into_iter().zip(module[witness].operands()).filter_map(constant).collect();
    module.erase(witness);
    Ok(folded)
}
