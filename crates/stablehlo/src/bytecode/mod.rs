//! MLIR bytecode, as StableHLO's portable artifacts use it: ops of the versioned dialect `vhlo` in a `builtin.module`.
//!
//! A file is a list of sections. Tables of strings, op names, attributes and types come first, and the ops refer to
//! those by index. Constants stay where they are in the file.

mod cursor;
mod entries;
mod vhlo;

use bytes::Bytes;
use tensmith_ir::{Attribute, Attributes, Module, NewOp, OpName, Position, Region, SmolStr, Value, builtin};

use self::cursor::{Cursor, entry};
use self::entries::Entries;
use crate::ReadError::{self, Damaged, Unsupported};

type Result<T> = std::result::Result<T, ReadError>;

const MAGIC: &[u8] = b"ML\xefR";
/// How deep regions may nest.
const MAX_DEPTH: usize = 100;

/// The versions of the format that brought each thing.
mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const REGION_SECTIONS: u64 = 2;
    pub const USE_LIST_ORDERS: u64 = 3;
    pub const OPTIONAL_ARGUMENT_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const LATEST: u64 = 6;
}

mod section {
    pub const STRINGS: usize = 0;
    pub const DIALECTS: usize = 1;
    pub const ENTRIES: usize = 2;
    pub const ENTRY_SIZES: usize = 3;
    pub const OPS: usize = 4;
    pub const PROPERTIES: usize = 8;
}

/// The bits that say which parts an op has.
mod part {
    pub const ATTRIBUTES: u8 = 0x01;
    pub const RESULTS: u8 = 0x02;
    pub const OPERANDS: u8 = 0x04;
    pub const SUCCESSORS: u8 = 0x08;
    pub const REGIONS: u8 = 0x10;
    pub const USE_LIST_ORDERS: u8 = 0x20;
    pub const PROPERTIES: u8 = 0x40;
}

/// Whether `bytes` begin as MLIR bytecode does.
pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// The module in a portable artifact, with each `vhlo` op as the `stablehlo` or `func` op that it stands for.
pub fn read_bytecode(file: Bytes) -> Result<Module> {
    let mut rest = Cursor(file.clone());
    if !is_bytecode(&rest.take(MAGIC.len())?) {
        return Err(Damaged("it is not MLIR bytecode"));
    }
    let version = rest.varint()?;
    if version > since::LATEST {
        return Err(Unsupported(format!("version {version} of MLIR bytecode")));
    }
    // The name of the producer.
    while rest.byte()? != 0 {}
    let mut sections: [Cursor; 9] = Default::default();
    while !rest.is_empty() {
        let (id, content) = rest.section(&file)?;
        *sections.get_mut(usize::from(id)).ok_or(Damaged("it has an unknown section"))? = content;
    }
    let mut take = |id: usize| std::mem::take(&mut sections[id]);
    let strings = strings(take(section::STRINGS))?;
    let (dialects, names) = op_names(take(section::DIALECTS), &strings, version, &file)?;
    if names.iter().any(|name| name == builtin::FUNC.name) {
        return Err(Unsupported("bytecode that is not a portable artifact of StableHLO".into()));
    }
    let entries = Entries::new(strings, &dialects, take(section::ENTRY_SIZES), take(section::ENTRIES))?;
    let properties = Some(take(section::PROPERTIES)).filter(|section| !section.is_empty());
    let properties = properties.map_or(Ok(Vec::new()), |mut section| section.list(Cursor::blob))?;
    let mut reader =
        Reader { file, version, names, entries, properties, module: Module::default(), values: Vec::new() };
    reader.block(&mut take(section::OPS), reader.module.body(), &mut (0..0), 0)?;
    Ok(reader.module.unwrapped())
}

/// Their sizes stand in reverse order ahead of them, and each ends with a zero.
fn strings(mut section: Cursor) -> Result<Vec<Bytes>> {
    let sizes = section.list(Cursor::index)?;
    sizes.into_iter().rev().map(|size| Ok(section.take(size)?.slice(..size.saturating_sub(1)))).collect()
}

fn text(bytes: &[u8]) -> SmolStr {
    String::from_utf8_lossy(bytes).into()
}

/// The names of the dialects, and the full name of each kind of op.
fn op_names(mut section: Cursor, strings: &[Bytes], version: u64, file: &[u8]) -> Result<(Vec<SmolStr>, Vec<String>)> {
    let name = |section: &mut Cursor, is_flagged: bool| {
        let (index, flag) = if is_flagged { section.flagged()? } else { (section.index()?, false) };
        Result::Ok((text(entry(strings, index)?), flag))
    };
    let dialects = section.list(|section| {
        let (dialect, has_version) = name(section, version >= since::DIALECT_VERSIONS)?;
        has_version.then(|| section.section(file)).transpose().map(|_| dialect)
    })?;
    if version >= since::OPTIONAL_ARGUMENT_LOCATIONS {
        let _count = section.varint()?;
    }
    let mut names = Vec::new();
    while !section.is_empty() {
        let dialect = entry(&dialects, section.index()?)?;
        names.extend(
            section.list(|section| Ok(format!("{dialect}.{}", name(section, version >= since::PROPERTIES)?.0)))?,
        );
    }
    Ok((dialects, names))
}

struct Reader {
    file: Bytes,
    version: u64,
    names: Vec<String>,
    entries: Entries,
    properties: Vec<Bytes>,
    module: Module,
    /// By number. Each open region has reserved a run of numbers, which its values take in order.
    values: Vec<Option<Value>>,
}

/// The numbers that are left for the values of a region.
type Numbers = std::ops::Range<usize>;

impl Reader {
    fn region(&mut self, code: &mut Cursor, depth: usize) -> Result<Region> {
        let region = self.module.new_region([]);
        match code.index()? {
            0 => return Ok(region),
            1 if depth < MAX_DEPTH => {}
            1 => return Err(Damaged("its regions nest too deep")),
            _ => return Err(Unsupported("a region with several blocks".into())),
        }
        let (first, count) = (self.values.len(), code.index()?);
        if count > code.0.len() {
            return Err(Damaged("a region claims too many values"));
        }
        self.values.resize(first + count, None);
        self.block(code, region, &mut (first..first + count), depth + 1)?;
        self.values.truncate(first);
        Ok(region)
    }

    fn block(&mut self, code: &mut Cursor, region: Region, numbers: &mut Numbers, depth: usize) -> Result<()> {
        let (count, has_arguments) = code.flagged()?;
        if has_arguments {
            let arguments = code.list(|code| self.argument(code, region))?;
            self.define(&arguments, numbers)?;
            if self.version >= since::USE_LIST_ORDERS && code.byte()? != 0 {
                skip_use_list_orders(code, arguments.len())?;
            }
        }
        (0..count).try_for_each(|_| self.op(code, region, numbers, depth))
    }

    fn argument(&mut self, code: &mut Cursor, region: Region) -> Result<Value> {
        let is_flagged = self.version >= since::OPTIONAL_ARGUMENT_LOCATIONS;
        let (ty, is_located) = if is_flagged { code.flagged()? } else { (code.index()?, true) };
        let argument = self.module.add_argument(region, self.entries.type_at(ty)?);
        if is_located {
            self.module.set_argument_location(argument, self.entries.location(code)?);
        }
        Ok(argument)
    }

    fn op(&mut self, code: &mut Cursor, region: Region, numbers: &mut Numbers, depth: usize) -> Result<()> {
        let (name, parts) = (entry(&self.names, code.index()?)?.clone(), code.byte()?);
        let has = |part: u8| parts & part != 0;
        let (location, mut attributes) = (self.entries.location(code)?, Attributes::new());
        if has(part::ATTRIBUTES) {
            attributes = self.entries.attribute(code)?.as_dict().cloned().unwrap_or_default();
        }
        if has(part::PROPERTIES) {
            self.properties(&name, Cursor(entry(&self.properties, code.index()?)?.clone()), &mut attributes)?;
        }
        let (name, attributes) = vhlo::unversioned(&name, attributes)?;
        let is_function = name == builtin::FUNC.name;
        let mut op = NewOp { attributes, ..NewOp::new(OpName::resolve(name, &[crate::dialect])) }.at(location);
        if has(part::RESULTS) {
            op.results = code.list(|code| self.entries.ty(code))?.into();
        }
        if has(part::OPERANDS) {
            let operand =
                |code: &mut Cursor| entry(&self.values, code.index()?)?.ok_or(Damaged("a value is read too early"));
            op.operands = code.list(operand)?.into();
        }
        if has(part::SUCCESSORS) {
            return Err(Unsupported("a jump between blocks".into()));
        } else if has(part::USE_LIST_ORDERS) {
            skip_use_list_orders(code, op.results.len())?;
        }
        if has(part::REGIONS) {
            op.regions = self.regions(code, depth)?.into();
        }
        if is_function {
            self.end_function(&mut op)?;
        }
        let op = self.module.insert(Position::End(region), op);
        let results = self.module[op].results().to_vec();
        self.define(&results, numbers)
    }

    /// In `vhlo`, one op ends both functions and the regions of other ops.
    fn end_function(&mut self, function: &mut NewOp) -> Result<()> {
        let body = *function.regions.first().ok_or(Damaged("a function has no body"))?;
        if let Some(end) = self.module.terminator(body).filter(|&end| self.module.is_unused(end)) {
            let results = NewOp::new(&builtin::RETURN).operands(self.module[end].operands().to_vec());
            self.module.erase(end);
            self.module.insert(Position::End(body), results);
            function.attributes.remove("function_type");
        }
        Ok(())
    }

    /// Regions that see no value from outside number theirs anew, and lie in a section of their own.
    fn regions(&mut self, code: &mut Cursor, depth: usize) -> Result<Vec<Region>> {
        let (count, is_isolated) = code.flagged()?;
        let outer = is_isolated.then(|| std::mem::take(&mut self.values));
        let mut own =
            (is_isolated && self.version >= since::REGION_SECTIONS).then(|| code.section(&self.file)).transpose()?;
        let code = own.as_mut().map_or(code, |(_, section)| section);
        let regions = (0..count).map(|_| self.region(code, depth)).collect();
        if let Some(outer) = outer {
            self.values = outer;
        }
        regions
    }

    /// An op's own attributes are stored without their names, in the order of those.
    fn properties(&mut self, op: &str, mut stored: Cursor, attributes: &mut Attributes) -> Result<()> {
        if op == builtin::MODULE.name {
            if let (name, true) = stored.flagged()? {
                attributes.set("sym_name", self.entries.attribute_at(name)?);
            }
        } else if let Some(names) = vhlo::property_names(op) {
            let values: Vec<Attribute> =
                std::iter::from_fn(|| (!stored.is_empty()).then(|| self.entries.attribute(&mut stored)))
                    .collect::<Result<_>>()?;
            if values.len() != names.len() {
                return Err(Unsupported(format!("this form of `{op}`")));
            }
            names.into_iter().zip(values).for_each(|(name, value)| attributes.set(name, value));
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value], numbers: &mut Numbers) -> Result<()> {
        for &value in values {
            self.values[numbers.next().ok_or(Damaged("a region has too many values"))?] = Some(value);
        }
        Ok(())
    }
}

/// The order of the uses of some of so many values, which means nothing here.
fn skip_use_list_orders(code: &mut Cursor, values: usize) -> Result<()> {
    for _ in 0..if values > 1 { code.index()? } else { 1 } {
        if values > 1 {
            code.varint()?;
        }
        (0..code.flagged()?.0).try_for_each(|_| code.varint().map(drop))?;
    }
    Ok(())
}
