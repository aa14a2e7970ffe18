//! Places the results of a region's nodes in one arena, reusing the room of those that are no longer needed.
//!
//! A small arena matters twice: a first run pays for each page that it touches, and later ones stay in the cache.

use std::ops::{Index, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use tensmith_ir::{DType, OpResult, Tensor, Value};
use tensmith_kernels::{Context, Source};

use crate::buffer::Buffer;
use crate::node::{Kernel, Node};
use crate::registers::Registers;
use crate::schedule::Step;
use crate::traffic::Ends;

/// Every value starts on a cache line.
const ALIGNMENT: usize = 64;

pub(crate) struct Arena {
    buffer: Buffer,
    places: Places,
    /// Holds values while they change places.
    spare: Vec<u8>,
}

/// Where a value lies, and how much workspace follows it while its node runs. Both are in bytes.
#[derive(Clone)]
pub(crate) struct Place {
    range: Range<usize>,
    workspace: usize,
}

/// The places of values. Each run of a node looks up several, and hashing would rival a small kernel.
pub(crate) struct Places {
    /// For each value, one more than its position in `places`, or zero.
    numbers: Vec<u32>,
    places: Vec<Place>,
}

impl Places {
    fn new(places: FxHashMap<Value, Place>) -> Places {
        let mut numbers = vec![0; places.keys().map(|value| value.index() + 1).max().unwrap_or(0)];
        let number = |((value, place), number): ((Value, Place), u32)| {
            numbers[value.index()] = number;
            place
        };
        let places = places.into_iter().zip(1..).map(number).collect();
        Places { numbers, places }
    }

    #[inline]
    fn get(&self, value: Value) -> Option<&Place> {
        self.places.get((*self.numbers.get(value.index())? as usize).checked_sub(1)?)
    }
}

impl Index<Value> for Places {
    type Output = Place;

    fn index(&self, value: Value) -> &Place {
        self.get(value).expect("the value lives in this arena")
    }
}

impl Arena {
    /// Plans the arena for `steps`. With `aliases`, a reshape shares the memory of an input that is still needed.
    pub fn new(cx: Context, steps: &[Step], ends: &Ends, aliases: bool) -> OpResult<Arena> {
        let (places, len) = place(cx, steps, ends, aliases);
        Ok(Arena { buffer: Buffer::zeroed(len / size_of::<f32>())?, places: Places::new(places), spare: Vec::new() })
    }

    pub fn run(&mut self, cx: Context, node: &Node, registers: &Registers) -> OpResult<()> {
        let Place { range: place, workspace } = self.places[node.output].clone();
        let (before, rest) = cast_slice_mut(self.buffer.floats_mut()).split_at_mut(place.start);
        let (output, rest) = rest.split_at_mut(aligned(place.len()));
        let (workspace, after) = rest.split_at_mut(workspace);
        let after_start = place.start + output.len() + workspace.len();
        let operands = Operands::Arena { places: &self.places, before, after, after_start, registers };
        node.run(cx, &operands, cast_slice_mut(workspace), &mut output[..place.len()])
    }

    /// Whether a node only gives a new name to what lies in its place.
    pub fn has_already(&self, node: &Node) -> bool {
        let (Kernel::Identity(input), None) = (&node.kernel, node.activation) else { return false };
        self.places.get(*input).is_some_and(|input| input.range == self.places[node.output].range)
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        size_of_val(self.buffer.floats())
    }

    pub fn bytes(&self, value: Value) -> &[u8] {
        &cast_slice(self.buffer.floats())[self.places[value].range.clone()]
    }

    /// Copies the first value of each pair to the place of the second, all at once.
    pub fn move_all(&mut self, pairs: impl Iterator<Item = (Value, Value)> + Clone) {
        let moves =
            pairs.map(|(from, to)| [from, to].map(|value| &self.places[value].range)).filter(|[from, to]| from != to);
        let bytes: &mut [u8] = cast_slice_mut(self.buffer.floats_mut());
        let spare = &mut self.spare;
        spare.clear();
        moves.clone().for_each(|[from, _]| spare.extend_from_slice(&bytes[from.clone()]));
        let mut rest = &spare[..];
        moves.for_each(|[_, to]| {
            bytes[to.clone()].copy_from_slice(rest.split_off(..to.len()).expect("it was just put there"))
        });
    }

    pub fn bytes_mut(&mut self, value: Value) -> &mut [u8] {
        &mut cast_slice_mut(self.buffer.floats_mut())[self.places[value].range.clone()]
    }

    /// A copy of a node's result.
    pub fn export(&self, value: Value, dtype: DType, shape: &[usize]) -> Tensor {
        Tensor::from_bytes(dtype, shape, Bytes::copy_from_slice(self.bytes(value))).expect("the bytes fit the shape")
    }
}

/// What a node can read while it runs. A register that it reads must have been made readable.
pub(crate) enum Operands<'a> {
    /// The arena on both sides of the node's output and workspace, and the registers for what has no place there.
    Arena {
        places: &'a Places,
        before: &'a [u8],
        after: &'a [u8],
        after_start: usize,
        registers: &'a Registers,
    },
    Registers(&'a Registers),
    /// The node's one input is what its output holds.
    InPlace,
    /// Some values, and where any others are.
    Listed(&'a [(Value, &'a [u8])], Option<&'a Operands<'a>>),
}

impl<'a> Operands<'a> {
    /// An input of a node that does not run in place.
    pub fn get<T: Pod>(&self, value: Value) -> &'a [T] {
        cast_slice(self.unless_output(value).expect("the output overwrites no input"))
    }

    /// An input that the output may be about to overwrite.
    pub fn source<T: Pod>(&self, value: Value) -> Source<'a, T> {
        self.unless_output(value).map_or(Source::Output, |bytes| Source::Slice(cast_slice(bytes)))
    }

    #[inline]
    fn unless_output(&self, value: Value) -> Option<&'a [u8]> {
        let bytes = match *self {
            Operands::Arena { places, before, after, after_start, registers } => match places.get(value) {
                Some(Place { range: place, .. }) => {
                    let in_after = || Some(&after[place.start.checked_sub(after_start)?..][..place.len()]);
                    return before.get(place.clone()).or_else(in_after);
                }
                None => registers.get(value).and_then(Tensor::dense_bytes),
            },
            Operands::InPlace => return None,
            Operands::Registers(registers) => registers.get(value).and_then(Tensor::dense_bytes),
            Operands::Listed(values, others) => match values.iter().find(|(listed, _)| *listed == value) {
                Some(&(_, bytes)) => Some(bytes),
                None => others.and_then(|others| others.unless_output(value)),
            },
        };
        Some(bytes.expect("each value is made readable before it is read"))
    }
}

fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(ALIGNMENT)
}

/// Rounds a number of floats up to whole cache lines.
pub(crate) fn whole_lines(floats: usize) -> usize {
    floats.next_multiple_of(ALIGNMENT / size_of::<f32>())
}

/// Gives each node's result and each resident argument a place, and the length of the whole arena.
fn place(cx: Context, steps: &[Step], ends: &Ends, aliases: bool) -> (FxHashMap<Value, Place>, usize) {
    // Values that share memory have one owner, which lives until the last of them is read.
    let (mut owners, mut last_reads) = (FxHashMap::default(), FxHashMap::default());
    let (mut places, mut space) = (FxHashMap::default(), FreeList::default());
    for argument in ends.arguments.iter().flatten() {
        let start = space.allocate(aligned(argument.byte_len())).start;
        places.insert(argument.value, Place { range: start..start + argument.byte_len(), workspace: 0 });
        owners.insert(argument.value, argument.value);
    }
    for (index, step) in steps.iter().enumerate() {
        if let Step::Node(node) = step {
            let shared = match node.kernel {
                Kernel::Identity(input) if aliases && node.activation.is_none() => owners.get(&input).copied(),
                _ => None,
            };
            owners.insert(node.output, shared.unwrap_or(node.output));
        }
        last_reads.extend(step.arena_values().iter().filter_map(|value| Some((*owners.get(value)?, index))));
    }
    last_reads.extend(ends.results.iter().flatten().map(|result| (owners[&result.value], steps.len())));

    for (index, step) in steps.iter().enumerate() {
        let mut dying: Vec<Value> = step.arena_values().iter().filter_map(|value| owners.get(value).copied()).collect();
        dying.retain(|owner| last_reads.get(owner) == Some(&index) && last_reads.remove(owner).is_some());
        if let Step::Node(node) = step {
            let (len, owner, inputs) = (node.byte_len(), owners[&node.output], node.inputs());
            let is_reusable = |dead: &Value| {
                let is_kept_apart = |input: &Value| owners.get(input) != Some(dead);
                places.get(dead).is_some_and(|place| place.range.len() == len)
                    && inputs[node.overwritable()..].iter().all(is_kept_apart)
            };
            let workspace = aligned(node.workspace_len(cx) * size_of::<f32>());
            let start = if owner != node.output {
                places[&owner].range.start
            } else if let Some(input) = dying.iter().position(is_reusable) {
                places[&dying.swap_remove(input)].range.start
            } else {
                let block = space.allocate(aligned(len) + workspace);
                space.free(block.start + aligned(len)..block.end);
                block.start
            };
            places.insert(node.output, Place { range: start..start + len, workspace });
        }
        for Place { range, .. } in dying.iter().map(|owner| &places[owner]) {
            space.free(range.start..aligned(range.end));
        }
    }
    (places, space.len)
}

/// Hands out ranges of a space that grows only when no gap is large enough.
#[derive(Default)]
struct FreeList {
    /// In order, and never adjacent.
    gaps: Vec<Range<usize>>,
    len: usize,
}

impl FreeList {
    fn allocate(&mut self, len: usize) -> Range<usize> {
        let fitting = self.gaps.iter().enumerate().filter(|(_, gap)| gap.len() >= len);
        let Some((index, gap)) = fitting.min_by_key(|(_, gap)| gap.len()) else {
            let start = self.gaps.pop_if(|gap| gap.end == self.len).map_or(self.len, |gap| gap.start);
            self.len = start + len;
            return start..self.len;
        };
        let block = gap.start..gap.start + len;
        self.gaps[index].start = block.end;
        if self.gaps[index].is_empty() {
            self.gaps.remove(index);
        }
        block
    }

    fn free(&mut self, block: Range<usize>) {
        if !block.is_empty() {
            let first = self.gaps.partition_point(|gap| gap.end < block.start);
            let touching = first..self.gaps.partition_point(|gap| gap.start <= block.end);
            let merge = |merged: Range<usize>, gap: Range<usize>| merged.start.min(gap.start)..merged.end.max(gap.end);
            let merged = self.gaps.drain(touching).fold(block, merge);
            self.gaps.insert(first, merged);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_merge_and_are_reused() {
        let mut space = FreeList::default();
        let [a, b, c, d] = [10, 20, 30, 5].map(|len| space.allocate(len));
        [a, c, b].into_iter().for_each(|block| space.free(block));
        assert_eq!((space.allocate(55), space.len), (0..55, 65));
        space.free(d);
        assert_eq!((space.allocate(20), space.len), (55..75, 75));
    }
}
