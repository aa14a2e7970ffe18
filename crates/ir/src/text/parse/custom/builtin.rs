//! The forms of MLIR's own dialects: `builtin`, `func`, `arith`, `quant`, `shape` and `tensor`.

use super::{Form, Parser, Result, constant, plain, terminator, values};
use crate::function::FUNCTION_TYPE;
use crate::{Attribute, Attributes, FunctionType, NewOp, Tensor, Type};

pub fn form(name: &str) -> Option<Form> {
    Some(match name {
        "builtin.module" => module,
        "builtin.unrealized_conversion_cast" => conversion,
        "func.func" => function,
        "func.return" | "shape.assuming_yield" => terminator,
        "func.call" => |parser, op| {
            let callee = Attribute::Symbol(parser.symbol()?.into());
            let operands = parser.list("(", ")", Parser::operand)?;
            parser.tail(op.attribute("callee", callee), operands)
        },
        "arith.constant" => constant,
        "shape.const_shape" => |parser, op| {
            let sizes = Tensor::vector(parser.integers()?);
            parser.tail(op.attribute("shape", Attribute::Dense(sizes)), Vec::new())
        },
        "shape.cstr_broadcastable" => |parser, op| Ok(terminator(parser, op)?.results([witness()])),
        "shape.assuming_all" => |parser, op| Ok(op.operands(values(&parser.operands()?)).results([witness()])),
        "shape.assuming" => assuming,
        // These give another type than the one that they name, or have more to their form.
        "arith.cmpf" | "arith.cmpi" => return None,
        "tensor.cast" | "tensor.from_elements" => plain,
        _ if matches!(name.split_once('.')?.0, "arith" | "quant" | "shape") => plain,
        _ => return None,
    })
}

fn witness() -> Type {
    Type::Opaque("!shape.witness".into())
}

/// `%witness -> (types) { ops }`
fn assuming(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let witness = parser.operand()?.value;
    let results = if parser.eat("->") { parser.list("(", ")", Parser::ty)? } else { Vec::new() };
    let body = parser.region(Vec::new())?;
    parser.terminated(body, "shape.assuming_yield");
    parser.attributes_into(&mut op)?;
    Ok(op.operands([witness]).results(results).regions([body]))
}

/// `%a, %b : types to types`, or just `to types`.
fn conversion(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let mut op = if parser.eat_word("to") { op.results(parser.separated(Parser::ty)?) } else { plain(parser, op)? };
    parser.attributes_into(&mut op).map(|()| op)
}

/// `module @name attributes {...} { ops }`
fn module(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    if parser.at("@") {
        op.attributes.set("sym_name", Attribute::String(parser.symbol()?.into()));
    }
    if parser.eat_word("attributes") {
        parser.dictionary_into(&mut op.attributes)?;
    }
    Ok(op.regions([parser.isolated_region(Vec::new())?]))
}

/// `func.func private @name(arguments) -> (results) attributes {...} { ops }`
fn function(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    if let visibility @ ("public" | "private" | "nested") = parser.peek_word() {
        op.attributes.set("sym_visibility", Attribute::String(parser.advance(visibility.len()).into()));
    }
    op.attributes.set("sym_name", Attribute::String(parser.symbol()?.into()));
    let arguments = parser.list("(", ")", Parser::argument)?;
    let results = match parser.eat("->") {
        true if parser.at("(") => parser.list("(", ")", |parser| Ok((parser.ty()?, parser.dictionary()?)))?,
        true => vec![(parser.ty()?, Attributes::default())],
        false => Vec::new(),
    };
    let (results, result_attributes) = results.into_iter().unzip();
    let (inputs, argument_attributes) =
        arguments.iter().map(|input| (input.ty.clone(), input.attributes.clone())).unzip();
    for (name, each) in [("arg_attrs", argument_attributes), ("res_attrs", result_attributes)] {
        let each: Vec<Attributes> = each;
        if !each.iter().all(Attributes::is_empty) {
            op.attributes.set(name, Attribute::List(each.into_iter().map(Attribute::Dict).collect()));
        }
    }
    let ty = Type::Function(FunctionType { inputs, results }.into());
    op.attributes.set(FUNCTION_TYPE, Attribute::Type(ty.into()));
    if parser.eat_word("attributes") {
        parser.dictionary_into(&mut op.attributes)?;
    }
    // Arguments without names get them from the body's label.
    let named = arguments.into_iter().filter(|argument| argument.name.is_some()).collect();
    let body = if parser.at("{") { parser.isolated_region(named)? } else { parser.module.new_region([]) };
    Ok(op.regions([body]))
}
