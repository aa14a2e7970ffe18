//! Ops in the generic form, and what every form is made of: values, their scopes, and regions.

use super::location::Written;
use super::{Parser, Result};
use crate::function::FUNCTION_TYPE;
use crate::{Attributes, NewOp, OpName, Position, Region, Role, Type, Value, Values};

/// A value where it is read.
pub struct Operand {
    pub value: Value,
    offset: usize,
}

/// An argument of a region that is yet to be made.
pub struct Argument<'a> {
    pub name: Option<&'a str>,
    pub offset: usize,
    pub ty: Type,
    pub attributes: Attributes,
    pub location: Option<Written<'a>>,
}

impl<'a> Parser<'a> {
    /// Appends the next op to `region`.
    pub fn op(&mut self, region: Region) -> Result<()> {
        let start = self.offset;
        let names = self.result_names()?;
        let mut op = if self.at("\"") { self.generic_op()? } else { self.custom_op()? };
        let named = names.iter().map(|&(_, count)| count as usize).sum::<usize>();
        if named != op.results.len() && !names.is_empty() {
            return Err(self.error_at(start, format!("{named} results are named, but the op has {}", op.results.len())));
        }
        if op.name.def.role == Role::Function {
            self.settle_function_type(&mut op, start)?;
        }
        let op = self.module.insert(Position::End(region), op);
        let mut results = self.module[op].results().to_vec().into_iter();
        for (name, count) in names {
            self.define(name, start, results.by_ref().take(count as usize).collect())?;
        }
        self.locate(op, start)
    }

    /// `%a, %b:2 =`, if it is next.
    fn result_names(&mut self) -> Result<Vec<(&'a str, u32)>> {
        if !self.at("%") {
            return Ok(Vec::new());
        }
        let names = self.separated(|this| {
            let name = this.prefixed_name("%", "the name of a result")?;
            Ok((name, if this.eat(":") { this.natural("the number of results")? } else { 1 }))
        })?;
        self.expect("=").map(|()| names)
    }

    /// `"name"(operands) <{properties}> (regions) {attributes} : type`. Properties become attributes.
    pub fn generic_op(&mut self) -> Result<NewOp> {
        let mut op = NewOp::new(OpName::resolve(self.text()?, self.dialects));
        let operands = self.list("(", ")", Self::operand)?;
        if self.at("<") {
            op.attributes = self.between("<", ">", Self::dictionary)?;
        }
        if self.at("(") {
            let region = if op.name.def.role == Role::Function { Self::isolated_region } else { Self::region };
            op.regions = self.list("(", ")", |this| region(this, Vec::new()))?.into();
        }
        self.dictionary_into(&mut op.attributes)?;
        self.with_function_type(op, operands)
    }

    /// Reads `: (inputs) -> results`, and gives `op` those results and its `operands`.
    pub fn with_function_type(&mut self, op: NewOp, operands: Vec<Operand>) -> Result<NewOp> {
        self.expect(":")?;
        let start = self.offset;
        let ty = self.function_type()?;
        Ok(op.operands(self.checked(operands, &ty.inputs, start)?).results(ty.results))
    }

    /// The values of `operands`, if they have the `types` that are written at `offset`.
    pub fn checked(&self, operands: Vec<Operand>, types: &[Type], offset: usize) -> Result<Values> {
        if operands.len() != types.len() {
            return Err(self.error_at(offset, format!("{} operands have {} types", operands.len(), types.len())));
        }
        let check = |(operand, ty): (Operand, &Type)| match self.module.ty(operand.value) {
            found if found == ty => Ok(operand.value),
            found => Err(self.error_at(operand.offset, format!("this value is a {found}, but is used as a {ty}"))),
        };
        operands.into_iter().zip(types).map(check).collect()
    }

    /// A function's type is that of its region, so the written one is checked and dropped where that has an end.
    fn settle_function_type(&mut self, function: &mut NewOp, offset: usize) -> Result<()> {
        let (&[body], Some(Type::Function(ty))) =
            (&function.regions[..], function.attributes.get(FUNCTION_TYPE).and_then(|ty| ty.as_type()))
        else {
            return Err(self.error_at(offset, "a function needs one region and a `function_type`"));
        };
        if self.module.last_op(body).is_none() && self.module.arguments(body).is_empty() {
            ty.inputs.iter().for_each(|input| _ = self.module.add_argument(body, input.clone()));
        }
        let have = |values: &[Value], types: &[Type]| values.iter().map(|&value| self.module.ty(value)).eq(types);
        if !have(self.module.arguments(body), &ty.inputs) {
            return Err(self.error_at(offset, "this function's arguments do not have the types that it declares"));
        }
        if self.module.terminator(body).is_some() {
            if !have(self.module.yielded(body), &ty.results) {
                return Err(self.error_at(offset, "this function does not return the types that it declares"));
            }
            function.attributes.remove(FUNCTION_TYPE);
        }
        Ok(())
    }

    /// `%name` or `%name#index`.
    pub fn operand(&mut self) -> Result<Operand> {
        let offset = self.offset;
        let name = self.prefixed_name("%", "a value")?;
        let index: usize = if self.eat("#") { self.natural("the number of a result")? } else { 0 };
        let values = self.values.get(name).ok_or_else(|| self.error_at(offset, format!("`{name}` is not defined")))?;
        let value =
            values.get(index).ok_or_else(|| self.error_at(offset, format!("`{name}` has no result {index}")))?;
        Ok(Operand { value: *value, offset })
    }

    /// `%name: type {attributes} loc(...)`, of which only the type is needed.
    pub fn argument(&mut self) -> Result<Argument<'a>> {
        let offset = self.offset;
        let name = self.at("%").then(|| self.prefixed_name("%", "the name of an argument")).transpose()?;
        if name.is_some() {
            self.expect(":")?;
        }
        Ok(Argument {
            name,
            offset,
            ty: self.ty()?,
            attributes: self.dictionary()?,
            location: self.trailing_location()?,
        })
    }

    /// `{ ^label(arguments): ops }`. A custom form may have read the `arguments` already.
    pub fn region(&mut self, arguments: Vec<Argument<'a>>) -> Result<Region> {
        let (region, outer) = (self.module.new_region([]), self.scope.len());
        self.between("{", "}", |this| {
            let labelled = this.block_label()?;
            for Argument { name, offset, ty, location, .. } in arguments.into_iter().chain(labelled) {
                let value = this.module.add_argument(region, ty);
                this.locations.of_arguments.extend(location.map(|location| (value, location)));
                name.map_or(Ok(()), |name| this.define(name, offset, Values::from_slice(&[value])))?;
            }
            while !this.at("}") {
                if this.at("^") {
                    return Err(this.error_at(this.offset, "a region with several blocks is not supported"));
                }
                this.op(region)?;
            }
            Ok(())
        })?;
        self.scope.drain(outer..).for_each(|name| _ = self.values.remove(name));
        Ok(region)
    }

    /// A region that sees no value from outside.
    pub fn isolated_region(&mut self, arguments: Vec<Argument<'a>>) -> Result<Region> {
        let outer = std::mem::take(&mut self.values);
        let region = self.region(arguments);
        self.values = outer;
        region
    }

    fn block_label(&mut self) -> Result<Vec<Argument<'a>>> {
        if !self.at("^") {
            return Ok(Vec::new());
        }
        self.prefixed_name("^", "the name of a block")?;
        let arguments = if self.at("(") { self.list("(", ")", Self::argument)? } else { Vec::new() };
        self.expect(":").map(|()| arguments)
    }

    fn define(&mut self, name: &'a str, offset: usize, values: Values) -> Result<()> {
        self.scope.push(name);
        match self.values.insert(name, values) {
            Some(_) => Err(self.error_at(offset, format!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }
}
