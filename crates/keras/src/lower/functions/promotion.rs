//! Brings the operands of one op to one element type, as Keras does.

use tensmith_ir::{DType, OpResult, op_error};
use tensmith_ops::Term;

use crate::lower::call::Call;
use crate::model::Item;

impl<'f> Call<'f> {
    /// The tensors in the type that holds them all. There must be at least one.
    pub fn promoted(&self, terms: Vec<Term<'f>>) -> OpResult<Vec<Term<'f>>> {
        let dtypes: Vec<DType> = terms.iter().map(|term| term.dtype()).collect::<OpResult<_>>()?;
        let dtype = dtypes.into_iter().reduce(common).ok_or_else(|| op_error!("it has no inputs"))?;
        Ok(terms.into_iter().map(|term| term.cast(dtype)).collect())
    }

    /// The same for some arguments.
    pub fn operands<const N: usize>(&self, keys: [&'f str; N]) -> OpResult<[Term<'f>; N]> {
        let terms = self.alike(&keys.map(|key| (key, self.item(key))))?;
        Ok(std::array::from_fn(|index| terms[index]))
    }

    /// The same for the entries of one argument.
    pub fn operand_list(&self, key: &'f str) -> OpResult<Vec<Term<'f>>> {
        self.alike(&self.item(key).entries().iter().map(|entry| (key, entry)).collect::<Vec<_>>())
    }

    /// A plain number takes the tensors' type, unless it is of a higher kind.
    fn alike(&self, items: &[(&'f str, &Item)]) -> OpResult<Vec<Term<'f>>> {
        let typed = items.iter().filter(|(_, item)| item.has_tensors());
        let dtypes: Vec<DType> =
            typed.map(|(key, item)| self.literal(key, item, None)?.dtype()).collect::<OpResult<_>>()?;
        let dtype = dtypes.into_iter().reduce(common);
        let term = |&(key, item): &(&'f str, &Item)| {
            self.literal(key, item, dtype.filter(|&dtype| kind(dtype) >= kind(item.natural_dtype())))
        };
        self.promoted(items.iter().map(term).collect::<OpResult<_>>()?)
    }
}

/// Booleans are below integers, and those below the rest.
fn kind(dtype: DType) -> u8 {
    match dtype {
        DType::Bool => 0,
        _ if dtype.is_integer() => 1,
        _ => 2,
    }
}

fn common(a: DType, b: DType) -> DType {
    let (Some(first), Some(second)) = (a.integer_range(), b.integer_range()) else {
        return std::cmp::max_by_key(a, b, |&dtype| (kind(dtype), dtype.width()));
    };
    let holds_both = |dtype: &DType| {
        dtype
            .integer_range()
            .is_some_and(|(least, greatest)| least <= first.0.min(second.0) && greatest >= first.1.max(second.1))
    };
    [a, b, DType::I16, DType::I32].into_iter().find(holds_both).unwrap_or(DType::I64)
}
