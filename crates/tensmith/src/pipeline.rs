//! The one way through the compiler: the stages, in order, and their timing.

use std::time::Instant;

use serde::Serialize;
use tensmith_ir::Module;
use tensmith_ir::rewrite::Remark;
use tensmith_passes::{
    CSE, DCE, DROP_NAN_CHECKS, FREEZE, FUSE, FUSE_LSTM, INFER, INLINE, LAYOUT, MERGE_BRANCHES, MERGE_FUNCTIONS,
    PRUNE_CONTROL_FLOW, Pass, SIMPLIFY,
};
use tensmith_target::{Repair, Target};
use tensmith_tensorflow::Escapes;

use crate::{Mode, QuantizeOptions, Result};

/// On the source's own dialect.
const FLATTEN: &[Pass] = &[INLINE, MERGE_FUNCTIONS];
/// On core. What comes of these is the model as imported, which a conversion is checked against.
const SETTLE: &[Pass] = &[PRUNE_CONTROL_FLOW, FREEZE, INFER, DCE];
const OPTIMIZE: &[Pass] =
    &[PRUNE_CONTROL_FLOW, CSE, MERGE_BRANCHES, SIMPLIFY, LAYOUT, CSE, SIMPLIFY, FUSE, FUSE_LSTM, LAYOUT, INFER];
/// After legalization. None of these makes an op that was not there.
const TIDY: &[Pass] = &[CSE, DCE];

/// Is told the name of each stage as it begins.
pub type Progress<'a> = dyn FnMut(&str) + 'a;

/// How long one stage took.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    /// The stage's or the pass's name.
    pub stage: &'static str,
    /// Wall time.
    pub ms: f64,
}

/// Runs stages, announcing and timing each.
pub(crate) struct Pipeline<'a, 'p> {
    progress: &'a mut Progress<'p>,
    pub timings: Vec<Timing>,
    /// What the passes and legalization have done so far.
    pub remarks: Vec<Remark>,
    pub repairs: Vec<Repair>,
}

impl<'a, 'p> Pipeline<'a, 'p> {
    pub fn new(progress: &'a mut Progress<'p>) -> Self {
        Self { progress, timings: Vec::new(), remarks: Vec::new(), repairs: Vec::new() }
    }

    /// From any dialect to core, with variables frozen and shapes inferred.
    pub fn import(&mut self, mut module: Module, escapes: Escapes) -> Result<Module> {
        self.passes(&mut module, FLATTEN)?;
        let mut module = self.lower(module, escapes)?;
        self.passes(&mut module, SETTLE)?;
        Ok(module)
    }

    /// From a module whose calls are inlined to core, unless it is that already.
    pub fn lower(&mut self, mut module: Module, escapes: Escapes) -> Result<Module> {
        crate::nesting::check_loops(&module)?;
        if module.walk(module.body()).into_iter().any(|op| module[op].name().starts_with("tf.")) {
            module = self.stage("lower", || tensmith_tensorflow::lower(&module, escapes))?;
        } else if tensmith_stablehlo::is_hlo(&module) {
            module = self.stage("lower", || tensmith_stablehlo::lower(&module))?;
        }
        Ok(module)
    }

    pub fn optimize(&mut self, module: &mut Module, target: &Target) -> Result<()> {
        self.optimize_with(module, target.support("tfl.unidirectional_sequence_lstm").is_some())
    }

    fn optimize_with(&mut self, module: &mut Module, fuses_lstms: bool) -> Result<()> {
        let is_wanted = |pass: &&Pass| pass.name != FUSE_LSTM.name || fuses_lstms;
        OPTIMIZE.iter().filter(is_wanted).try_for_each(|pass| self.passes(module, std::slice::from_ref(pass)))
    }

    /// From a module as imported to the float one that is calibrated and quantized.
    pub fn prepare(&mut self, module: &mut Module, target: &Target, options: &QuantizeOptions) -> Result<()> {
        if options.quantizes_activations() {
            self.passes(module, &[DROP_NAN_CHECKS])?;
        }
        // LiteRT has no fused LSTM in 16x8, but it has the ops of the loop.
        match options.recipe.mode {
            Mode::Int16 => self.optimize_with(module, false)?,
            _ => self.optimize(module, target)?,
        }
        if options.quantizes_activations() {
            tensmith_quant::keep_trained_ranges(module);
        }
        self.repair(module, target)?;
        self.stage("prepare", || tensmith_quant::prepare(module, options.quantizes_activations()))?;
        self.fit(module, target)?;
        tensmith_quant::separate_cells(module);
        Ok(())
    }

    /// From core to a module that `target` takes as it is.
    pub fn legalize(&mut self, module: &mut Module, target: &Target) -> Result<()> {
        self.fit(module, target)?;
        Ok(self.stage("finish", || tensmith_target::finish(module))?)
    }

    /// From core to the ops that `target` has.
    pub fn fit(&mut self, module: &mut Module, target: &Target) -> Result<()> {
        self.repair(module, target)?;
        self.tidy(module)
    }

    pub fn tidy(&mut self, module: &mut Module) -> Result<()> {
        self.passes(module, TIDY)
    }

    pub fn passes(&mut self, module: &mut Module, passes: &[Pass]) -> Result<()> {
        let mut remarks = Vec::new();
        passes.iter().try_for_each(|pass| self.stage(pass.name, || pass.run(module, &mut remarks)))?;
        self.remarks.append(&mut remarks);
        Ok(())
    }

    fn repair(&mut self, module: &mut Module, target: &Target) -> Result<()> {
        let repairs = self.stage("legalize", || tensmith_target::legalize(module, target))?;
        self.repairs.extend(repairs);
        Ok(())
    }

    pub fn stage<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        (self.progress)(stage);
        let start = Instant::now();
        let outcome = work();
        self.timings.push(Timing { stage, ms: start.elapsed().as_secs_f64() * 1e3 });
        outcome
    }
}
