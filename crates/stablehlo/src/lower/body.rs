//! The regions that combine, compare or map scalars. They have only elementwise ops, so they can take whole tensors.

use tensmith_ir::{Attribute, Module, OpResult, Region, Value, op_error};
use tensmith_ops::Term;

use super::Scope;
use super::array::Array;
use super::call::Call;
use super::precision::computed;
use crate::attributes::Attrs;
use crate::dialect::bare_name;

/// How many ops deep an expression is spelt out.
const MAX_SPELT: usize = 6;

#[derive(Clone, Copy)]
pub struct Body<'f> {
    call: Call<'f>,
    region: Region,
}

impl<'f> Body<'f> {
    /// One of an op's regions, or the function that a custom call has in its place.
    pub fn of(call: Call<'f>, index: usize) -> OpResult<Self> {
        let region = match call.attrs.0.get("called_computations").and_then(Attribute::as_list) {
            Some(functions) => call.lowerer.function(functions.get(index))?.body,
            None => call.region(index)?,
        };
        Ok(Self { call, region })
    }

    pub fn source(self) -> &'f Module {
        self.call.lowerer.source
    }

    pub fn results(self) -> &'f [Value] {
        self.source().yielded(self.region)
    }

    /// Tensors in the types of the first arguments, to which a reduction may widen them.
    pub fn promoted(self, inputs: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
        let arguments = self.source().arguments(self.region).iter();
        inputs
            .iter()
            .zip(arguments.map(Some).chain([None].into_iter().cycle()))
            .map(|(input, argument)| Ok(input.cast(computed(self.call.declared(argument)?)?)))
            .collect()
    }

    /// The results for each element of `inputs`, which have one shape or are scalars.
    pub fn apply(self, inputs: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
        self.evaluate(inputs, self.results())
    }

    /// The results for each pair of elements.
    pub fn combine(self, firsts: &[Term<'f>], seconds: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
        let results = self.apply(&[firsts, seconds].concat())?;
        if results.len() == firsts.len() {
            Ok(results)
        } else {
            Err(op_error!("its region gives {} values", results.len()))
        }
    }

    /// The one boolean result.
    pub fn holds(self, inputs: &[Term<'f>]) -> OpResult<Term<'f>> {
        self.apply(inputs)?.pop().ok_or_else(|| op_error!("its region gives no value"))
    }

    /// What some `values` of the region are for each element of `inputs`.
    pub fn evaluate(self, inputs: &[Term<'f>], values: &[Value]) -> OpResult<Vec<Term<'f>>> {
        let Call { lowerer, graph, scope, .. } = self.call;
        let arrays: Vec<Array> = inputs.iter().copied().map(Array::whole).collect::<OpResult<_>>()?;
        lowerer.region(
            graph,
            self.region,
            &arrays,
            &Scope { location: scope.location.clone(), is_for_scalars: true, ..*scope },
        )?;
        let shaped = arrays.iter().find(|array| array.rank > 0).map(|array| graph.term(array.stored));
        let spelt_out = |array: Array| match shaped {
            Some(like) if array.rank == 0 => Ok(array.term(graph)?.fill(like.shape_vector())),
            _ => array.term(graph),
        };
        lowerer.read(values)?.into_iter().map(spelt_out).collect()
    }

    /// The name of the op that is all it does to its two arguments, or `second` if it gives that.
    pub fn sole_op(self) -> Option<String> {
        let &[result] = self.results() else { return None };
        let spelt = self.spelt(result, &|index| index.to_string())?;
        let op = spelt.strip_suffix("(0,1)").or(spelt.strip_suffix("(1,0)")).filter(|op| !op.contains('('));
        op.or((spelt == "1").then_some("second")).map(Into::into)
    }

    /// A small expression as text, such as `select(GT(0,2),0,2)`, by which well-known regions are recognized.
    pub fn spelt(self, value: Value, argument: &dyn Fn(usize) -> String) -> Option<String> {
        self.spelt_to(MAX_SPELT, value, argument)
    }

    fn spelt_to(self, depth: usize, value: Value, argument: &dyn Fn(usize) -> String) -> Option<String> {
        let source = self.source();
        if let Some(index) = source.arguments(self.region).iter().position(|&own| own == value) {
            return Some(argument(index));
        }
        let op = &source[source.producer(value)?];
        let (name, attrs) = (bare_name(op.name())?, Attrs(op.attributes()));
        let name = match name {
            "constant" => {
                return op
                    .attributes()
                    .get("value")?
                    .as_tensor()
                    .filter(|own| own.count() == 1)
                    .map(|own| format!("{own:?}"));
            }
            "compare" if attrs.member("compare_type") == Ok("TOTALORDER") => {
                format!("total {}", attrs.member("comparison_direction").ok()?)
            }
            "compare" => attrs.member("comparison_direction").ok()?.into(),
            "convert" | "bitcast_convert" => format!("{name} {}", source.ty(value)),
            _ if op.attributes().is_empty() && op.regions().is_empty() && op.operands().len() <= 3 => name.into(),
            _ => return None,
        };
        let operands = op.operands().iter().map(|&operand| self.spelt_to(depth.checked_sub(1)?, operand, argument));
        Some(format!("{name}({})", operands.collect::<Option<Vec<_>>>()?.join(",")))
    }
}
