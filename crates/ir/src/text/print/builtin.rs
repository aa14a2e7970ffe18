//! The custom forms of modules, functions, calls and constants.

use std::fmt;

use super::attribute::identifier;
use super::{Printer, commas, dictionary};
use crate::function::FUNCTION_TYPE;
use crate::{Attribute, Attributes, Function, Op, Region, Role, Type, builtin};

impl<'a> Printer<'a, '_> {
    pub(super) fn builtin_form(&mut self, op: &'a Op) -> Option<fmt::Result> {
        let (module, attributes) = (self.module, op.attributes());
        let is = |def| op.is(def);
        // Right within a function, the ops of its own dialect go without their prefix.
        let short_name = || {
            let owner = op.parent().and_then(|region| module.owner(region));
            let is_in_function = owner.is_some_and(|owner| module[owner].def().role == Role::Function);
            op.name().strip_prefix("func.").filter(|_| is_in_function).unwrap_or(op.name())
        };
        Some(match (op.operands(), op.results(), op.regions()) {
            ([], [], &[body]) if is(&builtin::MODULE) => self.module_form(attributes, body),
            ([], [], &[body]) if is(&builtin::FUNC) => {
                self.function(Function { op: module.owner(body)?, body }, attributes.get("sym_name")?.as_str()?)
            }
            (_, _, []) if is(&builtin::RETURN) => self.terminator(short_name(), op)?,
            (operands, _, []) if is(&builtin::CALL) => {
                let callee @ Attribute::Symbol(_) = attributes.get("callee")? else { return None };
                let (operands, rest) = (self.values(operands), dictionary(" ", attributes, &["callee"]));
                write!(self.f, "{} {callee}({operands}){rest} : {}", short_name(), self.type_of(op))
            }
            ([], &[result], []) if is(&builtin::CONSTANT) || op.name() == "stablehlo.constant" => {
                let value = attributes.get("value")?;
                (*module.ty(result) == value.as_tensor()?.ty().into()).then_some(())?;
                write!(self.f, "{}{} {value}", op.name(), dictionary(" ", attributes, &["value"]))
            }
            _ => return None,
        })
    }

    fn module_form(&mut self, attributes: &Attributes, body: Region) -> fmt::Result {
        write!(self.f, "module")?;
        let name = attributes.get("sym_name").and_then(Attribute::as_str);
        name.map_or(Ok(()), |name| write!(self.f, " @{}", identifier(name)))?;
        write!(self.f, "{} ", dictionary(" attributes ", attributes, name.map(|_| "sym_name").as_slice()))?;
        self.region(body, true)
    }

    fn function(&mut self, function: Function, name: &str) -> fmt::Result {
        let (module, attributes, body) = (self.module, self.module[function.op].attributes(), function.body);
        let mut shown = vec!["sym_name", FUNCTION_TYPE];
        write!(self.f, "func.func")?;
        if let Some(visibility @ ("public" | "private" | "nested")) =
            attributes.get("sym_visibility").and_then(Attribute::as_str)
        {
            write!(self.f, " {visibility}")?;
            shown.push("sym_visibility");
        }
        let results = function.result_types(module);
        // Writes the attributes of each argument or result beside it, if the list under `key` has one entry for each.
        let mut annotated = |key, entries: Vec<String>| {
            let each = attributes.get(key).and_then(Attribute::as_list).filter(|each| each.len() == entries.len());
            let each: Option<Vec<_>> = each.and_then(|each| each.iter().map(Attribute::as_dict).collect());
            let Some(each) = each else { return entries };
            shown.push(key);
            entries.iter().zip(each).map(|(entry, own)| format!("{entry}{}", dictionary(" ", own, &[]))).collect()
        };
        let is_declaration = module.last_op(body).is_none();
        let arguments = match is_declaration {
            true => self.types(module.arguments(body)).map(Type::to_string).collect(),
            false => self.arguments(body),
        };
        write!(self.f, " @{}({})", identifier(name), commas(&annotated("arg_attrs", arguments)))?;
        match &annotated("res_attrs", results.iter().map(ToString::to_string).collect())[..] {
            [] => Ok(()),
            [only] if !only.starts_with('(') && !only.ends_with('}') => write!(self.f, " -> {only}"),
            several => write!(self.f, " -> ({})", commas(several)),
        }?;
        write!(self.f, "{}", dictionary(" attributes ", attributes, &shown))?;
        if !is_declaration {
            write!(self.f, " ")?;
            self.region(body, false)?;
        }
        Ok(())
    }
}
