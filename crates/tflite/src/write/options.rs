//! Turns an op's attributes and regions into its operator's options, field by field as its row says.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, DType, ElementType, Op, OpId, OpResult, SmolStr, Value, ensure, op_error};
use tensmith_ops::{Activation, INTERMEDIATES};

use super::Writer;
use super::flatbuffer::Datum;
use crate::builtins::{Builtin, Field, Kind};
use crate::elements;

impl Writer<'_> {
    /// The fields of an op's options that differ from the schema's defaults.
    pub(super) fn options(&mut self, builtin: &Builtin, id: OpId) -> OpResult<Vec<(&'static Field, Datum)>> {
        let op = &self.module[id];
        for (name, attribute) in op.attributes().iter() {
            // A name with a dialect is an annotation, which does not change what the op computes.
            let is_idle = name.contains('.') || (name, attribute.as_str()) == (Activation::KEY, Some("NONE"));
            let is_known = name == INTERMEDIATES || builtin.fields.iter().any(|field| field.name == name);
            ensure!(is_idle || is_known, "LiteRT's has no `{name}`");
        }
        let gives_int16 = self.element(op.results().first()).storage() == Some(DType::I16);
        let mut regions = op.regions().iter();
        let mut options = Vec::new();
        for field in builtin.fields {
            let name = field.name;
            let value = match field.kind {
                Kind::Bool => get(op, name)?.filter(|&set: &bool| set).map(|_| Datum::Byte(1)),
                Kind::I32(default) => get(op, name)?.filter(|&int| int != default).map(Datum::I32),
                Kind::I64 => get(op, name)?.filter(|&int| int != 0).map(Datum::I64),
                Kind::F32(default) => Some(Datum::F32(get(op, name)?.unwrap_or(default))),
                Kind::Choice(choices) => {
                    let chosen: SmolStr = get(op, name)?.unwrap_or(choices[0].into());
                    let position = choices.iter().position(|&choice| choice == chosen);
                    let position = position.ok_or_else(|| op_error!("LiteRT's cannot have the `{name}` {chosen}"))?;
                    (position != 0).then_some(Datum::Byte(position as u8))
                }
                Kind::Ints => get::<Vec<i32>>(op, name)?.map(|ints| self.builder.vector(&ints)),
                Kind::Reals => get::<Vec<f32>>(op, name)?.map(|reals| self.builder.vector(&reals)),
                Kind::IndexType | Kind::Type => {
                    get::<DType>(op, name)?.and_then(|dtype| elements::code_of(&dtype.into())).map(Datum::Byte)
                }
                Kind::Text => Some(self.builder.string(&get::<SmolStr>(op, name)?.unwrap_or_default())),
                Kind::Bytes => match op.attributes().get(name).map(Attribute::as_bytes) {
                    Some(Some(bytes)) => Some(self.builder.vector(bytes)),
                    Some(None) => return Err(op_error!("its `{name}` is not valid")),
                    None => None,
                },

                Kind::ResultType => elements::code_of(self.element(op.results().first())).map(Datum::Byte),
                Kind::BiasType => match self.element(op.operands().last()).storage() {
                    _ if !gives_int16 => None,
                    Some(DType::I64) => None,
                    Some(DType::I32) => elements::code_of(&DType::I32.into()).map(Datum::Byte),
                    _ => elements::code_of(&DType::I64.into()).map(Datum::Byte),
                },
                Kind::PowerOfTwo => gives_int16.then_some(Datum::Byte(0)),
                Kind::Region => {
                    let region = *regions.next().ok_or_else(|| op_error!("it has no `{name}` region"))?;
                    Some(Datum::index(self.region_index(id, region, name)))
                }
                Kind::Function => {
                    let function: SmolStr = get(op, name)?.unwrap_or_default();
                    let index = self.function_index(&function).ok_or_else(|| op_error!("`{function}` is missing"))?;
                    Some(Datum::index(index))
                }
            };
            options.extend(value.map(|value| (field, value)));
        }
        Ok(options)
    }

    fn element(&self, value: Option<&Value>) -> &ElementType {
        value.and_then(|&value| self.module.ty(value).element()).unwrap_or(&ElementType::Unknown)
    }
}

fn get<A: AttributeValue>(op: &Op, name: &str) -> OpResult<Option<A>> {
    let convert = |attribute| A::from_attribute(attribute).ok_or_else(|| op_error!("its `{name}` is not valid"));
    op.attributes().get(name).map(convert).transpose()
}
