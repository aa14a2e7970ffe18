//! Loops in formulas. What a loop carries keeps its types from step to step.

use tensmith_ir::{OpResult, Position, Region};

use super::{Graph, Term};
use crate::{While, Yield};

impl<'f> Graph<'f> {
    /// A loop that replaces the terms by what `step` makes of them while they `go_on`.
    pub fn repeat<const N: usize>(
        self,
        start: [Term<'f>; N],
        go_on: impl FnOnce([Term<'f>; N]) -> Term<'f>,
        step: impl FnOnce([Term<'f>; N]) -> [Term<'f>; N],
    ) -> OpResult<[Term<'f>; N]> {
        let each = |terms: &[Term<'f>]| std::array::from_fn(|index| terms[index]);
        Ok(each(&self.iterate(&start, |carried| go_on(each(carried)), |carried| Ok(step(each(carried)).into()))?))
    }

    /// What the terms have become after `count` steps, each of which is given its number too.
    pub fn repeat_times(
        self,
        count: Term<'f>,
        start: &[Term<'f>],
        step: impl FnOnce(Term<'f>, &[Term<'f>]) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Vec<Term<'f>>> {
        let counting = |carried: &[Term<'f>]| {
            let next = step(carried[0], &carried[1..])?;
            Ok([vec![carried[0] + 1.0], next].concat())
        };
        Ok(self.iterate(&[&[self.int(0)], start].concat(), |carried| carried[0].lt(count), counting)?.split_off(1))
    }

    fn iterate(
        self,
        start: &[Term<'f>],
        go_on: impl FnOnce(&[Term<'f>]) -> Term<'f>,
        step: impl FnOnce(&[Term<'f>]) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Vec<Term<'f>>> {
        let condition = self.region(start, |carried| Ok(vec![go_on(carried)]))?;
        let body = self.region(start, step)?;
        self.emit_all(While { inputs: start.iter().map(|term| term.value).collect(), condition, body })
    }

    /// A region whose arguments have the types of `like`.
    fn region(self, like: &[Term<'f>], write: impl FnOnce(&[Term<'f>]) -> OpResult<Vec<Term<'f>>>) -> OpResult<Region> {
        let (region, arguments, outside) = self.checked(|builder| {
            let types: Vec<_> = like.iter().map(|term| builder.ty(term.value).clone()).collect();
            let region = builder.module_mut().new_region(types);
            let arguments: Vec<_> = builder.arguments(region).iter().map(|&value| self.term(value)).collect();
            Ok((region, arguments, std::mem::replace(&mut builder.position, Position::End(region))))
        })?;
        self.emit_all(Yield { values: write(&arguments)?.iter().map(|term| term.value).collect() })?;
        self.checked(|builder| {
            builder.position = outside;
            Ok(region)
        })
    }
}
