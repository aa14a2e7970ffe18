//! Runs a quantized op that has no integer kernel on its float one, between conversions.

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;
use tensmith_ir::{OpResult, Value};
use tensmith_kernels::{Context, Format};

use crate::memory::{Operands, whole_lines};
use crate::node::Node;

pub(crate) struct InFloats {
    /// Reads and gives floats, under the names of the quantized values.
    pub node: Node,
    /// Each with its format and its number of elements.
    pub inputs: Vec<(Value, Format, usize)>,
    pub output: Format,
}

impl InFloats {
    pub fn workspace_len(&self, cx: Context) -> usize {
        let counts = self.inputs.iter().map(|&(_, _, count)| count).chain([self.node.count()]);
        counts.map(whole_lines).sum::<usize>() + self.node.workspace_len(cx)
    }

    pub fn run(&self, cx: Context, values: &Operands, mut workspace: &mut [f32], output: &mut [u8]) -> OpResult<()> {
        let mut take =
            |count| &mut workspace.split_off_mut(..whole_lines(count)).expect("it has asked for room")[..count];
        let widen = |&(value, format, count): &(Value, Format, usize)| {
            let floats = take(count);
            format.convert(cx, values.get(value), Format::FLOATS, cast_slice_mut(floats));
            (value, cast_slice(floats))
        };
        let inputs: SmallVec<[_; 2]> = self.inputs.iter().map(widen).collect();
        let result = cast_slice_mut(take(self.node.count()));
        self.node.run(cx, &Operands::Listed(&inputs, None), workspace, result)?;
        Format::FLOATS.convert(cx, result, self.output, output);
        Ok(())
    }
}
