//! A subgraph's tensors. Their tables are built last, when each one's name is settled.

use rustc_hash::FxHashMap;
use tensmith_ir::{Dim, OpResult, QuantType, SmolStr, Type, Value, op_error};

use super::flatbuffer::{Builder, Datum, Offset};
use crate::elements;
use crate::names::make_unique;
use crate::schema::{
    ABSENT, BLOCKWISE, Slot, blockwise_quantization as blockwise, quantization_parameters as quantization, tensor,
};

/// The tensors so far.
#[derive(Default)]
pub struct Tensors {
    /// The index of each value's tensor.
    pub of_value: FxHashMap<Value, i32>,
    /// Each sparse tensor that a `DENSIFY` must spell out, and the tensor that it fills.
    pub densified: Vec<(i32, i32)>,
    names: Vec<SmolStr>,
    /// All of each one's fields but its name.
    fields: Vec<Vec<(Slot, Datum)>>,
    /// The tensors that have a signature's name, which they must keep.
    named_by_signature: Vec<usize>,
}

impl Tensors {
    /// Adds a tensor, and gives its index. One that is quantized by blocks is yet to be [told](Self::set_blocks) so.
    pub fn add(&mut self, builder: &mut Builder, ty: &Type, name: SmolStr, buffer: usize) -> OpResult<i32> {
        let element = ty.element().ok_or_else(|| op_error!("{ty} is not a tensor"))?;
        let code = elements::code_of(element).ok_or_else(|| op_error!("LiteRT has no type for {ty}"))?;
        let dims = ty.as_tensor().map_or(&[][..], |ty| &ty.shape);
        let sizes = |open: i32| {
            let size = |dim: &Dim| dim.fixed().map_or(Ok(open), i32::try_from);
            dims.iter().map(size).collect::<Result<Vec<_>, _>>().map_err(|_| op_error!("an axis of {ty} is too long"))
        };

        let mut fields = vec![(tensor::TYPE, Datum::Byte(code))];
        fields.push((tensor::HAS_RANK, Datum::Byte(u8::from(!matches!(ty, Type::Unranked(_))))));
        fields.push((tensor::SHAPE, builder.vector(&sizes(1)?)));
        if dims.iter().any(|dim| dim.fixed().is_none()) {
            fields.push((tensor::SHAPE_SIGNATURE, builder.vector(&sizes(-1)?)));
        }
        let quant = element.quantized().filter(|quant| quant.blocks.is_none());
        fields.extend(quant.map(|quant| (tensor::QUANTIZATION, parameters(builder, quant).into())));
        fields.extend((buffer != 0).then(|| (tensor::BUFFER, Datum::index(buffer))));
        self.fields.push(fields);
        self.names.push(name);
        Ok(self.names.len() as i32 - 1)
    }

    /// Gives a matrix a scale for each block of `size` elements, from the tensor `scales`.
    pub fn set_blocks(&mut self, builder: &mut Builder, index: i32, size: usize, scales: i32) {
        let details = builder.table([
            (blockwise::SCALES, Datum::I32(scales)),
            (blockwise::ZERO_POINTS, Datum::I32(ABSENT)),
            (blockwise::BLOCK_SIZE, Datum::index(size)),
        ]);
        let fields = [(quantization::DETAILS, details.into()), (quantization::DETAILS_TYPE, Datum::Byte(BLOCKWISE))];
        self.fields[index as usize].push((tensor::QUANTIZATION, builder.table(fields).into()));
    }

    /// Says where the elements in a tensor's buffer belong.
    pub fn make_sparse(&mut self, index: i32, parameters: Offset) {
        self.fields[index as usize].push((tensor::SPARSITY, parameters.into()));
    }

    pub fn is_sparse(&self, index: i32) -> bool {
        self.fields.get(index as usize).is_some_and(|fields| fields.iter().any(|&(slot, _)| slot == tensor::SPARSITY))
    }

    /// Lets the runtime keep a tensor from call to call, for an operator that writes its state there.
    pub fn make_variable(&mut self, index: i32) {
        self.fields[index as usize].push((tensor::IS_VARIABLE, Datum::Byte(1)));
    }

    /// Leaves a tensor's shape empty, which tells some operators to find it anew in each call.
    pub fn make_dynamic(&mut self, index: i32) {
        self.fields[index as usize].retain(|&(slot, _)| slot != tensor::SHAPE);
    }

    /// Names tensors as a signature does. One that has several names keeps the first.
    pub fn name_by_signature<'a>(&mut self, names: impl DoubleEndedIterator<Item = (&'a SmolStr, &'a i32)>) {
        for (name, &index) in names.rev() {
            self.names[index as usize] = name.clone();
            self.named_by_signature.push(index as usize);
        }
    }

    /// Builds the vector of tensors. Of those that want one name, the last that is computed keeps it: it is what the
    /// layer gives.
    pub fn finish(mut self, builder: &mut Builder) -> Datum {
        let is_stored = |&index: &usize| self.fields[index].iter().any(|&(slot, _)| slot == tensor::BUFFER);
        let (stored, computed): (Vec<_>, Vec<_>) = (0..self.names.len()).partition(is_stored);
        let precedence = stored.into_iter().chain(computed).chain(self.named_by_signature).rev();
        // Unlike `dense_1`, `dense;1` cannot be taken for another layer.
        make_unique(&mut self.names, ';', precedence);
        let tables = self.fields.into_iter().zip(self.names).map(|(fields, name)| {
            let name = builder.string(&name);
            builder.table(fields.into_iter().chain([(tensor::NAME, name)]))
        });
        let tables: Vec<_> = tables.collect();
        builder.tables(&tables)
    }
}

fn parameters(builder: &mut Builder, quant: &QuantType) -> Offset {
    let scales: Vec<f32> = quant.scales.iter().map(|&scale| scale as f32).collect();
    let fields = [
        (quantization::SCALE, builder.vector(&scales)),
        (quantization::ZERO_POINT, builder.vector(&quant.zero_points)),
        (quantization::QUANTIZED_DIMENSION, Datum::index(quant.axis.unwrap_or(0))),
    ];
    builder.table(fields)
}
