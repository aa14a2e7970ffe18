//! The forms of `stablehlo`, of `mhlo`, its older spelling, and of `chlo`, `check` and `interpreter`.
//!
//! Most are operands and then `keyword = value` clauses, each of which stands for an attribute.

use super::super::op::Argument;
use super::{Form, Parser, Result, constant, terminator, values};
use crate::{Attribute, DType, NewOp, Region, Shape, Tensor, TensorType, Type};

/// The form of the op with this name in its dialect.
pub fn form(op: &str) -> Form {
    match op {
        "constant" => constant,
        "return" | "print" => terminator,
        "compare" => compare,
        "composite" => composite,
        "convolution" => convolution,
        "custom_call" => |parser, op| {
            let target = Attribute::String(parser.symbol()?.into());
            let operands = parser.list("(", ")", Parser::operand)?;
            parser.tail(op.attribute("call_target_name", target), operands)
        },
        "get_tuple_element" => |parser, op| {
            let (tuple, index) = (parser.operand()?, parser.between("[", "]", Parser::integer)?);
            parser.tail(op.attribute("index", Attribute::Int(index, DType::I32)), vec![tuple])
        },
        "optimization_barrier" => barrier,
        "reduce" => reduce,
        "scan" => scan,
        "slice" => slice,
        "top_k" => |parser, mut op| {
            let operands = parser.between("(", ")", |parser| {
                let operands = parser.operands()?;
                clauses(parser, &mut op).map(|()| operands)
            })?;
            parser.tail(op, operands)
        },
        "while" => repeat,
        _ if op.starts_with("expect_") => expectation,
        _ => |parser, mut op| {
            let operands = parser.operands()?;
            clauses(parser, &mut op)?;
            parser.tail(op, operands)
        },
    }
}

/// The dialect of an op, and its name there.
fn split(op: &NewOp) -> (&str, &str) {
    op.name.name.split_once('.').expect("a custom op has a dialect")
}

fn int(int: i64) -> Attribute {
    Attribute::Int(int, DType::I64)
}

/// Integers as the op's dialect keeps them.
fn ints(op: &NewOp, dtype: DType, ints: Vec<i64>) -> Attribute {
    match split(op).0 {
        "mhlo" => Attribute::Dense(Tensor::vector(ints).cast(dtype)),
        _ => Attribute::Array(dtype, ints.into()),
    }
}

/// A member of one of the dialect's enumerations.
fn member(parser: &mut Parser, op: &NewOp, enumeration: &str) -> Result<Attribute> {
    Ok(Attribute::Opaque(format!("#{}<{enumeration} {}>", split(op).0, parser.name("a keyword")?).into()))
}

/// Any number of `, keyword = value`. The first has no comma if there are no operands.
fn clauses(parser: &mut Parser, op: &mut NewOp) -> Result<()> {
    let mut paired = Vec::new();
    while parser.eat(",") || !parser.peek_word().is_empty() {
        let (start, keyword) = (parser.offset, parser.name("a keyword")?);
        parser.expect("=")?;
        let list = |parser: &mut Parser| Ok(ints(op, DType::I64, parser.integers()?));
        let (name, value) = match (split(op).1, keyword.as_str()) {
            ("transpose", "dims") => ("permutation", list(parser)?),
            ("reverse", "dims") => ("dimensions", list(parser)?),
            (_, "dims") => ("broadcast_dimensions", list(parser)?),
            ("iota" | "dynamic_iota", "dim") => ("iota_dimension", int(parser.integer()?)),
            (_, "dim") => ("dimension", int(parser.integer()?)),
            ("broadcast", "sizes") => ("broadcast_sizes", list(parser)?),
            (_, "sizes") => ("slice_sizes", list(parser)?),
            (_, "low") => ("edge_padding_low", list(parser)?),
            (_, "high") => ("edge_padding_high", list(parser)?),
            (_, "interior") => ("interior_padding", list(parser)?),
            ("fft", "type") => ("fft_type", member(parser, op, "fft_type")?),
            ("fft", "length") => ("fft_length", list(parser)?),
            ("rng", "distribution") => ("rng_distribution", member(parser, op, "rng_distribution")?),
            ("rng_bit_generator", "algorithm") => ("rng_algorithm", member(parser, op, "rng_algorithm")?),
            (_, "algorithm") => {
                let body = parser.bracketed(format!("#{}.dot_algorithm", split(op).0))?;
                ("algorithm", Attribute::Opaque(body.into()))
            }
            (_, "precision") => {
                let each = parser.list("[", "]", |parser| member(parser, op, "precision"))?;
                ("precision_config", Attribute::List(each.into()))
            }
            (_, "batching_dims" | "contracting_dims") => {
                let (lhs, _, rhs) = (parser.integers()?, parser.expect("x")?, parser.integers()?);
                let kind = keyword.trim_end_matches("_dims");
                let sides = [("lhs", lhs), ("rhs", rhs)].into_iter().filter(|(_, axes)| !axes.is_empty());
                paired.extend(sides.map(|(side, axes)| format!("{side}_{kind}_dimensions = {axes:?}")));
                (
                    "dot_dimension_numbers",
                    Attribute::Opaque(format!("#{}.dot<{}>", split(op).0, paired.join(", ")).into()),
                )
            }
            (_, "format") => {
                let (exponent, mantissa) = float_format(parser)?;
                op.attributes.set("exponent_bits", exponent);
                ("mantissa_bits", mantissa)
            }
            (_, "config") => ("einsum_config", Attribute::string(parser.string()?.into())),
            (_, "probe_id") => ("probe_id", Attribute::string(parser.string()?.into())),
            (_, "tolerance") => ("tolerance", Attribute::float(parser.number(DType::F64)?.to_real(), DType::F64)),
            (_, "lower") => ("lower", Attribute::Bool(parser.number(DType::Bool)?.bits != 0)),
            (_, name @ ("k" | "iter" | "min_ulp_difference" | "max_ulp_difference")) => (name, int(parser.integer()?)),
            _ => return Err(parser.error_at(start, format!("`{}` has no clause `{keyword}`", op.name.name))),
        };
        op.attributes.set(name, value);
    }
    Ok(())
}

/// `e5m10`: the bits of the exponent and of the mantissa.
fn float_format(parser: &mut Parser) -> Result<(Attribute, Attribute)> {
    let mut bits = |letter| {
        parser.expect(letter)?;
        parser.natural("a number of bits").map(|bits: u8| Attribute::Int(bits.into(), DType::I32))
    };
    Ok((bits("e")?, bits("m")?))
}

/// `LT, %a, %b, FLOAT : type`
fn compare(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    op.attributes.set("comparison_direction", member(parser, &op, "comparison_direction")?);
    parser.expect(",")?;
    let operands = parser.operands()?;
    if parser.eat(",") {
        op.attributes.set("compare_type", member(parser, &op, "comparison_type")?);
    }
    parser.tail(op, operands)
}

/// `"name" %a, %b ({ ops }) {attributes} : type`
fn composite(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let mut op = op.attribute("name", Attribute::string(parser.string()?.into()));
    let operands = parser.operands()?;
    if parser.at("(") {
        op.regions = parser.list("(", ")", |parser| parser.region(Vec::new()))?.into();
    }
    parser.tail(op, operands)
}

/// `(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]]} {...} : type`
fn convolution(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let operands = parser.list("(", ")", Parser::operand)?;
    let axes = |parser: &mut Parser, ahead: &[&str]| {
        ahead.iter().try_for_each(|token| parser.expect(token))?;
        let label =
            |parser: &mut Parser| Ok(parser.advance(parser.run(0, |byte| byte.is_ascii_alphanumeric())).to_owned());
        Ok(parser.list("[", "]", label)?.join(", "))
    };
    let (input, filter, output) = (axes(parser, &["dim_numbers", "="])?, axes(parser, &["x"])?, axes(parser, &["->"])?);
    let numbers = format!("#{}.conv<[{input}]x[{filter}]->[{output}]>", split(&op).0);
    op.attributes.set("dimension_numbers", Attribute::Opaque(numbers.into()));
    [",", "window", "="].iter().try_for_each(|token| parser.expect(token))?;
    parser.list("{", "}", |parser| {
        let (name, value) = window_clause(parser, &op)?;
        op.attributes.set(name, value);
        Ok(())
    })?;
    parser.tail(op, operands)
}

fn window_clause(parser: &mut Parser, op: &NewOp) -> Result<(&'static str, Attribute)> {
    let (start, keyword) = (parser.offset, parser.name("a keyword")?);
    parser.expect("=")?;
    let name = match keyword.as_str() {
        "stride" => "window_strides",
        "lhs_dilate" => "lhs_dilation",
        "rhs_dilate" => "rhs_dilation",
        "reverse" => {
            let flags = parser.list("[", "]", |parser| Ok(parser.number(DType::Bool)?.bits as i64))?;
            return Ok(("window_reversal", ints(op, DType::Bool, flags)));
        }
        "pad" => {
            let pairs = parser.list("[", "]", Parser::integers)?;
            if pairs.iter().any(|pair| pair.len() != 2) {
                return Err(parser.error_at(start, "each axis is padded by two amounts"));
            }
            return Ok(("padding", Attribute::Dense(Tensor::from_vec(&[pairs.len(), 2], pairs.concat()))));
        }
        _ => return Err(parser.error_at(start, format!("a window has no `{keyword}`"))),
    };
    Ok((name, ints(op, DType::I64, parser.integers()?)))
}

/// `%a [start:limit:stride, ...] : type`
fn slice(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let operand = parser.operand()?;
    let ranges = parser.list("[", "]", |parser| {
        let (start, _, limit) = (parser.integer()?, parser.expect(":")?, parser.integer()?);
        Ok([start, limit, if parser.eat(":") { parser.integer()? } else { 1 }])
    })?;
    for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
        op.attributes.set(name, ints(&op, DType::I64, ranges.iter().map(|range| range[part]).collect()));
    }
    parser.tail(op, vec![operand])
}

/// `%a, %b : types`, or `()`. It gives its operands back.
fn barrier(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let op = terminator(parser, op)?;
    parser.optional_operand_list()?;
    let types: Vec<Type> = op.operands.iter().map(|&value| parser.module.ty(value).clone()).collect();
    Ok(op.results(types))
}

/// `(%a init: %b), ... across dimensions = [0] : type reducer(%x: type, %y: type) ... { ops }`, or with
/// `applies stablehlo.add` ahead of `across`, in place of the reducer.
fn reduce(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let pair = |parser: &mut Parser| {
        let input = parser.operand()?;
        ["init", ":"].iter().try_for_each(|token| parser.expect(token))?;
        Ok((input, parser.operand()?))
    };
    let (mut operands, starts): (Vec<_>, Vec<_>) =
        parser.separated(|parser| parser.between("(", ")", pair))?.into_iter().unzip();
    let element = parser.module.ty(starts[0].value).element().cloned();
    operands.extend(starts);
    let applied = parser.eat_word("applies").then(|| parser.name("an op")).transpose()?;
    ["across", "dimensions", "="].iter().try_for_each(|token| parser.expect(token))?;
    op.attributes.set("dimensions", ints(&op, DType::I64, parser.integers()?));
    let op = parser.tail(op, operands)?;
    let body = match applied.zip(element) {
        Some((applied, element)) => applying(parser, &op, &applied, TensorType::new(element, Shape::scalar()).into()),
        None => reducer(parser)?,
    };
    Ok(op.regions([body]))
}

/// The region that combines two scalars with one op.
fn applying(parser: &mut Parser, reduce: &NewOp, applied: &str, scalar: Type) -> Region {
    let body = parser.module.new_region([scalar.clone(), scalar.clone()]);
    let combine = parser.named(applied).operands(parser.module.arguments(body).to_vec()).results([scalar]);
    let (_, combined) = parser.append(body, combine);
    parser.append(body, parser.named(&format!("{}.return", split(reduce).0)).operands(combined));
    body
}

/// The text pairs the arguments by operand. The region takes the first of each pair, and then the second of each.
fn reducer(parser: &mut Parser) -> Result<Region> {
    parser.expect("reducer")?;
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    while parser.at("(") {
        parser.between("(", ")", |parser| {
            firsts.push(parser.argument()?);
            parser.expect(",")?;
            parser.argument().map(|second| seconds.push(second))
        })?;
    }
    firsts.extend(seconds);
    parser.region(firsts)
}

/// `(%carried = %start, ...) : types attributes {...} cond { ops } do { ops }`
fn repeat<'a>(parser: &mut Parser<'a>, mut op: NewOp) -> Result<NewOp> {
    let binding = |parser: &mut Parser<'a>| {
        let name = (parser.offset, parser.prefixed_name("%", "the name of an argument")?);
        parser.expect("=")?;
        Ok((name, parser.operand()?))
    };
    let (names, operands): (Vec<_>, Vec<_>) = parser.list("(", ")", binding)?.into_iter().unzip();
    let start = parser.offset;
    let types = if parser.eat(":") { parser.separated(Parser::ty)? } else { Vec::new() };
    op.operands = parser.checked(operands, &types, start)?;
    if parser.eat_word("attributes") {
        parser.attributes_into(&mut op)?;
    }
    for keyword in ["cond", "do"] {
        parser.expect(keyword)?;
        let argument = |(&(offset, name), ty): (&(usize, &'a str), &Type)| Argument {
            name: Some(name),
            offset,
            ty: ty.clone(),
            attributes: Default::default(),
            location: None,
        };
        op.regions.push(parser.region(names.iter().zip(&types).map(argument).collect())?);
    }
    Ok(op.results(types))
}

/// `(%inputs) inits(%starts) dimension=0 attributes {...} { ops } : type`
fn scan(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let mut operands = parser.list("(", ")", Parser::operand)?;
    parser.expect("inits")?;
    let starts = parser.list("(", ")", Parser::operand)?;
    let counts = [operands.len() as i64, starts.len() as i64];
    op.attributes.set("operandSegmentSizes", Attribute::Array(DType::I32, counts.into()));
    operands.extend(starts);
    ["dimension", "="].iter().try_for_each(|token| parser.expect(token))?;
    op.attributes.set("dimension", int(parser.integer()?));
    if parser.eat_word("attributes") {
        parser.attributes_into(&mut op)?;
    }
    op.regions.push(parser.region(Vec::new())?);
    parser.tail(op, operands)
}

/// `%a, %b, clauses : types`, or `%a, value : type, clauses {attributes}`. It has no result.
fn expectation(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let operands = parser.operands()?;
    if !split(&op).1.ends_with("_const") {
        clauses(parser, &mut op)?;
        return Ok(parser.tail(op, operands)?.results([]));
    }
    parser.expect(",")?;
    op.attributes.set("value", parser.attribute()?);
    if parser.eat(",") {
        ["tolerance", "="].iter().try_for_each(|token| parser.expect(token))?;
        op.attributes.set("tolerance", parser.attribute()?);
    }
    parser.attributes_into(&mut op)?;
    Ok(op.operands(values(&operands)))
}
