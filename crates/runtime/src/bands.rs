//! Takes an image through a chain of convolutions a band of lines at a time.
//!
//! What lies between them, such as the expanded image of a MobileNet's block, then never leaves the second-level
//! cache. Each output is computed just as it would be alone, so the bits are the same.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::{SmallVec, smallvec};
use tensmith_ir::{Value, Values};
use tensmith_kernels::{Context, SingleThread, Window};

use crate::memory::{Operands, whole_lines};
use crate::node::{Kernel, Node};

/// The bytes that the bands of all stages may take together.
const MAX_HELD: usize = 384 << 10;

/// A node with a window, every one of which touches its input.
struct Stage {
    node: Node,
    window: Window,
    input: Value,
    /// A function of each of its results, which works in place.
    then: Option<Node>,
}

impl Stage {
    /// The bytes in a line of its output.
    fn line_len(&self) -> usize {
        self.node.byte_len() / (self.window.batch * self.window.y.output)
    }
}

pub(crate) fn residual(node: &Node) -> Option<Value> {
    if let Kernel::Linear(linear) = &node.kernel { linear.residual } else { None }
}

/// Stages of which each reads the one before. Just the last may have a residual.
pub(crate) struct Bands {
    stages: Vec<Stage>,
    /// For each stage, the most lines of its output that a band needs.
    heights: Vec<usize>,
}

/// The lines of a stage's output that lie in its part of the workspace.
struct Held<'a> {
    lines: Range<usize>,
    bytes: &'a mut [u8],
}

impl Bands {
    pub const MAX_STAGES: usize = 8;

    /// The node for a chain of several. Each has a window, or else is a function of the elements of one that has.
    pub fn join(nodes: Vec<Node>) -> Node {
        let ops = nodes.iter().flat_map(|node| node.ops.clone()).collect();
        let Node { output, dtype, ref shape, .. } = nodes[nodes.len() - 1];
        let (shape, mut stages) = (shape.clone(), Vec::new());
        for node in nodes {
            match node.kernel.window() {
                Some((window, input)) => stages.push(Stage { node, window, input, then: None }),
                None => stages.last_mut().expect("the first has a window").then = Some(node),
            }
        }
        Node { kernel: Kernel::Bands(Box::new(Bands::new(stages))), activation: None, ops, output, dtype, shape }
    }

    fn new(stages: Vec<Stage>) -> Bands {
        let heights_for = |last: usize| {
            let mut heights = vec![last; stages.len()];
            for (index, Stage { window: Window { y, .. }, .. }) in stages.iter().enumerate().skip(1).rev() {
                heights[index - 1] = y.input.min((heights[index] - 1) * y.stride + (y.taps - 1) * y.dilation + 1);
            }
            heights
        };
        let fits = |heights: &Vec<usize>| {
            stages.iter().zip(heights).map(|(stage, height)| height * stage.line_len()).sum::<usize>() <= MAX_HELD
        };
        let taller = (2..=stages[stages.len() - 1].window.y.output).map(heights_for).take_while(fits);
        Bands { heights: taller.last().unwrap_or_else(|| heights_for(1)), stages }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.stages.iter().flat_map(|stage| [&stage.node].into_iter().chain(&stage.then))
    }

    pub fn inputs(&self) -> Values {
        let is_outer = |input: &Value| self.nodes().all(|node| node.output != *input);
        self.nodes().flat_map(Node::inputs).filter(is_outer).collect()
    }

    /// The floats that each stage but the last holds.
    fn held_lens(&self) -> impl Iterator<Item = usize> {
        let len =
            |(stage, height): (&Stage, &usize)| whole_lines((height * stage.line_len()).div_ceil(size_of::<f32>()));
        self.stages.iter().zip(&self.heights).take(self.stages.len() - 1).map(len)
    }

    pub fn workspace_len(&self, cx: Context) -> usize {
        let for_node = |(stage, &height): (&Stage, &usize)| {
            let tallest = Window { batch: 1, y: stage.window.y.band(0..height).1, ..stage.window };
            stage.node.workspace_len_in(Context { workers: &SingleThread, ..cx }, Some(tallest))
        };
        let for_nodes = self.stages.iter().zip(&self.heights).map(for_node).max().unwrap_or(0);
        cx.workers.count() * (self.held_lens().sum::<usize>() + whole_lines(for_nodes))
    }

    /// Each thread takes its own lines through all stages, and so computes again the few that it shares with the next.
    pub fn run(&self, cx: Context, values: &Operands, workspace: &mut [f32], output: &mut [u8]) {
        let (last, isa) = (&self.stages[self.stages.len() - 1], cx.isa);
        let (line_len, image_height, height) =
            (last.line_len(), last.window.y.output, self.heights[self.stages.len() - 1]);
        cx.for_each_share(cx.workers.count(), (output, line_len), workspace, |mut line, mut output, mut workspace| {
            let take =
                |len| Held { lines: 0..0, bytes: cast_slice_mut(workspace.split_off_mut(..len).expect("it has room")) };
            let mut held: SmallVec<[Held; Bands::MAX_STAGES]> = self.held_lens().map(take).collect();
            let mut band = Band { cx: Context { isa, workers: &SingleThread }, values, workspace, image: 0 };
            while !output.is_empty() {
                let (image, top) = (line / image_height, line % image_height);
                if std::mem::replace(&mut band.image, image) != image {
                    held.iter_mut().for_each(|held| held.lines = 0..0);
                }
                let count = height.min(image_height - top).min(output.len() / line_len);
                let lines = output.split_off_mut(..count * line_len).expect("they were counted");
                band.compute(&self.stages, &mut held, top..top + count, lines);
                line += count;
            }
        });
    }
}

/// What one thread works with.
struct Band<'a> {
    cx: Context<'a>,
    values: &'a Operands<'a>,
    workspace: &'a mut [f32],
    image: usize,
}

impl Band<'_> {
    /// Computes some lines of the last of `stages`, once those before it hold what that needs.
    fn compute(&mut self, stages: &[Stage], held: &mut [Held], lines: Range<usize>, output: &mut [u8]) {
        let (stage, earlier) = stages.split_last().expect("there is a stage");
        let (Window { batch, y, .. }, image, values) = (stage.window, self.image, self.values);
        let part = |value: Value, height: usize, lines: &Range<usize>| {
            let whole = values.get::<u8>(value);
            let line_len = whole.len() / (batch * height);
            (value, &whole[(image * height + lines.start) * line_len..][..lines.len() * line_len])
        };
        let (needed, axis) = y.band(lines.clone());
        let mut listed: SmallVec<[_; 2]> = smallvec![match held.split_last_mut() {
            None => part(stage.input, y.input, &needed),
            Some((input, held)) => {
                let (line_len, kept) =
                    (earlier[earlier.len() - 1].line_len(), input.lines.end.saturating_sub(needed.start));
                let end = input.lines.len() * line_len;
                input.bytes.copy_within(end - kept * line_len..end, 0);
                if kept < needed.len() {
                    let room = &mut input.bytes[kept * line_len..needed.len() * line_len];
                    self.compute(earlier, held, needed.start + kept..needed.end, room);
                }
                input.lines = needed;
                (stage.input, &input.bytes[..input.lines.len() * line_len])
            }
        }];
        listed.extend(residual(&stage.node).map(|residual| part(residual, y.output, &lines)));
        let (window, values) = (Window { batch: 1, y: axis, ..stage.window }, Operands::Listed(&listed, Some(values)));
        stage.node.run_in(self.cx, Some(window), &values, self.workspace, output).expect("no data steers it");
        if let Some(then) = &stage.then {
            then.run(self.cx, &Operands::InPlace, &mut [], output).expect("no data steers it");
        }
    }
}
