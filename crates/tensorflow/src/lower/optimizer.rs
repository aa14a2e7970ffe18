//! Optimizers, as reads, arithmetic and assignments. Each step's first operands are the variables that it changes.

use tensmith_ir::{OpResult, Values, op_error};
use tensmith_ops::{AssignVariable, ReadVariable, Term};

use super::call::Attrs;
use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ResourceApplyGradientDescent" => |n| step(n, descent),
    "ResourceApplyMomentum" => |n| step(n, momentum),
    "ResourceApplyKerasMomentum" => |n| step(n, keras_momentum),
    "ResourceApplyAdagrad" => |n| step(n, adagrad_without_epsilon),
    "ResourceApplyAdagradV2" => |n| step(n, adagrad),
    "ResourceApplyAdadelta" => |n| step(n, adadelta),
    "ResourceApplyAdam" => |n| step(n, adam),
    "ResourceApplyAdaMax" => |n| step(n, adamax),
    "ResourceApplyRMSProp" => |n| step(n, rms_prop),
    "ResourceApplyCenteredRMSProp" => |n| step(n, centered_rms_prop),
};

/// The new values of `V` variables.
type Updated<'f, const V: usize> = OpResult<[Term<'f>; V]>;

/// Gives those from the old values and `P` other operands.
type Update<const V: usize, const P: usize> = for<'f> fn(Attrs, [Term<'f>; V], [Term<'f>; P]) -> Updated<'f, V>;

/// Reads the variables, and assigns them what `update` makes of them.
fn step<const V: usize, const P: usize>(n: &mut Node, update: Update<V, P>) -> OpResult<Values> {
    n.formulas(|call| {
        let operands = call.operands();
        let miscount = || op_error!("it has {} operands, not {}", operands.len(), V + P);
        let (handles, parameters) = operands.split_first_chunk::<V>().ok_or_else(miscount)?;
        let parameters = parameters.try_into().map_err(|_| miscount())?;
        let old = handles.map(|handle| call.graph.emit(ReadVariable { handle: handle.value }));
        for (handle, new) in handles.iter().zip(update(call.attrs, old, parameters)?) {
            call.graph.emit_all(AssignVariable { handle: handle.value, value: new.value })?;
        }
        Ok(Vec::new())
    })
}

/// A moving average that keeps the share `decay` of its `old` value.
fn averaged<'f>(old: Term<'f>, new: Term<'f>, decay: Term<'f>) -> Term<'f> {
    (new - old) * (1.0 - decay) + old
}

fn descent<'f>(_: Attrs, [weights]: [Term<'f>; 1], [rate, gradient]: [Term<'f>; 2]) -> Updated<'f, 1> {
    Ok([weights - rate * gradient])
}

fn momentum<'f>(attrs: Attrs, [weights, sum]: [Term<'f>; 2], parameters: [Term<'f>; 3]) -> Updated<'f, 2> {
    let [rate, gradient, momentum] = parameters;
    let sum = sum * momentum + gradient;
    let direction = if attrs.flag("use_nesterov")? { sum * momentum + gradient } else { sum };
    Ok([weights - rate * direction, sum])
}

fn keras_momentum<'f>(attrs: Attrs, [weights, velocity]: [Term<'f>; 2], parameters: [Term<'f>; 3]) -> Updated<'f, 2> {
    let [rate, gradient, momentum] = parameters;
    let velocity = velocity * momentum - rate * gradient;
    let change = if attrs.flag("use_nesterov")? { velocity * momentum - rate * gradient } else { velocity };
    Ok([weights + change, velocity])
}

fn adagrad_without_epsilon<'f>(attrs: Attrs, old: [Term<'f>; 2], [rate, gradient]: [Term<'f>; 2]) -> Updated<'f, 2> {
    adagrad(attrs, old, [rate, rate.zero(), gradient])
}

fn adagrad<'f>(attrs: Attrs, [weights, sum]: [Term<'f>; 2], parameters: [Term<'f>; 3]) -> Updated<'f, 2> {
    let [rate, epsilon, gradient] = parameters;
    let sum = if attrs.attr_or("update_slots", true)? { gradient * gradient + sum } else { sum };
    Ok([weights - rate * (gradient / (sum.sqrt() + epsilon)), sum])
}

fn adadelta<'f>(_: Attrs, [weights, squares, changes]: [Term<'f>; 3], parameters: [Term<'f>; 4]) -> Updated<'f, 3> {
    let [rate, decay, epsilon, gradient] = parameters;
    let squares = averaged(squares, gradient.square(), decay);
    let change = (changes + epsilon).sqrt() / (squares + epsilon).sqrt() * gradient;
    Ok([weights - rate * change, squares, averaged(changes, change.square(), decay)])
}

fn adam<'f>(attrs: Attrs, [weights, mean, squares]: [Term<'f>; 3], parameters: [Term<'f>; 7]) -> Updated<'f, 3> {
    let [mean_bias, squares_bias, rate, mean_decay, squares_decay, epsilon, gradient] = parameters;
    let mean = averaged(mean, gradient, mean_decay);
    let squares = averaged(squares, gradient.square(), squares_decay);
    let correction = (1.0 - squares_bias).sqrt() / (1.0 - mean_bias);
    let ahead = if attrs.flag("use_nesterov")? { averaged(mean, gradient, mean_decay) } else { mean };
    Ok([weights - rate * correction * (ahead / (squares.sqrt() + epsilon)), mean, squares])
}

fn adamax<'f>(_: Attrs, [weights, mean, peak]: [Term<'f>; 3], parameters: [Term<'f>; 6]) -> Updated<'f, 3> {
    let [mean_bias, rate, mean_decay, peak_decay, epsilon, gradient] = parameters;
    let mean = averaged(mean, gradient, mean_decay);
    let peak = (peak * peak_decay).max(gradient.abs());
    Ok([weights - rate / (1.0 - mean_bias) * (mean / (peak + epsilon)), mean, peak])
}

fn rms_prop<'f>(_: Attrs, [weights, squares, velocity]: [Term<'f>; 3], parameters: [Term<'f>; 5]) -> Updated<'f, 3> {
    let [rate, decay, momentum, epsilon, gradient] = parameters;
    let squares = averaged(squares, gradient.square(), decay);
    let velocity = velocity * momentum + rate * gradient / (squares + epsilon).sqrt();
    Ok([weights - velocity, squares, velocity])
}

fn centered_rms_prop<'f>(_: Attrs, old: [Term<'f>; 4], parameters: [Term<'f>; 5]) -> Updated<'f, 4> {
    let [weights, mean, squares, velocity] = old;
    let [rate, decay, momentum, epsilon, gradient] = parameters;
    let mean = averaged(mean, gradient, decay);
    let squares = averaged(squares, gradient.square(), decay);
    let velocity = velocity * momentum + rate * gradient / (squares - mean * mean + epsilon).sqrt();
    Ok([weights - velocity, mean, squares, velocity])
}
