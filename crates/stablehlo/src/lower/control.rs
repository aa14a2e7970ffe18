//! Calls, branches and loops, and the ops that only pass values on.

use tensmith_ir::{OpResult, Region, SmolStr, ensure, op_error};
use tensmith_ops::Term;

use super::array::Array;
use super::call::Call;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "func.call" => Lazy(|call| call.enter(call.lowerer.function(call.attrs.0.get("callee"))?.body, call.operands)),
    "composite" => Lazy(|call| call.enter(call.lowerer.function(call.attrs.0.get("decomposition"))?.body, call.operands)),
    "optimization_barrier" | "tensor.cast" | "builtin.unrealized_conversion_cast" => Lazy(pass_on),
    // One device holds everything.
    "@Sharding" | "@annotate_device_placement" | "@LayoutConstraint" | "sdy.sharding_constraint" => Lazy(pass_on),
    // A tuple's members are found where they are taken out. Checks have no place in a deployed model.
    "tuple" | "get_tuple_element" => Nothing,
    "@shape_assertion" => Many(check_shapes),
    "if" => Many(|call| call.graph.branch(call.input()?, |holds| run(call, call.region(usize::from(!holds))?, &[]))),
    "case" => Many(|call| choose(call, call.input()?, 0, call.op.regions())),
    "while" => Lazy(repeat),
};

fn pass_on(call: Call) -> OpResult<Vec<Array>> {
    Ok(call.operands.to_vec())
}

/// What JAX asks of symbolic sizes can be checked once they are fixed.
fn check_shapes(call: Call) -> OpResult<Vec<Term>> {
    let terms = call.terms()?;
    if terms.first().and_then(|holds| holds.known_bool()) != Some(false) {
        return Ok(Vec::new());
    }
    let fill = |message: String, (index, &size): (usize, &Term)| {
        message.replace(&format!("{{{index}}}"), &size.known_int().map_or("?".into(), |size| size.to_string()))
    };
    Err(op_error!("{}", terms[1..].iter().enumerate().fold(call.get::<SmolStr>("error_message")?.into(), fill)))
}

fn run<'f>(call: Call<'f>, region: Region, inputs: &[Array]) -> OpResult<Vec<Term<'f>>> {
    call.enter(region, inputs)?.iter().map(|result| result.term(call.graph)).collect()
}

/// Runs the branch at `index`, or the last if there is none. Core has only `If`, so the range is halved each time.
fn choose<'f>(call: Call<'f>, index: Term<'f>, first: usize, branches: &[Region]) -> OpResult<Vec<Term<'f>>> {
    let (low, high) = branches.split_at(branches.len() / 2);
    if low.is_empty() {
        return run(call, *high.first().ok_or_else(|| op_error!("it has no branches"))?, &[]);
    }
    call.graph.branch(index.ge(0.0) & index.lt((first + low.len()) as f64), |is_low| match is_low {
        true => choose(call, index, first, low),
        false => choose(call, index, first + low.len(), high),
    })
}

/// JAX passes a loop its weights too. What the body hands on unchanged is read from outside, and so known for what it is.
fn repeat(call: Call) -> OpResult<Vec<Array>> {
    let (source, condition, body) = (call.lowerer.source, call.region(0)?, call.region(1)?);
    let (taken, given) = (source.arguments(body), source.yielded(body));
    ensure!([taken.len(), given.len()] == [call.operands.len(); 2], "its body does not fit its operands");
    let changing: Vec<usize> = (0..taken.len()).filter(|&slot| given[slot] != taken[slot]).collect();
    let all = |carried: &[Term]| {
        let mut arrays = call.operands.to_vec();
        for (&slot, &term) in changing.iter().zip(carried) {
            arrays[slot] = Array::whole(term)?;
        }
        OpResult::Ok(arrays)
    };
    let carried =
        |arrays: &[Array]| changing.iter().map(|&slot| arrays[slot].term(call.graph)).collect::<OpResult<Vec<_>>>();
    let go_on = |current: &[Term<'_>]| {
        run(call, condition, &all(current)?)?.pop().ok_or_else(|| op_error!("it has no condition"))
    };
    all(&call.graph.iterate(&carried(call.operands)?, go_on, |current| carried(&call.enter(body, &all(current)?)?))?)
}
