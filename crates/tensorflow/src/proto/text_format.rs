//! Protobuf's text format, translated to the binary one. Fields that we do not read are skipped, whatever they hold.

use prost::encoding::{WireType, encode_key, encode_varint};

use self::Kind::*;
use crate::error::{Fault, malformed};

/// How deep messages may nest.
const MAX_DEPTH: usize = 64;

type Schema = &'static [(&'static str, u32, Kind)];

#[derive(Clone, Copy)]
enum Kind {
    Text,
    /// Also booleans.
    Int,
    DataType,
    Float,
    Double,
    Message(Schema),
}

const NAMED: Schema = &[("name", 1, Text)];
/// What a function implements, whose options are plain values.
const OPTION: Schema = &[("s", 2, Text), ("i", 3, Int), ("f", 4, Float), ("b", 5, Int)];
const IMPLEMENTS: Schema =
    &[("name", 1, Text), ("attr", 2, Message(&[("key", 1, Text), ("value", 2, Message(OPTION))]))];
const PAIR: Schema = &[("key", 1, Text), ("value", 2, Text)];
const SHAPE: Schema = &[("dim", 2, Message(&[("size", 1, Int)])), ("unknown_rank", 3, Int)];
#[rustfmt::skip]
const TENSOR: Schema = &[
    ("dtype", 1, DataType), ("tensor_shape", 2, Message(SHAPE)), ("tensor_content", 4, Text), ("float_val", 5, Float),
    ("double_val", 6, Double), ("int_val", 7, Int), ("string_val", 8, Text), ("scomplex_val", 9, Float),
    ("int64_val", 10, Int), ("bool_val", 11, Int), ("dcomplex_val", 12, Double), ("half_val", 13, Int),
    ("uint32_val", 16, Int), ("uint64_val", 17, Int),
];
#[rustfmt::skip]
const LIST: Schema = &[
    ("s", 2, Text), ("i", 3, Int), ("f", 4, Float), ("b", 5, Int), ("type", 6, DataType), ("shape", 7, Message(SHAPE)),
    ("tensor", 8, Message(TENSOR)), ("func", 9, Message(NAMED)),
];
#[rustfmt::skip]
const ATTR: Schema = &[
    ("list", 1, Message(LIST)), ("s", 2, Text), ("i", 3, Int), ("f", 4, Float), ("b", 5, Int), ("type", 6, DataType),
    ("shape", 7, Message(SHAPE)), ("tensor", 8, Message(TENSOR)), ("func", 10, Message(IMPLEMENTS)),
];
const ATTRS: Schema = &[("key", 1, Text), ("value", 2, Message(ATTR))];
const NODE: Schema = &[("name", 1, Text), ("op", 2, Text), ("input", 3, Text), ("attr", 5, Message(ATTRS))];
const ARG: Schema = &[("name", 1, Text), ("type", 3, DataType)];
#[rustfmt::skip]
const FUNCTION: Schema = &[
    ("signature", 1, Message(&[("name", 1, Text), ("input_arg", 2, Message(ARG)), ("output_arg", 3, Message(ARG))])),
    ("node_def", 3, Message(NODE)), ("ret", 4, Message(PAIR)), ("attr", 5, Message(ATTRS)),
    ("control_ret", 6, Message(PAIR)),
];
const GRAPH: Schema = &[
    ("node", 1, Message(NODE)),
    ("library", 2, Message(&[("function", 1, Message(FUNCTION))])),
    ("versions", 4, Message(&[("producer", 1, Int)])),
];

/// The names of the `DataType`s after `DT_`, by number.
const DATA_TYPES: &str = "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 \
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64";

/// The binary form of a tensor.
pub fn tensor_from_text(source: &str) -> Option<Vec<u8>> {
    Parser { rest: source }.fields(TENSOR, None, 0).ok()
}

/// The binary form of a graph, unless the text does not begin with one of a graph's fields.
pub fn graph_from_text(source: &str) -> Option<Result<Vec<u8>, Fault>> {
    let mut parser = Parser { rest: source };
    let first = Parser { rest: source }.word();
    GRAPH.iter().any(|&(name, ..)| name == first).then(|| {
        parser.fields(GRAPH, None, 0).map_err(|cause| {
            malformed!("line {}: {cause}", source[..source.len() - parser.rest.len()].matches('\n').count() + 1)
        })
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// The fields up to `closer`, or to the end of the text.
    fn fields(&mut self, schema: Schema, closer: Option<char>, depth: usize) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        while self.peek() != closer {
            let name = self.word();
            if name.is_empty() || depth > MAX_DEPTH {
                return Err("expected the name of a field".into());
            }
            let field = schema.iter().find(|field| field.0 == name).map(|&(_, tag, kind)| (tag, kind));
            self.eat(':');
            if self.eat('[') {
                while !self.eat(']') {
                    self.value(field, &mut out, depth)?;
                    self.eat(',');
                }
            } else {
                self.value(field, &mut out, depth)?;
            }
            let _ = self.eat(',') || self.eat(';');
        }
        closer.map(|closer| self.eat(closer));
        Ok(out)
    }

    fn value(&mut self, field: Option<(u32, Kind)>, out: &mut Vec<u8>, depth: usize) -> Result<(), String> {
        let (tag, kind) = field.unzip();
        let (wire, bytes) = match (self.peek(), kind) {
            (Some(opener @ ('{' | '<')), None | Some(Message(_))) => {
                self.eat(opener);
                let schema = if let Some(Message(schema)) = kind { schema } else { &[] };
                (
                    WireType::LengthDelimited,
                    self.fields(schema, Some(if opener == '{' { '}' } else { '>' }), depth + 1)?,
                )
            }
            (Some('"' | '\''), None | Some(Text)) => (WireType::LengthDelimited, self.strings()?),
            _ => {
                let word = self.word();
                number(word, kind).ok_or_else(|| format!("`{word}` is not a value of this field"))?
            }
        };
        if let Some(tag) = tag {
            encode_key(tag, wire, out);
            if wire == WireType::LengthDelimited {
                encode_varint(bytes.len() as u64, out);
            }
            out.extend(bytes);
        }
        Ok(())
    }

    /// Adjacent quoted strings as one, with C's escapes.
    fn strings(&mut self) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            self.rest = &self.rest[1..];
            loop {
                let end = self.rest.find([quote, '\\']).ok_or("a string does not end")?;
                out.extend(&self.rest.as_bytes()[..end]);
                let is_escape = self.rest.as_bytes()[end] == b'\\';
                self.rest = &self.rest[end + 1..];
                if !is_escape {
                    break;
                }
                out.push(self.escape().ok_or("an escape is not valid")?);
            }
        }
        Ok(out)
    }

    fn escape(&mut self) -> Option<u8> {
        let first = self.rest.bytes().next().filter(u8::is_ascii)?;
        let (start, radix, most) = match first {
            b'0'..=b'7' => (0, 8, 3),
            b'x' => (1, 16, 2),
            _ => {
                self.rest = &self.rest[1..];
                return b"abtnvfr"
                    .iter()
                    .position(|&letter| letter == first)
                    .map(|at| 7 + at as u8)
                    .or(first.is_ascii_punctuation().then_some(first));
            }
        };
        let end = start + self.rest[start..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        let byte = u8::from_str_radix(&self.rest[start..end], radix).ok();
        self.rest = &self.rest[end..];
        byte
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        let end =
            self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_+-.".contains(c)).unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(end);
        word
    }

    /// The next character that is no space or comment.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        self.rest.chars().next()
    }

    fn eat(&mut self, expected: char) -> bool {
        let is_next = self.peek() == Some(expected);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }
}

fn number(word: &str, kind: Option<Kind>) -> Option<(WireType, Vec<u8>)> {
    let real = || word.parse::<f64>().or_else(|_| word.trim_end_matches(['f', 'F']).parse()).ok();
    let int: i128 = match (kind, word) {
        (_, "") | (Some(Text | Message(_)), _) => return None,
        (Some(Float), _) => return Some((WireType::ThirtyTwoBit, (real()? as f32).to_le_bytes().into())),
        (Some(Double), _) => return Some((WireType::SixtyFourBit, real()?.to_le_bytes().into())),
        (None, _) | (Some(Int), "false" | "False") => 0,
        (Some(Int), "true" | "True") => 1,
        (Some(DataType), _) if word.starts_with("DT_") => {
            DATA_TYPES.split(' ').position(|name| name == word[3..].trim_end_matches("_REF"))? as i128
        }
        _ => word.parse().ok()?,
    };
    let mut bytes = Vec::new();
    encode_varint(int as u64, &mut bytes);
    Some((WireType::Varint, bytes))
}
