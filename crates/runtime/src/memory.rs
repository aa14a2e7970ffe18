//! Places the results of a region's nodes in one arena, reusing the room of those that are no longer needed.
//!
//! A small arena matters twice: a first run pays for each page that it touches, and later ones stay in the cache.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tensmith_ir::{OpResult, Tensor, Value};
use tensmith_kernels::Context;

use crate::buffer::Buffer;
use crate::execute::Registers;
use crate::node::{Kernel, Node};
use crate::schedule::Step;

/// Every value starts on a cache line.
const ALIGNMENT: usize = 16;

pub(crate) struct Arena {
    buffer: Buffer,
    places: FxHashMap<Value, Range<usize>>,
}

impl Arena {
    /// Plans the arena for `steps`. With `aliases`, a reshape shares the memory of an input that is still needed.
    pub fn new(cx: Context, steps: &[Step], aliases: bool) -> OpResult<Arena> {
        let (places, len) = place(cx, steps, aliases);
        Ok(Arena { buffer: Buffer::zeroed(len)?, places })
    }

    pub fn run(&mut self, cx: Context, node: &Node, registers: &Registers) {
        let place = self.places[&node.output].clone();
        let (before, rest) = self.buffer.floats_mut().split_at_mut(place.start);
        let (output, rest) = rest.split_at_mut(aligned(place.len()));
        let (workspace, after) = rest.split_at_mut(node.workspace_len(cx));
        let after_start = place.start + output.len() + workspace.len();
        let operands =
            Operands { registers, arena: Some(Surroundings { places: &self.places, before, after, after_start }) };
        node.run(cx, &operands, workspace, &mut output[..place.len()]);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.buffer.floats().len()
    }

    pub fn floats_mut(&mut self, value: Value) -> &mut [f32] {
        &mut self.buffer.floats_mut()[self.places[&value].clone()]
    }
}

/// What a node can read while it runs.
pub(crate) struct Operands<'a> {
    registers: &'a Registers,
    arena: Option<Surroundings<'a>>,
}

/// The arena on both sides of a node's output and workspace.
struct Surroundings<'a> {
    places: &'a FxHashMap<Value, Range<usize>>,
    before: &'a [f32],
    after: &'a [f32],
    after_start: usize,
}

impl<'a> Operands<'a> {
    /// For a node whose inputs are all in registers.
    pub fn without_arena(registers: &'a Registers) -> Self {
        Self { registers, arena: None }
    }

    pub fn tensor(&self, value: Value) -> &'a Tensor {
        self.registers.get(value).expect("a schedule sets each value before it is read")
    }

    /// An input of a node that does not run in place.
    pub fn floats(&self, value: Value) -> Cow<'a, [f32]> {
        self.unless_output(value).expect("the output overwrites no input")
    }

    /// An input, unless the output is to overwrite it.
    pub fn unless_output(&self, value: Value) -> Option<Cow<'a, [f32]>> {
        let Some((arena, place)) = self.arena.as_ref().and_then(|arena| Some((arena, arena.places.get(&value)?)))
        else {
            return Some(self.tensor(value).values());
        };
        let in_after = || Some(&arena.after[place.start.checked_sub(arena.after_start)?..][..place.len()]);
        arena.before.get(place.clone()).or_else(in_after).map(Cow::Borrowed)
    }
}

fn aligned(len: usize) -> usize {
    len.next_multiple_of(ALIGNMENT)
}

/// Gives each node's result a place, and the length of the whole arena. A workspace follows its node's result.
fn place(cx: Context, steps: &[Step], aliases: bool) -> (FxHashMap<Value, Range<usize>>, usize) {
    // Values that share memory have one owner, which lives until the last of them is read.
    let (mut owners, mut last_reads) = (FxHashMap::default(), FxHashMap::default());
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

    let (mut places, mut space) = (FxHashMap::<Value, Range<usize>>::default(), FreeList::default());
    for (index, step) in steps.iter().enumerate() {
        let mut dying: Vec<Value> = step.arena_values().iter().filter_map(|value| owners.get(value).copied()).collect();
        dying.retain(|owner| last_reads.get(owner) == Some(&index) && last_reads.remove(owner).is_some());
        if let Step::Node(node) = step {
            let (len, owner) = (node.len(), owners[&node.output]);
            let is_reusable = |input: &Value| places.get(input).is_some_and(|place| place.len() == len);
            let start = if owner != node.output {
                places[&owner].start
            } else if let Some(input) = dying.iter().position(is_reusable).filter(|_| node.runs_in_place()) {
                places[&dying.swap_remove(input)].start
            } else {
                let block = space.allocate(aligned(len) + aligned(node.workspace_len(cx)));
                space.free(block.start + aligned(len)..block.end);
                block.start
            };
            places.insert(node.output, start..start + len);
        }
        for owner in dying {
            space.free(places[&owner].start..aligned(places[&owner].end));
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
