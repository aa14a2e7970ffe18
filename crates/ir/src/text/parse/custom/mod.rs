//! The custom forms of ops. Each is a function that reads what follows the op's name, and gives the generic op.
//!
//! This file has the parts that the forms of several dialects are made of.

mod builtin;
mod hlo;
mod tensorflow;

use super::op::Operand;
use super::{Parser, Result};
use crate::{Attributes, NewOp, OpName, Position, Region, Type, Value};

/// Completes an op that has only its name.
type Form = fn(&mut Parser, NewOp) -> Result<NewOp>;

impl Parser<'_> {
    /// An op that begins with its bare name.
    pub fn custom_op(&mut self) -> Result<NewOp> {
        let name = match self.peek_word() {
            "" => return Err(self.expected("an op")),
            "module" => "builtin.module",
            "return" => "func.return",
            "call" => "func.call",
            qualified => qualified,
        };
        let form = name.split_once('.').and_then(|(dialect, op)| match dialect {
            "stablehlo" | "mhlo" | "chlo" | "check" | "interpreter" => Some(hlo::form(op)),
            "tf_executor" | "tf_device" | "tf_mlrt" | "tfl" => tensorflow::form(name),
            _ => builtin::form(name),
        });
        let form = form.ok_or_else(|| {
            let message = format!("`{name}` has no custom form here; write it in the generic form, `\"{name}\"(...)`");
            self.error_at(self.offset, message)
        })?;
        self.advance(self.peek_word().len());
        form(self, self.named(name))
    }

    fn named(&self, name: &str) -> NewOp {
        NewOp::new(OpName::resolve(name, self.dialects))
    }

    /// Any number of values, with commas between them. A comma after the last is left for the caller.
    fn operands(&mut self) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        while self.at("%") && !self.at_result_names() {
            operands.push(self.operand()?);
            let comma = self.offset;
            if !(self.eat(",") && self.at("%")) {
                self.offset = comma;
                break;
            }
        }
        Ok(operands)
    }

    /// Whether the values that are next are the results of the next op, and so not operands of this one.
    fn at_result_names(&self) -> bool {
        let is_part = |byte: u8| crate::text::is_word_byte(byte) || b"%-:, ".contains(&byte);
        let (names, after) = self.rest().split_at(self.run(0, is_part));
        after.starts_with('=')
            && names.rsplit([',', ' ']).find(|last| !last.is_empty()).is_some_and(|last| last.starts_with('%'))
    }

    /// `(%a, %b)`, if it is next.
    fn optional_operand_list(&mut self) -> Result<Vec<Operand>> {
        if self.at("(") { self.list("(", ")", Self::operand) } else { Ok(Vec::new()) }
    }

    /// `<{properties}> {attributes}`, as far as they are there. They win over what the form has said.
    fn attributes_into(&mut self, op: &mut NewOp) -> Result<()> {
        let mut given = if self.at("<") { self.between("<", ">", Self::dictionary)? } else { Attributes::new() };
        self.dictionary_into(&mut given)?;
        given.iter().for_each(|(name, value)| op.attributes.set(name, value.clone()));
        Ok(())
    }

    /// `{attributes} : types`, which end most forms. The types are `(inputs) -> results`, `inputs -> results`,
    /// `inputs to results`, or a list whose last is the one result's.
    fn tail(&mut self, mut op: NewOp, operands: Vec<Operand>) -> Result<NewOp> {
        self.attributes_into(&mut op)?;
        let colon = self.offset;
        self.expect(":")?;
        if self.at("(") {
            self.offset = colon;
            return self.with_function_type(op, operands);
        }
        let start = self.offset;
        let mut types = self.separated(Self::ty)?;
        if self.eat("->") || self.eat_word("to") {
            let results = if self.at("(") { self.list("(", ")", Self::ty)? } else { self.separated(Self::ty)? };
            return Ok(op.operands(self.checked(operands, &types, start)?).results(results));
        }
        Ok(op.operands(values(&operands)).results(types.pop()))
    }

    /// Ends a region with the terminator `name`, which the text may leave out, and gives the types that it yields.
    fn terminated(&mut self, region: Region, name: &str) -> Vec<Type> {
        let last = self.module.last_op(region).filter(|&op| self.module[op].name() == name);
        let last = last.unwrap_or_else(|| self.append(region, self.named(name)).0);
        self.module[last].operands().iter().map(|&value| self.module.ty(value).clone()).collect()
    }

    /// Adds an op that the text only implies, and gives it with its results.
    fn append(&mut self, region: Region, op: NewOp) -> (crate::OpId, Vec<Value>) {
        let op = self.module.insert(Position::End(region), op);
        (op, self.module[op].results().to_vec())
    }
}

fn values(operands: &[Operand]) -> impl Iterator<Item = Value> {
    operands.iter().map(|operand| operand.value)
}

/// `%a, %b {attributes} : types`
fn plain(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let operands = parser.operands()?;
    parser.tail(op, operands)
}

/// `{attributes} %a, %b : types`, for an op with no results. The attributes may also come later.
fn terminator(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    parser.attributes_into(&mut op)?;
    let operands = parser.operands()?;
    if operands.is_empty() {
        return Ok(op);
    }
    parser.attributes_into(&mut op)?;
    parser.expect(":")?;
    let start = parser.offset;
    let types = parser.separated(Parser::ty)?;
    parser.attributes_into(&mut op)?;
    Ok(op.operands(parser.checked(operands, &types, start)?))
}

/// `{attributes} value : type`, or `() {attributes} : () -> type` where the result has another type than the value.
fn constant(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    if parser.at("(") {
        let operands = parser.optional_operand_list()?;
        return parser.tail(op, operands);
    }
    parser.attributes_into(&mut op)?;
    let start = parser.offset;
    let (value, ty) = parser.typed_attribute()?;
    Ok(op.attribute("value", value).results([ty.ok_or_else(|| parser.error_at(start, "this value has no type"))?]))
}
