//! Types as MLIR spells them.

use std::fmt::{self, Display, Formatter, from_fn};

use super::commas;
use crate::text::dtype_name;
use crate::text::number::Number;
use crate::{Blocks, DType, Dim, ElementType, QuantType, TensorType, Type};

/// MLIR text.
impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Tensor(ty) => tensor(ty).fmt(f),
            Self::Unranked(ty) => write!(f, "tensor<*x{}>", element(ty)),
            Self::Scalar(ty) => element(ty).fmt(f),
            Self::None => f.write_str("none"),
            Self::Function(ty) => arrow(ty.inputs.iter(), ty.results.iter()).fmt(f),
            Self::Opaque(text) => f.write_str(text),
        }
    }
}

/// `(inputs) -> results`.
pub fn arrow<'a, I: Iterator<Item = &'a Type> + Clone>(inputs: I, results: I) -> impl Display {
    from_fn(move |f| match results.clone().collect::<Vec<_>>()[..] {
        [only] if !matches!(only, Type::Function(_)) => write!(f, "({}) -> {only}", commas(inputs.clone())),
        ref several => write!(f, "({}) -> ({})", commas(inputs.clone()), commas(several)),
    })
}

pub fn tensor(ty: &TensorType) -> impl Display {
    from_fn(move |f| {
        f.write_str("tensor<")?;
        ty.shape.iter().try_for_each(|dim| write!(f, "{dim}x"))?;
        write!(f, "{}", element(&ty.element))?;
        if ty.shape.iter().any(|dim| matches!(dim, Dim::Symbol(_))) {
            let symbols = ty.shape.iter().filter_map(|dim| match dim {
                Dim::Fixed(_) => None,
                Dim::Symbol(number) => Some(format!("s{number}")),
                Dim::Unknown => Some("?".into()),
            });
            write!(f, ", #tensmith.sizes<{}>", commas(symbols))?;
        }
        f.write_str(">")
    })
}

fn element(ty: &ElementType) -> impl Display {
    from_fn(move |f| match ty {
        ElementType::Plain(dtype) => f.write_str(dtype_name(*dtype)),
        ElementType::Quantized(quant) => quantized(quant, f),
        ElementType::Resource(None) => f.write_str("!tf_type.resource"),
        ElementType::Resource(Some(held)) => write!(f, "!tf_type.resource<{}>", Type::from(TensorType::clone(held))),
        ElementType::Opaque(text) => f.write_str(text),
        ElementType::Unknown => f.write_str("!tensmith.unknown"),
    })
}

fn quantized(quant: &QuantType, f: &mut Formatter) -> fmt::Result {
    write!(f, "!quant.uniform<{}", dtype_name(quant.storage).replace("ui", "u"))?;
    let (least, greatest) = quant.range;
    if quant.storage.integer_range() != Some((least.into(), greatest.into())) {
        write!(f, "<{least}:{greatest}>")?;
    }
    write!(f, ":{}", dtype_name(quant.expressed))?;
    let step = |(&scale, &zero_point): (&f64, &i64)| {
        let scale = Number::from_real(scale, DType::F64);
        from_fn(move |f| if zero_point == 0 { write!(f, "{scale}") } else { write!(f, "{scale}:{zero_point}") })
    };
    let steps = |skip, take| commas(quant.scales.iter().zip(&quant.zero_points).skip(skip).take(take).map(step));
    match (quant.axis, quant.blocks) {
        (_, Some(Blocks { size, per_row })) => {
            let row = |start| from_fn(move |f| write!(f, "{{{}}}", steps(start, per_row)));
            write!(f, ":{{0:1, 1:{size}}}, {{{}}}>", commas((0..quant.scales.len()).step_by(per_row.max(1)).map(row)))
        }
        (Some(axis), _) => write!(f, ":{axis}, {{{}}}>", steps(0, usize::MAX)),
        _ => write!(f, ", {}>", steps(0, 1)),
    }
}
