//! A model as calls of kernels, with all else worked out.

use tensmith_ir::{DType, Diagnostic, Function, Module, Signature, Tensor};
use tensmith_lean::{Kernel, Memory, Span, cast_mut};

use crate::lower::Lowering;
use crate::storage::WORD;

/// A compiled function.
pub struct Program {
    /// What it takes.
    pub inputs: Vec<Edge>,
    /// What it gives.
    pub outputs: Vec<Edge>,
    pub(crate) body: Block,
    /// The weights and tables, in whole words.
    pub(crate) constants: Vec<u8>,
    pub(crate) arena_words: usize,
}

/// An input or an output.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Edge {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Its scale and its zero point, if it is quantized.
    pub quantization: Option<(f32, i32)>,
    pub(crate) span: Span<u8>,
}

pub(crate) type Block = Vec<Statement>;

pub(crate) enum Statement {
    /// With the layer and the op that it computes.
    Call(Box<dyn Kernel>, String),
    /// For the first run, and the first after a reset.
    Once(Block),
    Branch {
        condition: Span<u8>,
        then: Block,
        otherwise: Block,
    },
    /// `test` computes the condition ahead of each turn.
    Loop {
        test: Block,
        condition: Span<u8>,
        body: Block,
    },
}

impl Program {
    /// Compiles a function whose sizes are all fixed.
    ///
    /// # Errors
    ///
    /// Lists every op that has no kernel.
    pub fn new(module: &Module, function: Function, signature: &Signature) -> Result<Self, Vec<Diagnostic>> {
        // As in an assembler, the first pass finds what there is to place, and the second knows the addresses.
        let (_, offsets) = Lowering::run(module, function, signature, None)?;
        Ok(Lowering::run(module, function, signature, Some(offsets))?.0)
    }

    /// All the RAM that it needs but for the stack: the arena, and a word that says whether it has run.
    pub fn memory_bytes(&self) -> usize {
        (self.arena_words + 1) * WORD
    }

    /// The size of its weights and tables.
    pub fn constant_bytes(&self) -> usize {
        self.constants.len()
    }

    /// What its source would give for each of some calls in turn, or nothing for one with an index out of range.
    pub fn run(&self, calls: &[Vec<Tensor>]) -> Vec<Option<Vec<Tensor>>> {
        // Only the first run may assume anything of the arena, and it assumes nothing.
        let (mut constants, mut arena) = (vec![0; self.constants.len() / WORD], vec![u64::MAX / 3; self.arena_words]);
        cast_mut(&mut constants).copy_from_slice(&self.constants);
        let call = |(at, inputs): (usize, &Vec<Tensor>)| {
            let mut memory = Memory::new(&constants, &mut arena);
            self.inputs.iter().zip(inputs).for_each(|(edge, input)| input.write_bytes(memory.get_mut(edge.span)));
            execute(&self.body, &mut memory, at == 0);
            let output =
                |edge: &Edge| Tensor::from_bytes(edge.dtype, &edge.shape, memory.get(edge.span).to_vec().into()).ok();
            self.outputs.iter().map(output).collect::<Option<_>>().filter(|_| !memory.is_misindexed)
        };
        calls.iter().enumerate().map(call).collect()
    }
}

fn execute(block: &Block, memory: &mut Memory, is_first: bool) {
    for statement in block {
        match statement {
            Statement::Call(kernel, _) => kernel.run(memory),
            Statement::Once(block) if is_first => execute(block, memory, is_first),
            Statement::Once(_) => {}
            Statement::Branch { condition, then, otherwise } => {
                execute(if memory.holds(*condition) { then } else { otherwise }, memory, is_first);
            }
            Statement::Loop { test, condition, body } => loop {
                execute(test, memory, is_first);
                if !memory.holds(*condition) {
                    break;
                }
                execute(body, memory, is_first);
            },
        }
    }
}
