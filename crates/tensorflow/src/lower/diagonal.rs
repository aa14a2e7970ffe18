//! Diagonals and bands of matrices. Diagonal `d` holds the elements whose column is their row plus `d`.

use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::Term;

use super::call::{Call, known_int, known_ints};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "MatrixBandPart" | "BatchMatrixBandPart" => |n| n.apply(|[x, below, above]| Ok(band_part(x, below, above))),
    "MatrixDiag" | "BatchMatrixDiag" | "MatrixDiagV2" | "MatrixDiagV3" => |n| n.formula(from_diagonals),
    "MatrixSetDiag" | "BatchMatrixSetDiag" | "MatrixSetDiagV2" | "MatrixSetDiagV3" => |n| n.formula(set_diagonals),
    "MatrixDiagPart" | "BatchMatrixDiagPart" | "MatrixDiagPartV2" | "MatrixDiagPartV3" => |n| n.formula(diagonals),
    "Diag" => |n| n.apply(|[diagonal]| {
        let flat = diagonal.flatten();
        let matrix = flat.positions(0).expand(1).eq(flat.positions(0)).select(flat, 0.0);
        Ok(matrix.reshape(&diagonal.sizes()?.repeat(2)))
    }),
    "DiagPart" => |n| n.apply(|[x]| {
        let half = x.rank()? / 2;
        let count = x.count(0..half);
        Ok(x.flatten().take(0, count.iota() * (count + 1.0)).reshape(&x.sizes()?[..half]))
    }),
};

/// A negative limit keeps the whole triangle.
fn band_part<'f>(matrices: Term<'f>, below: Term<'f>, above: Term<'f>) -> Term<'f> {
    let diagonal = matrices.positions(-1) - matrices.positions(-2);
    let within = |distance: Term<'f>, limit: Term<'f>| limit.lt(0.0) | distance.le(limit.to_index());
    (within(-diagonal, below) & within(diagonal, above)).select(matrices, matrices.zero())
}

/// Some neighbouring diagonals of a matrix, which are stored as rows of one length, the highest first.
struct Band<'f> {
    lowest: f64,
    highest: f64,
    rows: Term<'f>,
    columns: Term<'f>,
    /// Whether a short diagonal above, and one below, the main one is stored at the end of its row.
    at_end: [bool; 2],
}

/// The lowest and the highest diagonal that an op's operand names. Without one, it is the main diagonal.
fn limits(call: Call, operand: usize) -> OpResult<(f64, f64)> {
    match call.operand(operand).map_or(Ok(vec![0]), |k| known_ints(k, "diagonals"))?[..] {
        [only] => Ok((only as f64, only as f64)),
        [lowest, highest] if lowest <= highest => Ok((lowest as f64, highest as f64)),
        _ => Err(op_error!("its diagonals are not a range")),
    }
}

impl<'f> Band<'f> {
    fn new(call: Call, (lowest, highest): (f64, f64), rows: Term<'f>, columns: Term<'f>) -> OpResult<Self> {
        let align = call.text_or("align", if call.name().ends_with("V3") { "RIGHT_LEFT" } else { "LEFT_LEFT" })?;
        Ok(Self { lowest, highest, rows, columns, at_end: [align.starts_with("RIGHT"), align.ends_with("RIGHT")] })
    }

    fn len_of(&self, diagonal: Term<'f>) -> Term<'f> {
        (self.columns - diagonal.max(0.0)).min(self.rows + diagonal.min(0.0))
    }

    fn longest(&self) -> Term<'f> {
        (self.columns - self.lowest.max(0.0)).min(self.rows + self.highest.min(0.0))
    }

    /// Where in its row a diagonal starts.
    fn start_of(&self, diagonal: Term<'f>) -> Term<'f> {
        let [above, below] = self.at_end.map(|at_end| diagonal.number(f64::from(u8::from(at_end))));
        (self.longest() - self.len_of(diagonal)) * diagonal.gt(0.0).select(above, below)
    }

    /// Matrices with `stored` on the band, and `others` elsewhere.
    fn write(&self, stored: Term<'f>, others: Term<'f>) -> OpResult<Term<'f>> {
        let stored = if self.lowest == self.highest { stored } else { stored.merge(stored.axis(-2)?..stored.rank()?) };
        let (row, column) = (self.rows.iota().expand(1), self.columns.iota());
        let diagonal = column - row;
        let is_on = diagonal.ge(self.lowest) & diagonal.le(self.highest);
        let source = (self.highest - diagonal) * self.longest() + self.start_of(diagonal) + row.min(column);
        Ok(is_on.select(stored.take(-1, is_on.select(source, 0.0)), others))
    }
}

fn from_diagonals(call: Call) -> OpResult<Term> {
    let ([stored], (lowest, highest)) = (call.leading()?, limits(call, 1)?);
    let (least_rows, least_columns) = (stored.size(-1) - highest.min(0.0), stored.size(-1) + lowest.max(0.0));
    let asked = |index| call.operand(index).filter(|&size| known_int(size, "size") != Ok(-1));
    let (rows, columns) = match (asked(2), asked(3)) {
        (None, None) => (least_rows.max(least_columns), least_rows.max(least_columns)),
        (rows, columns) => (rows.unwrap_or(least_rows), columns.unwrap_or(least_columns)),
    };
    Band::new(call, (lowest, highest), rows, columns)?.write(stored, call.operand(4).unwrap_or_else(|| stored.zero()))
}

fn set_diagonals(call: Call) -> OpResult<Term> {
    let [matrices, stored] = call.leading()?;
    Band::new(call, limits(call, 2)?, matrices.size(-2), matrices.size(-1))?.write(stored, matrices)
}

fn diagonals(call: Call) -> OpResult<Term> {
    let [matrices] = call.leading()?;
    ensure!(matrices.rank()? >= 2, "its input is not a matrix");
    let band = Band::new(call, limits(call, 1)?, matrices.size(-2), matrices.size(-1))?;
    let diagonal = (band.highest - call.graph.int((band.highest - band.lowest) as i64 + 1).iota()).expand(1);
    let along = band.longest().iota() - band.start_of(diagonal);
    let source = (along - diagonal.min(0.0)) * band.columns + along + diagonal.max(0.0);
    let flat = matrices.merge(matrices.axis(-2)?..matrices.rank()?);
    if band.lowest == band.highest {
        return Ok(flat.take(-1, source.squeeze(0)));
    }
    let is_on = along.ge(0.0) & along.lt(band.len_of(diagonal));
    Ok(is_on.select(flat.take(-1, is_on.select(source, 0.0)), call.operand(2).unwrap_or_else(|| matrices.zero())))
}
