//! Turns a builtin operator's options into attributes and regions, field by field as its row says.

use tensmith_ir::flatbuffer::Table;
use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, DType, NewOp, OpName, OpView, Position, Region, SmolStr};
use tensmith_ops::Yield;

use super::{Reader, Result};
use crate::ReadError;
use crate::builtins::{Builtin, Field, Kind};
use crate::elements;
use crate::error::damaged;

impl<'a> Reader<'a> {
    /// An op for `operator`, without operands and results.
    pub(super) fn builtin(&mut self, builtin: &Builtin, operator: Table<'a>) -> Result<NewOp> {
        // As the runtime does, take options of another type for none.
        let (type_slot, table_slot) = builtin.options_slots();
        let fits = operator.scalar(type_slot, 0u8)? == builtin.options;
        let options = operator.table(table_slot)?.filter(|_| fits).unwrap_or(operator.emptied());
        let mut op = NewOp::new(OpName::resolve(SmolStr::new_static(builtin.name), &[tensmith_ops::dialect]));
        for field in builtin.fields {
            let attribute = match field.kind {
                Kind::Region => {
                    op.regions.push(self.region(options.scalar(field.slot, 0)?)?);
                    None
                }
                Kind::Function => Some(self.initializer(options.scalar(field.slot, 0)?)?.to_attribute()),
                _ => attribute(builtin, field, options)?,
            };
            let is_implied = field.is_optional && attribute == self::attribute(builtin, field, options.emptied())?;
            if let Some(attribute) = attribute.filter(|_| !is_implied) {
                op.attributes.set(SmolStr::new_static(field.name), attribute);
            }
        }
        Ok(op)
    }

    fn region(&mut self, subgraph: i32) -> Result<Region> {
        let region = self.module.new_region([]);
        let values = self.subgraph(subgraph, region)?.into_vec();
        self.module.insert(Position::End(region), Yield { values }.write());
        Ok(region)
    }
}

/// The attribute for a field that stands on its own.
fn attribute(builtin: &Builtin, field: &Field, options: Table) -> Result<Option<Attribute>> {
    let Field { slot, name, .. } = *field;
    Ok(Some(match field.kind {
        Kind::Bool => options.flag(slot)?.to_attribute(),
        Kind::I32(default) => options.scalar(slot, default)?.to_attribute(),
        Kind::I64 => options.scalar(slot, 0i64)?.to_attribute(),
        Kind::F32(_) => options.scalar(slot, 0f32)?.to_attribute(),
        Kind::Choice(choices) => {
            let choice = options.scalar(slot, 0u8)?;
            let unknown = || ReadError::Unsupported(format!("{} with {name} {choice}", builtin.name));
            SmolStr::new_static(choices.get(usize::from(choice)).ok_or_else(unknown)?).to_attribute()
        }
        Kind::Ints => options.vector::<i32>(slot)?.into_iter().map(i64::from).collect::<Vec<_>>().to_attribute(),
        Kind::Reals => options.vector::<f32>(slot)?.to_attribute(),
        Kind::IndexType => {
            let is_wide = Some(options.scalar(slot, 0u8)?) == elements::code_of(&DType::I64.into());
            if is_wide { DType::I64 } else { DType::I32 }.to_attribute()
        }
        Kind::Type => {
            let dtype = crate::elements::with_code(options.scalar(slot, 0)?).and_then(|element| element.plain());
            dtype.ok_or_else(|| damaged!("an operator names an unknown type"))?.to_attribute()
        }
        Kind::Text => Attribute::String(options.string(slot)?.into()),
        Kind::Bytes => Attribute::Bytes(options.bytes(slot)?.to_vec().into()),
        Kind::ResultType | Kind::BiasType | Kind::PowerOfTwo | Kind::Region | Kind::Function => return Ok(None),
    }))
}
