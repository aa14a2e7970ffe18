//! The custom forms of ops. Each is a function that reads what follows the op's name, and a line in [`form`].

use super::{Parser, Result};
use crate::text::FUNCTION_TYPE;
use crate::{Attribute, Attributes, FunctionType, NewOp, Type, builtin};

type Form = fn(&mut Parser) -> Result<NewOp>;

/// Consumes an op's bare name, and gives the function that reads the rest.
pub fn form(parser: &mut Parser) -> Result<Form> {
    let name = parser.peek_word();
    let form = match name {
        "module" | "builtin.module" => module,
        "func.func" => function,
        "return" | "func.return" => ret,
        "call" | "func.call" => call,
        "arith.constant" => constant,
        "" => return Err(parser.expected("an op")),
        _ => {
            let message = format!("`{name}` has no custom form here; write it in the generic form, `\"{name}\"(...)`");
            return Err(parser.error_at(parser.offset, message));
        }
    };
    parser.advance(name.len());
    Ok(form)
}

/// `module @name attributes {...} { ops }`
fn module(parser: &mut Parser) -> Result<NewOp> {
    let mut op = NewOp::new(&builtin::MODULE);
    if parser.at("@") {
        op.attributes.set("sym_name", Attribute::String(parser.symbol()?.into()));
    }
    if parser.eat_word("attributes") {
        parser.dictionary_into(&mut op.attributes)?;
    }
    Ok(op.regions([parser.isolated_region(Vec::new())?]))
}

/// `func.func private @name(arguments) -> (results) attributes {...} { ops }`
fn function(parser: &mut Parser) -> Result<NewOp> {
    let mut op = NewOp::new(&builtin::FUNC);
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

/// `return {...} %a, %b : types`
fn ret(parser: &mut Parser) -> Result<NewOp> {
    let op = NewOp { attributes: parser.dictionary()?, ..NewOp::new(&builtin::RETURN) };
    if !parser.at("%") {
        return Ok(op);
    }
    let operands = parser.separated(Parser::operand)?;
    parser.expect(":")?;
    let start = parser.offset;
    let types = parser.separated(Parser::ty)?;
    Ok(op.operands(parser.checked(operands, &types, start)?))
}

/// `call @callee(operands) {...} : type`
fn call(parser: &mut Parser) -> Result<NewOp> {
    let mut op = NewOp::new(&builtin::CALL).attribute("callee", Attribute::Symbol(parser.symbol()?.into()));
    let operands = parser.list("(", ")", Parser::operand)?;
    parser.dictionary_into(&mut op.attributes)?;
    parser.with_function_type(op, operands)
}

/// `arith.constant {...} value : type`
fn constant(parser: &mut Parser) -> Result<NewOp> {
    let op = NewOp { attributes: parser.dictionary()?, ..NewOp::new(&builtin::CONSTANT) };
    let start = parser.offset;
    let (value, ty) = parser.typed_attribute()?;
    Ok(op.attribute("value", value).results([ty.ok_or_else(|| parser.error_at(start, "this value has no type"))?]))
}
