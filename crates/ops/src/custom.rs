//! Ops that are no builtins of LiteRT: a name that the app registers a kernel for, and options as a FlexBuffer.

use bytes::Bytes;
use flexbuffers::{FlexBufferType, Reader};
use tensmith_ir::{Attribute, Attributes, DType, Effects, NewOp, Op, OpDef, OpResult, Role, op_error};

/// An op of which only `custom_code`, `custom_option` and the declared types are known.
pub static CUSTOM: OpDef = OpDef::new("tfl.custom", Role::Plain, Effects::Unknown);

/// A custom op without operands and results.
pub fn custom(code: &str, options: Bytes) -> NewOp {
    NewOp::new(&CUSTOM)
        .attribute("custom_code", Attribute::String(code.into()))
        .attribute("custom_option", Attribute::Bytes(options))
}

/// The name and the options of an op, if it is a custom one.
pub fn custom_parts(op: &Op) -> Option<(&str, &[u8])> {
    let attribute = |name| op.is(&CUSTOM).then(|| op.attributes().get(name))?;
    let options = attribute("custom_option").and_then(Attribute::as_bytes).unwrap_or_default();
    Some((attribute("custom_code")?.as_str()?, options))
}

/// Attributes as a FlexBuffer map, which is how a custom kernel expects them.
pub fn encode_options(attributes: &Attributes) -> OpResult<Bytes> {
    let mut builder = flexbuffers::Builder::default();
    let mut map = builder.start_map();
    for (name, attribute) in attributes.iter() {
        let unfit = || op_error!("a custom op cannot have an option such as `{name}`");
        match attribute {
            Attribute::Bool(flag) => map.push(name, *flag),
            Attribute::Int(int, _) => map.push(name, *int),
            Attribute::Float(bits, _) => map.push(name, f64::from_bits(*bits) as f32),
            Attribute::String(text) => map.push(name, text.as_str()),
            Attribute::List(items) => {
                let mut vector = map.start_vector(name);
                for item in items.iter() {
                    match item {
                        Attribute::Int(int, _) => vector.push(*int),
                        Attribute::Float(bits, _) => vector.push(f64::from_bits(*bits) as f32),
                        Attribute::String(text) => vector.push(text.as_str()),
                        _ => return Err(unfit()),
                    }
                }
            }
            _ => return Err(unfit()),
        }
    }
    map.end_map();
    Ok(builder.take_buffer().into())
}

/// The booleans and numbers of a FlexBuffer map, unless it is none or holds anything else.
pub fn decode_options(options: &[u8]) -> Option<Attributes> {
    let map = Reader::get_root(options).ok()?.get_map().ok()?;
    let attribute = |value: Reader<&[u8]>| match value.flexbuffer_type() {
        FlexBufferType::Bool => Some(Attribute::Bool(value.as_bool())),
        FlexBufferType::Int | FlexBufferType::UInt => Some(Attribute::Int(value.as_i64(), DType::I64)),
        FlexBufferType::Float => Some(Attribute::float(value.as_f64(), DType::F32)),
        _ => None,
    };
    map.iter_keys().zip(map.iter_values()).map(|(name, value)| Some((name, attribute(value)?))).collect()
}
