//! The forms of `tf_executor`, `tf_device`, `tf_mlrt` and `tfl`. The `tf` and `tf_saved_model` ops have only the generic one.

use super::super::op::Argument;
use super::{Form, Parser, Result, terminator, values};
use crate::text::{CONTROL, implied_results};
use crate::{Attribute, DType, NewOp, Type};

/// The most replicas that one op may have.
const MAX_REPLICAS: i64 = 1 << 12;

pub fn form(name: &str) -> Option<Form> {
    Some(match name {
        "tf_executor.graph" => graph,
        "tf_executor.island" => |parser, op| island(parser, op, "wraps", "tf_executor"),
        "tfl.control_node" => |parser, op| island(parser, op, "controls", "tfl"),
        "tf_executor.fetch" | "tf_executor.yield" | "tf_device.return" | "tfl.yield" => terminator,
        "tf_executor.Switch" | "tf_executor.Merge" | "tf_executor.Exit" | "tf_executor.LoopCond" => node,
        "tf_executor.NextIteration.Source" => node,
        "tf_executor.NextIteration.Sink" => sink,
        "tf_executor.Enter" => enter,
        "tf_executor._SwitchN" => switch_among,
        "tf_executor.ControlTrigger" => |parser, op| {
            let mut op = op.operands(values(&parser.operands()?)).results([CONTROL.clone()]);
            parser.attributes_into(&mut op).map(|()| op)
        },
        "tf_device.replicate" => replicate,
        _ if name.starts_with("tfl.") || name == "tf_mlrt.tf_map_fn" => |parser, op| {
            let operands = if parser.at("(") { parser.optional_operand_list()? } else { parser.operands()? };
            parser.tail(op, operands)
        },
        _ => return None,
    })
}

/// `{ ops } {attributes}`, which gives what it fetches, but for the control edges.
fn graph(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    let body = parser.region(Vec::new())?;
    let fetched = parser.terminated(body, "tf_executor.fetch");
    parser.attributes_into(&mut op)?;
    Ok(op.regions([body]).results(fetched.into_iter().filter(|ty| *ty != CONTROL)))
}

/// `(controls) { ops } {attributes}`, or `(controls) keyword op`. It gives what it yields, and a control edge.
fn island(parser: &mut Parser, mut op: NewOp, keyword: &str, dialect: &str) -> Result<NewOp> {
    let (controls, end) = (parser.optional_operand_list()?, format!("{dialect}.yield"));
    let body = if parser.eat_word(keyword) {
        let body = parser.module.new_region([]);
        let wrapped = parser.generic_op()?;
        let (wrapped, results) = parser.append(body, wrapped);
        let (end, _) = parser.append(body, parser.named(&end).operands(results));
        parser.locations.of_their_owners.extend([wrapped, end]);
        body
    } else {
        parser.region(Vec::new())?
    };
    let results = parser.terminated(body, &end).into_iter().chain([Type::Opaque(format!("!{dialect}.control").into())]);
    parser.attributes_into(&mut op)?;
    Ok(op.operands(values(&controls)).regions([body]).results(results))
}

/// `%data, %controls : type {attributes}`. The type is the op's, or the data's, from which the results follow.
fn node(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let operands = parser.operands()?;
    typed_node(parser, op.operands(values(&operands)))
}

fn typed_node(parser: &mut Parser, mut op: NewOp) -> Result<NewOp> {
    parser.expect(":")?;
    op.results = match parser.ty()? {
        Type::Function(ty) => ty.results.clone().into(),
        data => implied_results(&op.name.name, &op.attributes, &data).into(),
    };
    parser.attributes_into(&mut op).map(|()| op)
}

/// `[%token] %data, %controls : type {attributes}`
fn sink(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let mut operands = parser.list("[", "]", Parser::operand)?;
    operands.extend(parser.operands()?);
    typed_node(parser, op.operands(values(&operands)))
}

/// `%data, %controls frame "name" parallel_iterations 10 constant : type {attributes}`
fn enter(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let op = op.operands(values(&parser.operands()?));
    parser.expect("frame")?;
    let frame = Attribute::string(parser.string()?.into());
    let iterations = if parser.eat_word("parallel_iterations") { parser.integer()? } else { 10 };
    let op = op.attribute("frame_name", frame).attribute("parallel_iterations", Attribute::Int(iterations, DType::I64));
    let is_constant = Attribute::Bool(parser.eat_word("constant"));
    typed_node(parser, op.attribute("is_constant", is_constant))
}

/// `%data, %index of 5 (%controls) : type {attributes}`
fn switch_among(parser: &mut Parser, op: NewOp) -> Result<NewOp> {
    let mut operands = parser.operands()?;
    parser.expect("of")?;
    let count: u16 = parser.natural("the number of outputs")?;
    operands.extend(parser.optional_operand_list()?);
    let op = op.operands(values(&operands)).attribute("num_outs", Attribute::Int(count.into(), DType::I64));
    typed_node(parser, op)
}

/// `([%a, %b] as %replicated: type, %c as %packed: type) {n = 2} { ops }`. It gives each result once for each replica.
fn replicate<'a>(parser: &mut Parser<'a>, mut op: NewOp) -> Result<NewOp> {
    let input = |parser: &mut Parser<'a>| {
        let is_packed = !parser.at("[");
        let operands = if is_packed { vec![parser.operand()?] } else { parser.list("[", "]", Parser::operand)? };
        parser.expect("as")?;
        Ok((is_packed, operands, parser.argument()?))
    };
    let mut inputs = if parser.at("(") { parser.list("(", ")", input)? } else { Vec::new() };
    inputs.sort_by_key(|&(is_packed, ..)| is_packed);
    let (mut counts, mut arguments) = ([0, 0], Vec::<Argument>::new());
    for (is_packed, operands, argument) in inputs {
        counts[usize::from(is_packed)] += operands.len() as i64;
        op.operands.extend(values(&operands));
        arguments.push(argument);
    }
    let start = parser.offset;
    parser.attributes_into(&mut op)?;
    let replicas = op.attributes.get("n").and_then(Attribute::as_int).filter(|n| (1..=MAX_REPLICAS).contains(n));
    let replicas = replicas.ok_or_else(|| parser.error_at(start, format!("expected `n`, from 1 to {MAX_REPLICAS}")))?;
    let body = parser.region(arguments)?;
    let results = parser.terminated(body, "tf_device.return").into_iter().flat_map(|ty| vec![ty; replicas as usize]);
    Ok(op
        .attribute("operandSegmentSizes", Attribute::Array(DType::I32, counts.into()))
        .regions([body])
        .results(results))
}
