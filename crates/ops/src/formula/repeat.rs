//! Loops and branches in formulas. What a loop carries keeps its types from step to step, unless it says otherwise.

use tensmith_ir::{OpResult, Position, Region, TensorType, ensure, op_error};

use super::{Graph, Term};
use crate::{If, While, Yield};

impl<'f> Graph<'f> {
    /// A loop that replaces the terms by what `step` makes of them while they `go_on`.
    pub fn repeat<const N: usize>(
        self,
        start: [Term<'f>; N],
        go_on: impl FnOnce([Term<'f>; N]) -> Term<'f>,
        step: impl FnOnce([Term<'f>; N]) -> [Term<'f>; N],
    ) -> OpResult<[Term<'f>; N]> {
        let each = |terms: &[Term<'f>]| std::array::from_fn(|index| terms[index]);
        Ok(each(&self.steady_loop(&start, |carried| go_on(each(carried)), |carried| Ok(step(each(carried)).into()))?))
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
        Ok(self.steady_loop(&[&[self.int(0)], start].concat(), |carried| carried[0].lt(count), counting)?.split_off(1))
    }

    /// A loop over any number of terms, whose open sizes may change from step to step.
    pub fn iterate(
        self,
        start: &[Term<'f>],
        go_on: impl FnOnce(&[Term<'f>]) -> OpResult<Term<'f>>,
        step: impl Fn(&[Term<'f>]) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Vec<Term<'f>>> {
        let mut carried = self.types(start)?;
        // Each trial but the last forgets a size, so there are few.
        let body = loop {
            let body = self.region(&carried, &step)?;
            let widened: Vec<TensorType> = self.ask(|cx| {
                let next = cx.module().yielded(body);
                ensure!(next.len() == carried.len(), "its body gives {} values for {}", next.len(), carried.len());
                let join = |(ty, &next): (&TensorType, _)| {
                    let next = cx.ty(next)?;
                    ty.join(&next).ok_or_else(|| op_error!("one turn makes {next} of {ty}"))
                };
                carried.iter().zip(next).map(join).collect()
            })?;
            if widened == carried {
                break body;
            }
            carried = widened;
            self.checked(|builder| {
                builder.module_mut().clear(body);
                Ok(())
            })?;
        };
        let condition = self.region(&carried, |carried| Ok(vec![go_on(carried)?]))?;
        self.emit_all(While { inputs: start.iter().map(|term| term.value).collect(), condition, body })
    }

    /// What `side` gives for true or for false, whichever `condition` is when the model runs.
    pub fn branch(
        self,
        condition: Term<'f>,
        side: impl Fn(bool) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Vec<Term<'f>>> {
        if let Some(decided) = condition.known_bool() {
            return side(decided);
        }
        let (then, otherwise) = (self.region(&[], |_| side(true))?, self.region(&[], |_| side(false))?);
        self.emit_all(If { condition: condition.value, inputs: Vec::new(), then, otherwise })
    }

    fn steady_loop(
        self,
        start: &[Term<'f>],
        go_on: impl FnOnce(&[Term<'f>]) -> Term<'f>,
        step: impl FnOnce(&[Term<'f>]) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Vec<Term<'f>>> {
        let carried = self.types(start)?;
        let condition = self.region(&carried, |carried| Ok(vec![go_on(carried)]))?;
        let body = self.region(&carried, step)?;
        self.emit_all(While { inputs: start.iter().map(|term| term.value).collect(), condition, body })
    }

    fn types(self, terms: &[Term<'f>]) -> OpResult<Vec<TensorType>> {
        self.ask(|cx| terms.iter().map(|term| cx.ty(term.value)).collect())
    }

    fn region(
        self,
        types: &[TensorType],
        write: impl FnOnce(&[Term<'f>]) -> OpResult<Vec<Term<'f>>>,
    ) -> OpResult<Region> {
        let (region, arguments, outside) = self.checked(|builder| {
            let region = builder.module_mut().new_region(types.iter().cloned().map(Into::into));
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
