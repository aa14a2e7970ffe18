//! Optimizers, as reads, arithmetic and assignments. Each step's first operands are the variables that it changes.

use tensmith_ir::{OpResult, Value, Values, op_error};
use tensmith_ops::{AssignVariable, BinaryKind, Emit, ReadVariable, UnaryKind};

use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ResourceApplyGradientDescent" => |n| step(n, descent),
    "ResourceApplyMomentum" => |n| step(n, momentum),
    "ResourceApplyKerasMomentum" => |n| step(n, keras_momentum),
    "ResourceApplyAdagrad" | "ResourceApplyAdagradV2" => adagrad,
    "ResourceApplyAdadelta" => |n| step(n, adadelta),
    "ResourceApplyAdam" => |n| step(n, adam),
    "ResourceApplyAdaMax" => |n| step(n, adamax),
    "ResourceApplyRMSProp" => |n| step(n, rms_prop),
    "ResourceApplyCenteredRMSProp" => |n| step(n, centered_rms_prop),
};

/// Gives the new values of `V` variables from their old ones and `P` other operands.
type Update<const V: usize, const P: usize> = fn(&mut Node, [Value; V], [Value; P]) -> OpResult<[Value; V]>;

/// Reads the variables, and assigns them what `update` makes of them.
fn step<const V: usize, const P: usize>(n: &mut Node, update: Update<V, P>) -> OpResult<Values> {
    let split = n.operands.split_first_chunk::<V>().and_then(|(&handles, rest)| Some((handles, rest.try_into().ok()?)));
    let (handles, parameters) =
        split.ok_or_else(|| op_error!("it has {} operands, not {}", n.operands.len(), V + P))?;
    let mut old = handles;
    for value in &mut old {
        *value = n.emit(ReadVariable { handle: *value })?;
    }
    for (handle, value) in handles.into_iter().zip(update(n, old, parameters)?) {
        n.emit_all(AssignVariable { handle, value })?;
    }
    Ok(Values::new())
}

/// `a * b + c`
fn mul_add(n: &mut Node, a: Value, b: Value, c: Value) -> OpResult<Value> {
    let product = n.mul(a, b)?;
    n.add(product, c)
}

/// `weights - rate * direction`
fn descend(n: &mut Node, weights: Value, rate: Value, direction: Value) -> OpResult<Value> {
    let change = n.mul(rate, direction)?;
    n.sub(weights, change)
}

/// A moving average that keeps the share `decay` of its `old` value.
fn averaged(n: &mut Node, old: Value, new: Value, decay: Value) -> OpResult<Value> {
    let (change, share) = (n.sub(new, old)?, n.sub(1.0, decay)?);
    mul_add(n, change, share, old)
}

fn averaged_square(n: &mut Node, old: Value, new: Value, decay: Value) -> OpResult<Value> {
    let square = n.unary(UnaryKind::Square, new)?;
    averaged(n, old, square, decay)
}

/// `sqrt(square + epsilon)`
fn root(n: &mut Node, square: Value, epsilon: Value) -> OpResult<Value> {
    let widened = n.add(square, epsilon)?;
    n.unary(UnaryKind::Sqrt, widened)
}

fn descent(n: &mut Node, [weights]: [Value; 1], [rate, gradient]: [Value; 2]) -> OpResult<[Value; 1]> {
    Ok([descend(n, weights, rate, gradient)?])
}

fn momentum(n: &mut Node, [weights, sum]: [Value; 2], [rate, gradient, momentum]: [Value; 3]) -> OpResult<[Value; 2]> {
    let sum = mul_add(n, sum, momentum, gradient)?;
    let direction = if n.attr_or("use_nesterov", false)? { mul_add(n, sum, momentum, gradient)? } else { sum };
    Ok([descend(n, weights, rate, direction)?, sum])
}

fn keras_momentum(
    n: &mut Node,
    [weights, velocity]: [Value; 2],
    [rate, gradient, momentum]: [Value; 3],
) -> OpResult<[Value; 2]> {
    let advance = |n: &mut Node, velocity| n.mul(velocity, momentum).and_then(|kept| descend(n, kept, rate, gradient));
    let velocity = advance(n, velocity)?;
    let change = if n.attr_or("use_nesterov", false)? { advance(n, velocity)? } else { velocity };
    Ok([n.add(weights, change)?, velocity])
}

/// The first version has no epsilon.
fn adagrad(n: &mut Node) -> OpResult<Values> {
    if let [.., rate, _] = n.operands[..]
        && n.operands.len() == 4
    {
        let zero = n.scalar_like(rate, 0.0)?;
        n.operands.insert(3, zero);
    }
    step(n, |n, [weights, sum], [rate, epsilon, gradient]| {
        let sum = if n.attr_or("update_slots", true)? { mul_add(n, gradient, gradient, sum)? } else { sum };
        let root = n.unary(UnaryKind::Sqrt, sum)?;
        let divisor = n.add(root, epsilon)?;
        let direction = n.div(gradient, divisor)?;
        Ok([descend(n, weights, rate, direction)?, sum])
    })
}

fn adadelta(
    n: &mut Node,
    [weights, squares, changes]: [Value; 3],
    [rate, decay, epsilon, gradient]: [Value; 4],
) -> OpResult<[Value; 3]> {
    let squares = averaged_square(n, squares, gradient, decay)?;
    let (above, below) = (root(n, changes, epsilon)?, root(n, squares, epsilon)?);
    let ratio = n.div(above, below)?;
    let change = n.mul(ratio, gradient)?;
    Ok([descend(n, weights, rate, change)?, squares, averaged_square(n, changes, change, decay)?])
}

fn adam(n: &mut Node, [weights, mean, squares]: [Value; 3], parameters: [Value; 7]) -> OpResult<[Value; 3]> {
    let [mean_bias, squares_bias, rate, mean_decay, squares_decay, epsilon, gradient] = parameters;
    let (mean, squares) =
        (averaged(n, mean, gradient, mean_decay)?, averaged_square(n, squares, gradient, squares_decay)?);
    let (seen, seen_squares) = (n.sub(1.0, mean_bias)?, n.sub(1.0, squares_bias)?);
    let correction = n.unary(UnaryKind::Sqrt, seen_squares).and_then(|root| n.div(root, seen))?;
    let ahead = if n.attr_or("use_nesterov", false)? { averaged(n, mean, gradient, mean_decay)? } else { mean };
    let divisor = n.unary(UnaryKind::Sqrt, squares).and_then(|root| n.add(root, epsilon))?;
    let (rate, direction) = (n.mul(rate, correction)?, n.div(ahead, divisor)?);
    Ok([descend(n, weights, rate, direction)?, mean, squares])
}

fn adamax(n: &mut Node, [weights, mean, peak]: [Value; 3], parameters: [Value; 6]) -> OpResult<[Value; 3]> {
    let [mean_bias, rate, mean_decay, peak_decay, epsilon, gradient] = parameters;
    let (faded, magnitude) = (n.mul(peak, peak_decay)?, n.unary(UnaryKind::Abs, gradient)?);
    let (mean, peak) = (averaged(n, mean, gradient, mean_decay)?, n.binary(BinaryKind::Maximum, faded, magnitude)?);
    let (seen, divisor) = (n.sub(1.0, mean_bias)?, n.add(peak, epsilon)?);
    let (rate, direction) = (n.div(rate, seen)?, n.div(mean, divisor)?);
    Ok([descend(n, weights, rate, direction)?, mean, peak])
}

fn rms_prop(n: &mut Node, [weights, squares, velocity]: [Value; 3], parameters: [Value; 5]) -> OpResult<[Value; 3]> {
    let squares = averaged_square(n, squares, parameters[4], parameters[1])?;
    let velocity = rms_velocity(n, velocity, squares, parameters)?;
    Ok([n.sub(weights, velocity)?, squares, velocity])
}

fn centered_rms_prop(
    n: &mut Node,
    [weights, mean, squares, velocity]: [Value; 4],
    parameters: [Value; 5],
) -> OpResult<[Value; 4]> {
    let [_, decay, .., gradient] = parameters;
    let (mean, squares) = (averaged(n, mean, gradient, decay)?, averaged_square(n, squares, gradient, decay)?);
    let variance = descend(n, squares, mean, mean)?;
    let velocity = rms_velocity(n, velocity, variance, parameters)?;
    Ok([n.sub(weights, velocity)?, mean, squares, velocity])
}

fn rms_velocity(
    n: &mut Node,
    old: Value,
    variance: Value,
    [rate, _, momentum, epsilon, gradient]: [Value; 5],
) -> OpResult<Value> {
    let (scaled, divisor) = (n.mul(rate, gradient)?, root(n, variance, epsilon)?);
    let change = n.div(scaled, divisor)?;
    mul_add(n, old, momentum, change)
}
