//! A target as data.

use std::borrow::Cow;
use std::fmt;

use rustc_hash::FxHashMap;
use tensmith_ir::rewrite::{Rewrite, Rewriter};
use tensmith_ir::{DType, Module, OpId, Role, Type};

use crate::{Condition, Device, IntegerKernel, Need, Scaling, decompose};

/// The ops that a runtime or device takes.
pub struct Target {
    /// Its name, for messages.
    pub name: String,
    ops: FxHashMap<&'static str, Support>,
    integer_kernels: FxHashMap<&'static str, IntegerKernel>,
    /// The ops whose weights cannot have a scale for each channel.
    with_one_scale: &'static [&'static str],
    lacks: Option<Box<Lacks>>,
    /// Whether a quantized op that it lacks may compute in floats, between two conversions.
    pub(crate) widens_quantized: bool,
    /// Rewrites an op that it has in no form at all.
    pub(crate) stand_in: fn(&mut Rewriter) -> Rewrite,
    /// Which types it has, if there is a host for the ops that it lacks.
    holds: Option<fn(&Type) -> bool>,
    /// What it is narrowed to, if anything.
    pub(crate) device: Option<Device>,
    pub(crate) delegates: Delegates,
}

/// The devices that a target hands ops to.
#[derive(Default)]
pub(crate) struct Delegates {
    pub devices: Vec<Device>,
    /// What each takes.
    pub tables: Vec<Target>,
    pub by_cost: bool,
}

/// Says why a target lacks an op in a form that its table has, as it reads on from the target's name.
type Lacks = dyn Fn(&Module, OpId) -> Option<String> + Sync;

/// The forms in which a target takes one op.
#[derive(Clone, Debug)]
pub struct Support {
    /// The operands that hold the data, as opposed to indices, sizes and the like. The first one's type counts.
    pub data: Operands,
    /// Whether the op only moves elements, so that any type of the same width can stand in for theirs.
    pub moves: bool,
    /// The types that the data may have.
    pub types: Cow<'static, [DType]>,
    /// The most axes that an operand or a result may have.
    pub max_rank: usize,
    /// What else must hold.
    pub needs: &'static [Need],
}

/// A set of operands, by their indices.
#[derive(Clone, Copy, Debug)]
pub struct Operands(u32);

impl Operands {
    /// These.
    pub const fn at(indices: &[usize]) -> Self {
        match indices {
            [] => Self(0),
            [index, rest @ ..] => Self(1 << *index | Self::at(rest).0),
        }
    }

    /// All from this one on.
    pub const fn from(first: usize) -> Self {
        Self(u32::MAX << first)
    }

    /// The least index.
    pub fn first(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    /// Whether it holds an index.
    pub fn holds(self, index: usize) -> bool {
        self.0 >> index.min(31) & 1 == 1
    }
}

/// Why a target does not take an op as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// It has no such op.
    Absent,
    /// It does not take data of this type there.
    Type(DType),
    /// It takes no more axes than this there.
    Rank(usize),
    /// This does not hold.
    Unmet(Need),
    /// This does not hold, which a device asks for.
    Breaks(Condition),
    /// It lacks this form of the op, for this reason.
    Lacking(String),
}

impl Target {
    /// A target from rows of op names, without `tfl.`, with how it takes them plain and how it takes them quantized.
    pub fn new(name: &str, plain: &[(&'static str, Support)], quantized: &[(&'static str, IntegerKernel)]) -> Self {
        fn by_name<T: Clone>(rows: &[(&'static str, T)]) -> FxHashMap<&'static str, T> {
            rows.iter().flat_map(|(names, row)| names.split_whitespace().map(|name| (name, row.clone()))).collect()
        }
        Self {
            name: name.into(),
            ops: by_name(plain),
            integer_kernels: by_name(quantized),
            with_one_scale: &[],
            lacks: None,
            widens_quantized: false,
            stand_in: decompose::apply_to_absent,
            holds: None,
            device: None,
            delegates: Delegates::default(),
        }
    }

    /// This target, under another name and without the ops for which `lacks` gives a reason.
    pub fn narrowed(self, name: String, lacks: impl Fn(&Module, OpId) -> Option<String> + Sync + 'static) -> Self {
        Self { name, lacks: Some(Box::new(lacks)), ..self }
    }

    /// This target, on which a quantized op means no more than the float one between two conversions.
    pub(crate) fn with_floats_for_quantized(self) -> Self {
        Self { widens_quantized: true, ..self }
    }

    /// This target, with a host for the ops that it lacks, and for those with values of a type that it does not hold.
    pub fn with_host(self, holds: fn(&Type) -> bool) -> Self {
        Self { holds: Some(holds), ..self }
    }

    /// Whether it has a host.
    pub fn has_host(&self) -> bool {
        self.holds.is_some()
    }

    /// The type of a value that keeps an op on the host, in whatever form.
    pub fn unheld<'m>(&self, module: &'m Module, op: OpId) -> Option<&'m Type> {
        let (holds, values) = (self.holds?, module[op].operands().iter().chain(module[op].results()));
        values.map(|&value| module.ty(value)).find(|&ty| *ty != Type::None && !holds(ty))
    }

    /// What of this target a device takes. With `ahead_of_quantizing`, floats stand in for the integers that they are to
    /// become.
    pub fn on(mut self, device: &Device, ahead_of_quantizing: bool) -> Self {
        self.ops.retain(|name, support| {
            let Some(row) = device.row(name) else { return ["no_value", "pseudo_variable"].contains(name) };
            let stands_in = |dtype| ahead_of_quantizing && dtype == DType::F32 && row.takes_integers();
            support.types.to_mut().retain(|&dtype| row.takes_plain(dtype) || stands_in(dtype));
            support.max_rank = support.max_rank.min(row.max_rank.unwrap_or(usize::MAX));
            true
        });
        self.integer_kernels.retain(|name, kernel| {
            let row = device.row(name);
            kernel.takes_int16 &= row.is_some_and(|row| row.takes_quantized(DType::I16));
            if row.is_some_and(|row| row.needs_one_scale()) && kernel.scaling == Scaling::Rescales {
                kernel.scaling = Scaling::Averages;
            }
            row.is_some_and(|row| row.takes_quantized(DType::I8))
        });
        Self { name: device.name.clone(), stand_in: decompose::apply_for_device, device: Some(device.clone()), ..self }
    }

    /// This target, with devices that take what they can of a model: each op goes to the first that takes it, or
    /// `by_cost` to the one where it is cheapest. `tables` has what each takes.
    pub fn delegating(mut self, devices: &[Device], tables: Vec<Target>, by_cost: bool) -> Self {
        // An integer kernel would keep an op from a delegate which takes it only in floats.
        self.integer_kernels.retain(|name, _| {
            let rows = Vec::from_iter(devices.iter().filter_map(|device| device.row(name)));
            rows.iter().any(|row| row.takes_quantized(DType::I8)) || !rows.iter().any(|row| row.takes_plain(DType::F32))
        });
        Self { delegates: Delegates { devices: devices.into(), tables, by_cost }, ..self }
    }

    /// Whether it is LiteRT, whose kernels have ways of their own that a file can play to.
    pub fn is_litert(&self) -> bool {
        !self.is_device() && !self.widens_quantized
    }

    /// Whether it is what a [`Device`] takes.
    pub fn is_device(&self) -> bool {
        self.device.is_some()
    }

    /// This target without the op of that name.
    pub fn without(mut self, name: &str) -> Self {
        self.ops.remove(name);
        self
    }

    /// This target, with just one scale for all the weights of the ops of these names.
    pub fn with_one_scale_in(self, names: &'static [&'static str]) -> Self {
        Self { with_one_scale: names, ..self }
    }

    /// Whether the weights of the op of that name may have a scale for each channel.
    pub fn scales_each_channel(&self, name: &str) -> bool {
        !self.with_one_scale.contains(&name.trim_start_matches("tfl."))
    }

    /// How it takes the op of that name, if it does.
    pub fn support(&self, name: &str) -> Option<&Support> {
        self.ops.get(name.strip_prefix("tfl.").or(name.starts_with("core.").then_some(name))?)
    }

    /// How it runs the op of that name on quantized tensors, if it does.
    pub fn integer_kernel(&self, name: &str) -> Option<IntegerKernel> {
        self.integer_kernels.get(name.strip_prefix("tfl.")?).copied()
    }

    /// The first thing that keeps it from taking an op.
    pub fn misfit(&self, module: &Module, op: OpId) -> Option<Misfit> {
        if matches!(module[op].def().role, Role::Constant | Role::Terminator | Role::Function) {
            return None;
        }
        let Some(support) = self.support(module[op].name()) else { return Some(Misfit::Absent) };
        // Types and needs describe the plain kernels. A quantized op was made for a kernel of its own.
        let (data, needs) = match module[op].operands().get(support.data.first()) {
            _ if module.is_quantized(op) => (None, &[][..]),
            data => (data.and_then(|&data| module.ty(data).element()?.plain()), support.needs),
        };
        let values = module[op].operands().iter().chain(module[op].results());
        let mut ranks = values.filter_map(|&value| Some(module.tensor_type(value)?.shape.rank()));
        let unmet = |is_early: bool| {
            let mut needs = needs.iter().copied().filter(|need| need.precedes_type() == is_early);
            needs.find(|need| !need.is_met(module, op)).map(Misfit::Unmet)
        };
        unmet(true)
            .or(data.filter(|dtype| !support.types.contains(dtype)).map(Misfit::Type))
            .or_else(|| unmet(false))
            .or_else(|| ranks.any(|rank| rank > support.max_rank).then_some(Misfit::Rank(support.max_rank)))
            .or_else(|| self.device.as_ref()?.misfit(module, op))
            .or_else(|| self.lacks.as_ref()?(module, op).map(Misfit::Lacking))
    }
}

/// Reads on from the target's name.
impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lacking(reason) => f.write_str(reason),
            Self::Breaks(condition) => write!(f, "runs this op only with {}", condition.describe()),
            Self::Absent => write!(f, "has no such op"),
            Self::Type(dtype) => write!(f, "does not run this op in {dtype}; cast to another type first"),
            Self::Rank(limit) => write!(f, "runs this op on at most {limit} axes; reshape to fewer first"),
            Self::Unmet(need) => write!(f, "runs this op only with {}", need.describe()),
        }
    }
}
