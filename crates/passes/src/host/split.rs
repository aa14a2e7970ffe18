//! Moves ops from a device's region to its host's.
//!
//! Both sides keep the order of the original, so each receive follows its send and the pair cannot deadlock. A branch or
//! a loop with ops of both sides stays on the device, and gets a mirror on the host that is told which way it goes.

use rustc_hash::FxHashSet;
use tensmith_ir::{
    Builder, Diagnostic, Effects, ElementType, Module, NewOp, OpId, Position, Region, Role, Type, Use, Value, ValueMap,
    Values, op_error,
};

/// One round trip from the device to the host.
pub struct Exchange<'a> {
    /// They are counted from 0.
    pub number: usize,
    /// What it is for.
    pub purpose: Purpose,
    /// The host's ops that it serves.
    pub ops: &'a [OpId],
    /// What the host receives ahead of those, if it waits for the device at all.
    pub sent: Option<&'a [Value]>,
    /// What the device receives after them, if it waits for the host at all.
    pub returned: Option<&'a [Value]>,
}

/// What an [`Exchange`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Operands go, and results come back.
    Compute,
    /// The same, where some results have open shapes. All operands go, so that the device can infer those.
    ComputeOpen,
    /// What chooses a branch.
    Predicate,
    /// Whether a loop goes on.
    Condition,
}

/// How a dialect spells an [`Exchange`].
pub trait Wiring {
    /// Whether values of a type can cross.
    fn carries(&self, ty: &Type) -> bool;
    /// Emits the device's side, which sends `operands`, and gives its copies of what is returned.
    fn call(&mut self, device: &mut Builder, exchange: &Exchange, operands: &[Value]) -> Values;
    /// Emits the host's receive, and gives its copies of what is sent.
    fn receive(&mut self, host: &mut Builder, exchange: &Exchange, types: Vec<Type>) -> Values;
    /// Emits the host's send.
    fn reply(&mut self, host: &mut Builder, exchange: &Exchange, values: &[Value]);
    /// How an op takes part in control flow.
    fn role(&self, module: &Module, op: OpId) -> Role {
        module[op].def().role
    }
}

/// Moves the `marked` ops, at any depth in `device`, to the end of `host`. Both can read what is defined outside, as the
/// arguments of `device` are taken to be.
///
/// # Errors
///
/// Names an op that would need a value which cannot cross, or that has marked ops within and is no branch or loop.
pub fn split(
    module: &mut Module,
    [device, host]: [Region; 2],
    marked: &[OpId],
    wiring: &mut impl Wiring,
) -> Result<(), Diagnostic> {
    let on_host = FxHashSet::from_iter(marked.iter().flat_map(|&op| with_nested(module, op)));
    let on_device = Vec::from_iter(module.walk(device).into_iter().filter(|op| !on_host.contains(op)));
    let defined = |&op: &OpId| {
        let arguments = module[op].regions().iter().flat_map(|&region| module.arguments(region));
        module[op].results().iter().chain(arguments).copied()
    };
    let device_values = on_device.iter().flat_map(defined).collect();
    let shares_state = on_device.iter().any(|&op| takes_resource(module, op));
    let mirrors = FxHashSet::default();
    let mut splitter = Splitter { module, wiring, on_host, device_values, mirrors, shares_state, exchanges: 0 };
    splitter.mirror_control_flow(device)?;
    splitter.move_ops(device, host)
}

struct Splitter<'a, W> {
    module: &'a mut Module,
    wiring: &'a mut W,
    on_host: FxHashSet<OpId>,
    device_values: FxHashSet<Value>,
    mirrors: FxHashSet<OpId>,
    /// Whether the device touches state too, so that the host must keep in step with it.
    shares_state: bool,
    exchanges: usize,
}

/// Neighbouring ops of the host, which one exchange serves.
struct Run {
    ops: Vec<OpId>,
    /// What they read and do not define.
    reads: Vec<Value>,
    is_open: bool,
}

impl<W: Wiring> Splitter<'_, W> {
    /// Puts a mirror ahead of each branch and loop that has ops of the host, and moves those there. The innermost go
    /// first, since a mirror is itself an op of the host.
    fn mirror_control_flow(&mut self, region: Region) -> Result<(), Diagnostic> {
        for op in Vec::from_iter(self.module.ops(region).filter(|op| !self.on_host.contains(op))) {
            let regions = self.module[op].regions().to_vec();
            regions.iter().try_for_each(|&inner| self.mirror_control_flow(inner))?;
            if regions.iter().flat_map(|&inner| self.module.ops(inner)).any(|inner| self.on_host.contains(&inner)) {
                self.mirror(op, &regions)?;
            }
        }
        Ok(())
    }

    fn mirror(&mut self, op: OpId, regions: &[Region]) -> Result<(), Diagnostic> {
        let ends = regions.iter().map(|&region| self.module.terminator(region)).collect::<Option<Vec<_>>>();
        let (ends, predicate) = match (self.wiring.role(self.module, op), ends, self.module[op].operands().first()) {
            (Role::Branch, Some(ends), Some(&predicate)) => (ends, Some(predicate)),
            (Role::Loop, Some(ends), _) if !self.module[ends[0]].operands().is_empty() => (ends, None),
            _ => return Err(self.module.diagnose(op, op_error!("only a branch or a loop can have ops of both sides"))),
        };
        let twins = Vec::from_iter(regions.iter().map(|_| self.module.new_region([])));
        let original = &self.module[op];
        let mirror = NewOp { attributes: original.attributes().clone(), ..NewOp::new(original.op_name().clone()) };
        let mirror = mirror.operands(predicate).regions(twins.iter().copied()).at(original.location().clone());
        let mirror = self.module.insert(Position::Before(op), mirror);
        let mut condition = predicate.is_none().then(|| self.next_number());
        for ((&region, &twin), &end) in regions.iter().zip(&twins).zip(&ends) {
            self.move_ops(region, twin)?;
            let told = condition.take().map(|number| self.tell_condition(number, end, twin)).unwrap_or_default();
            self.module.insert(Position::End(twin), NewOp::new(self.module[end].op_name().clone()).operands(told));
        }
        self.mirrors.insert(mirror);
        self.on_host.extend(with_nested(self.module, mirror));
        Ok(())
    }

    /// Sends the host what the `end` of a loop's condition gives.
    fn tell_condition(&mut self, number: usize, end: OpId, host: Region) -> Values {
        let sent = &[self.module[end].operands()[0]];
        let exchange = Exchange { number, purpose: Purpose::Condition, ops: &[], sent: Some(sent), returned: None };
        self.wiring.call(&mut Builder::before(self.module, end), &exchange, sent);
        let types = self.module.types(sent);
        self.wiring.receive(&mut Builder::new(self.module, Position::End(host)), &exchange, types)
    }

    /// Moves the host's ops among a region's own.
    fn move_ops(&mut self, device: Region, host: Region) -> Result<(), Diagnostic> {
        let (runs, needed) = self.runs(device);
        let (mut host_copies, mut device_copies) = (ValueMap::default(), ValueMap::default());
        for run in runs {
            let sent = self.operands_to_send(&run, host, &mut host_copies)?;
            let results = run.ops.iter().flat_map(|&op| self.module[op].results().iter().copied());
            let returned = Vec::from_iter(results.filter(|result| needed.contains(result)));
            self.check_crossing(&run, &returned, "gives the device")?;
            let nested = Vec::from_iter(run.ops.iter().flat_map(|&op| with_nested(self.module, op)));
            let is_mirror = self.mirrors.contains(&run.ops[0]);
            let keeps_step =
                self.shares_state && !is_mirror && nested.iter().any(|&op| takes_resource(self.module, op));
            let [sent, returned] = [&sent[..], &returned].map(|own| (keeps_step || !own.is_empty()).then_some(own));
            let purpose = match (is_mirror, run.is_open) {
                (true, _) => Purpose::Predicate,
                (false, true) => Purpose::ComputeOpen,
                (false, false) => Purpose::Compute,
            };
            let exchange = sent.or(returned).map(|_| self.next_number());
            let exchange = exchange.map(|number| Exchange { number, purpose, ops: &run.ops, sent, returned });

            if let Some(exchange) = &exchange {
                let operands = Vec::from_iter(sent.into_iter().flatten().map(|&value| device_copies.get(value)));
                let copies = self.wiring.call(&mut Builder::before(self.module, run.ops[0]), exchange, &operands);
                device_copies.bind(returned.unwrap_or_default(), &copies);
            }
            let location = self.module[run.ops[0]].location().clone();
            let mut builder = Builder::new(self.module, Position::End(host));
            builder.location = location;
            if let Some((exchange, sent)) = exchange.as_ref().zip(sent) {
                let types = builder.types(sent);
                host_copies.bind(sent, &self.wiring.receive(&mut builder, exchange, types));
            }
            let module = builder.module_mut();
            for &value in returned.unwrap_or_default() {
                let readers =
                    Vec::from_iter(module.uses(value).iter().filter(|at| !self.on_host.contains(&at.op)).copied());
                readers.into_iter().for_each(|at: Use| module.set_operand(at, device_copies.get(value)));
            }
            for &op in &nested {
                module
                    .set_operands(op, Values::from_iter(module[op].operands().iter().map(|&own| host_copies.get(own))));
            }
            run.ops.iter().for_each(|&op| module.move_op(op, Position::End(host)));
            if let Some((exchange, returned)) = exchange.as_ref().zip(returned) {
                self.wiring.reply(&mut builder, exchange, returned);
            }
        }
        Ok(())
    }

    /// The runs of a region, and those of their results that the device needs.
    fn runs(&self, region: Region) -> (Vec<Run>, FxHashSet<Value>) {
        let module = &*self.module;
        let is_open = |value| module.ty(value).as_tensor().is_none_or(|ty| !ty.shape.is_fixed());
        let is_read_by_device = |value| module.uses(value).iter().any(|at| !self.on_host.contains(&at.op));
        let mut runs: Vec<Run> = Vec::new();
        for op in module.ops(region).filter(|op| self.on_host.contains(op)) {
            let captured = module[op].regions().iter().flat_map(|&inner| module.captures(inner));
            let reads = Vec::from_iter(captured.chain(module[op].operands().iter().copied()));
            // What has an open shape is best kept from the device, so its reader joins the run.
            let continues = |last: OpId| {
                let is_handed_on = module[last].results().iter().any(|&own| is_open(own) && reads.contains(&own));
                is_handed_on && module.next_op(last) == Some(op) && !self.mirrors.contains(&op)
            };
            match runs.last_mut().filter(|run| run.ops.last().copied().is_some_and(continues)) {
                Some(run) => _ = (run.ops.push(op), run.reads.extend(reads)),
                None => runs.push(Run { ops: vec![op], reads, is_open: false }),
            }
        }
        let mut needed = FxHashSet::default();
        for run in runs.iter_mut().rev() {
            let results = Vec::from_iter(run.ops.iter().flat_map(|&op| module[op].results().iter().copied()));
            let mut seen = FxHashSet::from_iter(results.iter().copied());
            run.reads.retain(|&value| seen.insert(value));
            needed.extend(results.iter().filter(|&&result| is_read_by_device(result)));
            run.is_open = results.iter().any(|&result| needed.contains(&result) && is_open(result));
            needed.extend(run.reads.iter().filter(|&&value| run.is_open && self.wiring.carries(module.ty(value))));
        }
        (runs, needed)
    }

    /// What the host must be sent for a run. It makes its own copies of constants.
    fn operands_to_send(&mut self, run: &Run, host: Region, copies: &mut ValueMap) -> Result<Vec<Value>, Diagnostic> {
        let mut sent = Vec::new();
        for &value in &run.reads {
            let is_missing = self.device_values.contains(&value) && copies.get(value) == value;
            let constant = self.module.producer(value).filter(|&op| {
                let op = &self.module[op];
                op.def().effects == Effects::Pure && op.operands().is_empty() && op.regions().is_empty()
            });
            match constant {
                _ if run.is_open && self.wiring.carries(self.module.ty(value)) => sent.push(value),
                Some(constant) if is_missing => _ = self.module.clone_op(constant, Position::End(host), copies),
                _ => sent.extend(is_missing.then_some(value)),
            }
        }
        self.check_crossing(run, &sent, "needs from the device").map(|()| sent)
    }

    fn check_crossing(&self, run: &Run, values: &[Value], deed: &str) -> Result<(), Diagnostic> {
        match values.iter().map(|&value| self.module.ty(value)).find(|ty| !self.wiring.carries(ty)) {
            Some(ty) => Err(self.module.diagnose(run.ops[0], op_error!("it {deed} a {ty}, which cannot be sent"))),
            None => Ok(()),
        }
    }

    fn next_number(&mut self) -> usize {
        self.exchanges += 1;
        self.exchanges - 1
    }
}

fn with_nested(module: &Module, op: OpId) -> Vec<OpId> {
    module[op].regions().iter().flat_map(|&region| module.walk(region)).chain([op]).collect()
}

fn takes_resource(module: &Module, op: OpId) -> bool {
    module[op].operands().iter().any(|&value| matches!(module.ty(value).element(), Some(ElementType::Resource(_))))
}
