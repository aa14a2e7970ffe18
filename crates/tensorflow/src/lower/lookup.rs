//! Lookup tables that are filled once. The reader puts a table's initializer ahead of its uses, and lowering that
//! records the entries, so a lookup is a function of constants.

use std::str::FromStr;

use tensmith_ir::{DType, OpId, OpResult, Region, Tensor, ensure, op_error};

use super::table::Lowering::Structural;
use super::table::Row;
use super::{Lowered, Lowerer, gaps_among};

pub const ROWS: &[Row] = &[
    // Only `fill_from_text` reads an asset, and from the source.
    (
        &["Asset"],
        Structural(|lowerer, op, _, into| {
            Ok(vec![Lowered::Tensor(lowerer.builder(op, into).constant(Tensor::zeros(DType::String, &[])))])
        }),
    ),
    (&["HashTable", "HashTableV2"], Structural(table)),
    (&["InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2"], Structural(fill)),
    (&["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"], Structural(fill_from_text)),
    (&["LookupTableFind", "LookupTableFindV2"], Structural(find)),
    (&["LookupTableSize", "LookupTableSizeV2"], Structural(size)),
    (&["LookupTableExport", "LookupTableExportV2"], Structural(export)),
];

pub struct Table {
    /// The types of the keys and the values.
    dtypes: [DType; 2],
    /// The keys and the values, as vectors, once it is filled.
    entries: Option<[Tensor; 2]>,
}

fn table(lowerer: &mut Lowerer, op: OpId, _: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let n = lowerer.node(op, Vec::new(), into);
    let dtypes = [n.attr("key_dtype")?, n.attr("value_dtype")?];
    lowerer.tables.push(Table { dtypes, entries: None });
    Ok(vec![Lowered::Table(lowerer.tables.len() - 1)])
}

impl Lowerer<'_> {
    fn table(&mut self, operands: &[Lowered]) -> OpResult<&mut Table> {
        match operands.first() {
            Some(&Lowered::Table(index)) if gaps_among(operands).is_empty() => Ok(&mut self.tables[index]),
            _ => Err(op_error!("it needs a table that is filled once, from constants or a file")),
        }
    }

    fn entries(&mut self, operands: &[Lowered]) -> OpResult<[Tensor; 2]> {
        self.table(operands)?.entries.clone().ok_or_else(|| op_error!("nothing fills its table"))
    }

    fn known(&self, operands: &[Lowered], index: usize) -> OpResult<Tensor> {
        let known = operands.get(index).and_then(|operand| self.core.constant(operand.tensor().ok()?));
        known
            .map(|tensor| tensor.reshaped(&[tensor.count()]))
            .ok_or_else(|| op_error!("a table must be filled from constants"))
    }

    fn set_entries(&mut self, operands: &[Lowered], entries: [Tensor; 2]) -> OpResult<Vec<Lowered>> {
        let table = self.table(operands)?;
        let fits = entries[0].count() == entries[1].count() && entries.each_ref().map(Tensor::dtype) == table.dtypes;
        ensure!(fits, "its keys and values do not fit each other, or the table");
        ensure!(table.entries.as_ref().is_none_or(|old| *old == entries), "a table can be filled only once");
        table.entries = Some(entries);
        Ok(Vec::new())
    }
}

fn fill(lowerer: &mut Lowerer, _: OpId, operands: &[Lowered], _: Region) -> OpResult<Vec<Lowered>> {
    let entries = [lowerer.known(operands, 1)?, lowerer.known(operands, 2)?];
    lowerer.set_entries(operands, entries)
}

fn fill_from_text(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    const LINE_NUMBER: i64 = -1;
    const WHOLE_LINE: i64 = -2;
    let (dtypes, source) = (lowerer.table(operands)?.dtypes, lowerer.source);
    let asset = source[op].operands().get(1).and_then(|&name| crate::asset::contents(source, name));
    let asset = asset.ok_or_else(|| op_error!("its file is not one of the model's assets"))?;
    let n = lowerer.node(op, Vec::new(), into);
    let columns: [i64; 2] = [n.attr("key_index")?, n.attr("value_index")?];
    let &[delimiter] = n.attrs().text_or("delimiter", "\t")?.as_bytes() else {
        return Err(op_error!("its delimiter is not one byte"));
    };
    let (limit, offset): (i64, i64) = (n.attr_or("vocab_size", -1)?, n.attr_or("offset", 0)?);
    let lines = Vec::from_iter(lines(asset).take(usize::try_from(limit).unwrap_or(usize::MAX)));
    let field = |column: i64, number: i64, line: &[u8]| match column {
        LINE_NUMBER => Ok(number.saturating_add(offset).to_string().into_bytes()),
        WHOLE_LINE => Ok(line.to_vec()),
        _ => {
            let field = line.split(|&byte| byte == delimiter).nth(column as usize);
            field.map(Vec::from).ok_or_else(|| op_error!("line {} of its file is short", number + 1))
        }
    };
    let [keys, values] = [0, 1].map(|side| {
        let fields = (0..).zip(&lines).map(|(number, line)| field(columns[side], number, line));
        parse(dtypes[side], fields.collect::<OpResult<_>>()?)
    });
    lowerer.set_entries(operands, [keys?, values?])
}

/// The lines of a file in any encoding. TensorFlow drops each carriage return, wherever it stands.
fn lines(file: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let lines = file.split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| line.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect())
}

fn parse(dtype: DType, fields: Vec<Vec<u8>>) -> OpResult<Tensor> {
    fn numbers<T: FromStr>(fields: &[Vec<u8>]) -> Option<Vec<T>> {
        fields.iter().map(|field| str::from_utf8(field).ok()?.trim().parse().ok()).collect()
    }
    let shape = [fields.len()];
    let parsed = match dtype {
        DType::String => Some(Tensor::from_strings(&shape, fields.into_iter().map(Into::into).collect())),
        _ if dtype.is_float() => numbers(&fields).map(|reals| Tensor::from_reals(dtype, &shape, reals)),
        _ => numbers(&fields).map(|ints| Tensor::from_ints(dtype, &shape, ints)),
    };
    parsed.ok_or_else(|| op_error!("a field of its file is not a {dtype}"))
}

fn find(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let ([keys, values], &[_, queries, default]) = (lowerer.entries(operands)?, operands) else {
        return Err(op_error!("it has {} operands, not 3", operands.len()));
    };
    let found =
        tensmith_ops::lookup(&mut lowerer.builder(op, into), &keys, values, queries.tensor()?, default.tensor()?)?;
    Ok(vec![Lowered::Tensor(found)])
}

fn size(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let distinct = tensmith_ops::distinct_keys(&lowerer.entries(operands)?[0]).len();
    Ok(vec![Lowered::Tensor(lowerer.builder(op, into).constant(Tensor::scalar(distinct as i64)))])
}

fn export(lowerer: &mut Lowerer, op: OpId, operands: &[Lowered], into: Region) -> OpResult<Vec<Lowered>> {
    let (entries, mut builder) = (lowerer.entries(operands)?, lowerer.builder(op, into));
    Ok(entries.map(|tensor| Lowered::Tensor(builder.constant(tensor))).into())
}
