//! Layers that turn values into indices, and indices into vectors.

use smol_str::SmolStr;
use tensmith_ir::{DType, Dim, OpResult, Tensor, ensure, op_error};
use tensmith_ops::{Bucketize, OneHot, ReduceKind, Term, lookup};

use crate::lower::call::Call;
use crate::lower::table::{Row, rows};
use crate::model::{FromItem, Item};

pub const ROWS: &[Row] = rows! {
    "CategoryEncoding" => |c| encode(c, c.input()?, c.get("num_tokens")?, output_type(c)),
    "Discretization" => discretize,
    "IntegerLookup" => |c| look_up(c, DType::I64),
    "StringLookup" => |c| look_up(c, DType::String),
    "ops.OneHot" | "tf.one_hot" => one_hot_function,
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Index,
    OneHot,
    MultiHot,
    Count,
}

fn mode(c: &Call) -> OpResult<Mode> {
    c.choice(
        "output_mode",
        &[("int", Mode::Index), ("one_hot", Mode::OneHot), ("multi_hot", Mode::MultiHot), ("count", Mode::Count)],
    )
}

fn output_type(c: &Call) -> DType {
    DType::from_item(&Item::Text(c.layer.policy().into())).filter(|dtype| dtype.is_integer()).unwrap_or(DType::F32)
}

fn one_hot(indices: Term<'_>, depth: i64, axis: i32) -> Term<'_> {
    let [depth, on, off] =
        [indices.graph.int(depth), indices.graph.real(1.0), indices.graph.real(0.0)].map(|term| term.value);
    indices.graph.emit(OneHot { indices: indices.to_index().value, depth, on, off, axis })
}

fn one_hot_function<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.require("sparse", false)?;
    Ok(one_hot(c.input()?, c.get("num_classes|depth")?, c.get_or("axis", -1)?).cast(c.get_or("dtype", DType::F32)?))
}

/// Indices below `depth`, in the layer's output mode.
fn encode<'f>(c: &Call<'f>, indices: Term<'f>, depth: i64, dtype: DType) -> OpResult<Term<'f>> {
    c.require("sparse", false)?;
    let shape = indices.shape()?;
    let over_samples = |kind| {
        ensure!(matches!(shape.rank(), 1 | 2), "it cannot count in an input of shape {shape}");
        Ok(one_hot(indices, depth, -1).reduce(kind, [-2], false))
    };
    let drops_last = shape.last() == Some(&Dim::Fixed(1)) && (shape.rank() > 1 || c.is_keras2());
    let encoded = match mode(c)? {
        Mode::Index => indices,
        Mode::OneHot => one_hot(if drops_last { indices.squeeze(-1) } else { indices }, depth, -1),
        Mode::MultiHot => over_samples(ReduceKind::Max)?,
        Mode::Count => over_samples(ReduceKind::Sum)?,
    };
    Ok(encoded.cast(dtype))
}

fn discretize<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.ignore(&["num_bins", "epsilon"]);
    let boundaries: Vec<f32> = c.get::<Vec<f64>>("bin_boundaries")?.into_iter().map(|bound| bound as f32).collect();
    let depth = boundaries.len() as i64 + 1;
    let dtype = if mode(c)? == Mode::Index && !c.is_keras2() { DType::I32 } else { output_type(c) };
    encode(c, c.graph.emit(Bucketize { input: c.real_input()?.value, boundaries }), depth, dtype)
}

/// The indices of a lookup: one for the mask token if it has one, then those for unknown tokens, then the vocabulary.
fn look_up<'f>(c: &Call<'f>, dtype: DType) -> OpResult<Term<'f>> {
    c.ignore(&["vocabulary_size", "has_input_vocabulary"]);
    c.choice("vocabulary_dtype", &[("int64", ()), ("string", ())])?;
    c.choice("encoding", &[("utf-8", ())])?;
    c.choice("oov_method", &[("floormod", ())])?;
    let (mask_token, unknown_token) = (c.item("mask_token"), c.item("oov_token"));
    let unknown_count = c.get_or("num_oov_indices", 1usize)?;
    let first_unknown = i64::from(c.has("mask_token") && mode(c)? == Mode::Index);
    let first_token = first_unknown + unknown_count as i64;

    let mut tokens = vocabulary(c, dtype)?;
    let special_count = tokens.iter().take_while(|&token| token == mask_token || token == unknown_token).count();
    tokens.drain(..special_count);
    let size = first_token + tokens.len() as i64;
    let mut indices: Vec<i64> = (first_token..size).collect();
    if c.has("mask_token") {
        tokens.push(mask_token.clone());
        // Where the mask has no index, one that is out of range counts for nothing.
        indices.push(first_unknown - 1);
    }
    let tokens = Item::List(tokens).to_tensor(dtype).ok_or_else(|| c.unsupported("vocabulary"))?;
    let find = |keys: &Tensor, values, queries: Term, default: Term| {
        c.graph.build(|builder| lookup(builder, keys, values, queries.value, default.value))
    };

    let limit: Option<i64> = c.get("max_tokens")?;
    let depth = if c.flag("pad_to_max_tokens")? { limit.unwrap_or(size) } else { size };
    if c.flag("invert")? {
        c.require("sparse", false)?;
        let unknown = c.literal("oov_token", unknown_token, Some(dtype))?;
        return Ok(find(&Tensor::vector(indices), tokens, c.input()?.cast(DType::I64), unknown));
    }
    let queries = c.input()?.cast(dtype);
    let unknown = c.graph.constant(Tensor::scalar(if unknown_count == 1 { first_unknown } else { -1 }));
    let mut found = find(&tokens, Tensor::vector(indices), queries, unknown);
    if unknown_count > 1 {
        ensure!(dtype != DType::String && mode(c)? == Mode::Index, "{}", c.unsupported("num_oov_indices"));
        found = found.lt(0.0).select(queries.floor_mod(unknown_count as f64) + first_unknown as f64, found);
    }
    encode(c, found, depth, if mode(c)? == Mode::Index || !c.is_keras2() { DType::I64 } else { DType::F32 })
}

/// The tokens that the layer was given or has learned. The special ones may be at their head.
fn vocabulary(c: &Call, dtype: DType) -> OpResult<Vec<Item>> {
    let text = |bytes: &[u8]| str::from_utf8(bytes).ok().map(SmolStr::from);
    let tokens = match (c.item("vocabulary"), c.layer.vocabulary()) {
        (Item::List(tokens), _) => Some(tokens.clone()),
        (Item::Array(array), _) if array.dtype() == DType::String => {
            array.strings().iter().map(|token| text(token).map(Item::Text)).collect()
        }
        (Item::Array(array), _) => Some(array.cast(DType::I64).to_i64s().into_iter().map(Item::Int).collect()),
        (_, Some(lines)) => {
            let token = |line| match dtype {
                DType::String => text(line).map(Item::Text),
                _ => text(line)?.parse().ok().map(Item::Int),
            };
            lines.split(|&byte| byte == b'\n').map(|line| token(line.strip_suffix(b"\r").unwrap_or(line))).collect()
        }
        _ => None,
    };
    tokens.ok_or_else(|| op_error!("the file does not hold its vocabulary"))
}
