//! StableHLO's own attributes, which the IR keeps as text: enumerations, and records of axes.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, Attributes, DType, OpResult, op_error};

/// An op's attributes.
#[derive(Clone, Copy)]
pub struct Attrs<'a>(pub &'a Attributes);

impl<'a> Attrs<'a> {
    pub fn get<A: AttributeValue>(self, name: &str) -> OpResult<A> {
        self.read(name, A::from_attribute)
    }

    pub fn get_or<A: AttributeValue>(self, name: &str, default: A) -> OpResult<A> {
        if self.0.get(name).is_some() { self.get(name) } else { Ok(default) }
    }

    /// Integers that arithmetic on sizes cannot overflow with.
    pub fn ints(self, name: &str) -> OpResult<Vec<i64>> {
        self.read(name, |found| found.as_ints().filter(|ints| ints.iter().all(|&int| i32::try_from(int).is_ok())))
    }

    /// A list that must be `len` long, or else be absent and stand for so many `default`s.
    pub fn ints_or(self, name: &str, len: usize, default: i64) -> OpResult<Vec<i64>> {
        let ints = if self.0.get(name).is_some() { self.ints(name)? } else { Vec::new() };
        match ints.len() {
            0 => Ok(vec![default; len]),
            found if found == len => Ok(ints),
            found => Err(op_error!("its `{name}` has {found} entries, not {len}")),
        }
    }

    /// One of `rank` axes, which may count from the end.
    pub fn axis(self, name: &str, rank: usize) -> OpResult<usize> {
        tensmith_ops::axis(self.get::<i64>(name)?, rank)
    }

    /// Distinct axes of a tensor with `rank` axes.
    pub fn axes(self, name: &str, rank: usize) -> OpResult<Vec<usize>> {
        self.read(name, |found| distinct_axes(found.as_ints()?, rank))
    }

    /// The member of an enumeration: `LT` of `#stablehlo<comparison_direction LT>`.
    pub fn member(self, name: &str) -> OpResult<&'a str> {
        self.read(name, |found| match found {
            Attribute::Opaque(text) => text.trim_end_matches(['>', ' ']).rsplit([' ', '<']).next(),
            other => other.as_str(),
        })
    }

    /// The attributes in a dictionary, which may be absent.
    pub fn nested(self, name: &str) -> Self {
        static NONE: Attributes = Attributes::new();
        Self(self.0.get(name).and_then(Attribute::as_dict).unwrap_or(&NONE))
    }

    pub fn read<T>(self, name: &str, parse: impl FnOnce(&'a Attribute) -> Option<T>) -> OpResult<T> {
        let found = self.0.get(name).ok_or_else(|| op_error!("it has no `{name}`"))?;
        parse(found).ok_or_else(|| op_error!("its `{name}` is not valid"))
    }
}

/// The numbers as axes, if they differ and are below `rank`.
pub fn distinct_axes<T: TryInto<usize>>(numbers: impl IntoIterator<Item = T>, rank: usize) -> Option<Vec<usize>> {
    let mut axes = Vec::new();
    for number in numbers {
        axes.push(number.try_into().ok().filter(|axis| *axis < rank && !axes.contains(axis))?);
    }
    Some(axes)
}

/// The axes below `rank` that are not among `axes`.
pub fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// `array<i64: ...>`
pub fn array<T: TryInto<i64>>(ints: impl IntoIterator<Item = T>) -> Attribute {
    Attribute::Array(DType::I64, ints.into_iter().map(|int| int.try_into().unwrap_or(i64::MAX)).collect())
}

/// `#stablehlo<enumeration MEMBER>`
pub fn member(enumeration: &str, member: &str) -> Attribute {
    Attribute::Opaque(format!("#stablehlo<{enumeration} {member}>").into())
}

/// Lists of axes by name. One axis is a list of one, and an absent list is empty.
type Fields<'a> = &'a dyn Fn(&str) -> Option<Vec<usize>>;

/// What stands between the angle brackets of a record.
fn body(record: &Attribute) -> Option<&str> {
    let Attribute::Opaque(text) = record else { return None };
    text.split_once('<')?.1.strip_suffix('>')
}

/// A field of `first = [0, 1], second = 2`.
fn field(body: &str, name: &str) -> Option<Vec<usize>> {
    let is_named = |(before, _): &(&str, &str)| before.trim_end().rsplit([' ', ',']).next() == Some(name);
    let mut sides = body.match_indices('=').map(|(at, _)| (&body[..at], body[at + 1..].trim_start()));
    let Some((_, value)) = sides.find(is_named) else { return Some(Vec::new()) };
    let numbers = value.strip_prefix('[').map_or(value.split(',').next(), |list| list.split(']').next())?;
    numbers.split(',').map(str::trim).filter(|number| !number.is_empty()).map(|number| number.parse().ok()).collect()
}

/// `#stablehlo.mnemonic<name = [axes], ...>`, without the empty lists, and with `last` at the end.
fn record(mnemonic: &str, lists: &[(&str, &Vec<usize>)], last: Option<String>) -> Attribute {
    let lists = lists.iter().filter(|(_, axes)| !axes.is_empty()).map(|(name, axes)| format!("{name} = {axes:?}"));
    Attribute::Opaque(format!("#stablehlo.{mnemonic}<{}>", lists.chain(last).collect::<Vec<_>>().join(", ")).into())
}

/// Which axes of a product's left and right operand go together.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct DotAxes {
    pub batch: [Vec<usize>; 2],
    pub contracted: [Vec<usize>; 2],
}

impl DotAxes {
    const FIELDS: [&str; 4] = [
        "lhs_batching_dimensions",
        "rhs_batching_dimensions",
        "lhs_contracting_dimensions",
        "rhs_contracting_dimensions",
    ];

    pub(crate) fn from_fields(fields: Fields) -> Option<Self> {
        let [a, b, c, d] = Self::FIELDS.map(fields);
        Some(Self { batch: [a?, b?], contracted: [c?, d?] })
    }
}

impl AttributeValue for DotAxes {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        Self::from_fields(&|name| field(body(attribute)?, name))
    }

    fn to_attribute(&self) -> Attribute {
        let lists: Vec<_> = Self::FIELDS.into_iter().zip(self.batch.iter().chain(&self.contracted)).collect();
        record("dot", &lists, None)
    }
}

/// How a gather or a scatter ties the axes of an operand, of its indices, and of the slices that those name.
#[derive(Clone, Debug, Default)]
pub struct IndexAxes {
    /// Whether it is a scatter's, which has other names for the same things.
    pub scatters: bool,
    /// The axes of the slices that run along the operand. The others run along the indices.
    pub window: Vec<usize>,
    /// The operand's axes that the slices lack.
    pub collapsed: Vec<usize>,
    /// The operand's axes that go together with `index_batch`.
    pub operand_batch: Vec<usize>,
    /// The axes of the indices that go together with `operand_batch`.
    pub index_batch: Vec<usize>,
    /// The operand's axis for each entry of an index.
    pub started: Vec<usize>,
    /// The axis of the indices along which those entries lie.
    pub index_vector: usize,
}

impl IndexAxes {
    /// The name of the record, and those of its lists.
    fn names(scatters: bool) -> (&'static str, [&'static str; 5]) {
        match scatters {
            true => (
                "scatter",
                [
                    "update_window_dims",
                    "inserted_window_dims",
                    "input_batching_dims",
                    "scatter_indices_batching_dims",
                    "scatter_dims_to_operand_dims",
                ],
            ),
            false => (
                "gather",
                [
                    "offset_dims",
                    "collapsed_slice_dims",
                    "operand_batching_dims",
                    "start_indices_batching_dims",
                    "start_index_map",
                ],
            ),
        }
    }

    pub(crate) fn from_fields(scatters: bool, fields: Fields) -> Option<Self> {
        let [window, collapsed, operand_batch, index_batch, started] = Self::names(scatters).1.map(fields);
        Some(Self {
            scatters,
            window: window?,
            collapsed: collapsed?,
            operand_batch: operand_batch?,
            index_batch: index_batch?,
            started: started?,
            index_vector: fields("index_vector_dim")?.first().copied().unwrap_or(0),
        })
    }
}

impl AttributeValue for IndexAxes {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let scatters = matches!(attribute, Attribute::Opaque(text) if text.contains(".scatter<"));
        Self::from_fields(scatters, &|name| field(body(attribute)?, name))
    }

    fn to_attribute(&self) -> Attribute {
        let (mnemonic, names) = Self::names(self.scatters);
        let lists = [&self.window, &self.collapsed, &self.operand_batch, &self.index_batch, &self.started];
        let lists: Vec<_> = names.into_iter().zip(lists).collect();
        record(mnemonic, &lists, Some(format!("index_vector_dim = {}", self.index_vector)))
    }
}

/// The layouts of a convolution's tensors. Each lists the axes in the order of core's.
#[derive(Clone, Debug)]
pub struct ConvAxes {
    /// The batch, the spatial axes, and the features.
    pub input: Vec<usize>,
    /// The output features, the spatial axes, and the input features.
    pub filter: Vec<usize>,
    /// Like the input.
    pub output: Vec<usize>,
}

impl ConvAxes {
    pub(crate) fn from_fields(fields: Fields) -> Option<Self> {
        let layout = |tensor: &str, first: &str, last: &str| {
            let outer = |axis| Some(vec![fields(&format!("{tensor}_{axis}_dimension"))?.first().copied().unwrap_or(0)]);
            Some([outer(first)?, fields(&format!("{tensor}_spatial_dimensions"))?, outer(last)?].concat())
        };
        let (input, output) = (layout("input", "batch", "feature")?, layout("output", "batch", "feature")?);
        Some(Self { input, filter: layout("kernel", "output_feature", "input_feature")?, output })
    }

    /// What the text calls each of `rank` axes, in core's order.
    fn labels([first, last]: [&str; 2], rank: usize) -> impl Iterator<Item = String> {
        let spatial = (0..rank.saturating_sub(2)).map(|axis| axis.to_string());
        [first.to_owned()].into_iter().chain(spatial).chain([last.to_owned()])
    }
}

/// `#stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>`, or `<raw fields>`.
impl AttributeValue for ConvAxes {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let body = body(attribute)?;
        if body.contains('=') {
            return Self::from_fields(&|name| field(body, name));
        }
        let mut lists = body.split('[').skip(1);
        let mut layout = |outer| {
            let written: Vec<&str> = lists.next()?.split(']').next()?.split(',').map(str::trim).collect();
            Self::labels(outer, written.len())
                .map(|label| written.iter().position(|own| *own == label))
                .collect::<Option<_>>()
        };
        Some(Self { input: layout(["b", "f"])?, filter: layout(["o", "i"])?, output: layout(["b", "f"])? })
    }

    fn to_attribute(&self) -> Attribute {
        let spelt = |axes: &[usize], outer| {
            let mut labelled: Vec<_> = axes.iter().zip(Self::labels(outer, axes.len())).collect();
            labelled.sort();
            labelled.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(", ")
        };
        let (input, output) = (spelt(&self.input, ["b", "f"]), spelt(&self.output, ["b", "f"]));
        Attribute::Opaque(
            format!("#stablehlo.conv<[{input}]x[{}]->[{output}]>", spelt(&self.filter, ["o", "i"])).into(),
        )
    }
}
