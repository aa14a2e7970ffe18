//! Programs against the reference evaluator, on the seeded random graphs that the runtime is tested on.

#[allow(dead_code)]
#[path = "../../runtime/tests/random_graphs/draw.rs"]
mod draw;
#[path = "../../runtime/tests/random_graphs/quantize.rs"]
mod quantize;

use std::collections::{BTreeMap, HashMap};

use tensmith_codegen::Program;
use tensmith_ir::{DType, Diagnostic, Function, Location, Module, OpId, Signature, Tensor, Value};
use tensmith_ops::{Executor, Interpreter};

use self::quantize::{computing_ops, moves, quantized};

type Known = HashMap<Value, Tensor>;

/// A graph, and what each of its values is.
struct Subject {
    module: Module,
    function: Function,
    known: Known,
}

impl Subject {
    /// The results of ops that do not compile become inputs.
    fn new((mut module, function, input): (Module, Function, Tensor)) -> Self {
        let ops = computing_ops(&module, function);
        ops.iter().enumerate().for_each(|(at, &op)| module.set_location(op, Location::named(at.to_string())));
        let mut subject = Self { known: Known::from([(module.arguments(function.body)[0], input)]), module, function };
        for &op in &ops {
            let results = subject.reference(op);
            subject.known.extend(subject.module[op].results().iter().copied().zip(results));
        }
        for fault in subject.compile().err().unwrap_or_default() {
            let (op, module) = (ops[fault.location.to_string().parse::<usize>().unwrap()], &mut subject.module);
            let results = module[op].results().to_vec();
            if module.is_unused(op) {
                module.erase(op);
                continue;
            }
            let inputs =
                Vec::from_iter(results.iter().map(|&it| module.add_argument(function.body, module.ty(it).clone())));
            results
                .iter()
                .zip(&inputs)
                .for_each(|(result, &input)| drop(subject.known.insert(input, subject.known[result].clone())));
            module.replace(op, &inputs);
        }
        subject
    }

    fn tensor(&self, value: &Value) -> Tensor {
        self.module.constant(*value).unwrap_or_else(|| &self.known[value]).clone()
    }

    fn reference(&self, op: OpId) -> Vec<Tensor> {
        let operands = Vec::from_iter(self.module[op].operands().iter().map(|operand| self.tensor(operand)));
        Interpreter::default().run_op(&self.module, op, &operands).unwrap()
    }

    fn compile(&self) -> Result<Program, Vec<Diagnostic>> {
        let (module, body) = (&self.module, self.function.body);
        let [inputs, outputs] =
            [module.arguments(body), module.yielded(body)].map(|edges| vec!["edge".into(); edges.len()]);
        Program::new(module, self.function, &Signature { key: "main".into(), inputs, outputs })
    }

    /// Runs it twice, with these as its outputs.
    fn run(&mut self, outputs: &[Value]) -> Vec<Tensor> {
        let body = self.function.body;
        self.module.set_operands(self.module.terminator(body).unwrap(), outputs.iter().copied());
        let inputs = Vec::from_iter(self.module.arguments(body).iter().map(|input| self.tensor(input)));
        let [first, second] = self.compile().unwrap().run(&[inputs.clone(), inputs]).try_into().unwrap();
        assert!(first == second);
        first.unwrap()
    }

    /// In steps. TFLite Micro's ways with these are not the reference's, and the tests in Python hold them to those.
    fn tolerance(&self, op: OpId, storage: DType, expected: &[f64]) -> f64 {
        match (&self.module[op].name()[4..], storage) {
            (_, DType::F32) => 1e-4 * expected.iter().fold(1.0, |peak, x| x.abs().max(peak)),
            _ if moves(&self.module, op) => 0.0,
            ("conv_2d" | "depthwise_conv_2d" | "transpose_conv" | "add" | "sub" | "mul" | "average_pool_2d", _) => 0.0,
            // It places its samples to a thousandth of a pixel, and that error adds up along a row.
            ("resize_bilinear", _) => 0.02 * f64::from(1 << (8 * storage.width())),
            ("squared_difference", DType::I16) => 0.01 * 32768.0,
            ("softmax", DType::I16) => 0.003 * 32768.0,
            _ => 1.0,
        }
    }
}

#[test]
fn each_op_agrees_with_the_reference_wherever_its_tensors_lie() {
    let mut counts = BTreeMap::<_, usize>::new();
    for (seed, storage) in (0..300).zip([DType::F32, DType::I8, DType::I16].into_iter().cycle()) {
        let model = draw::random_model(seed);
        let Some(model) = (if storage == DType::F32 { Some(model) } else { quantized(model, seed, storage) }) else {
            continue;
        };
        let mut subject = Subject::new(model);
        let (ops, own) =
            (computing_ops(&subject.module, subject.function), subject.module.yielded(subject.function.body).to_vec());
        // With few outputs, tensors share memory. With all of them as outputs, none do.
        let shared = subject.run(&own);
        let all = Vec::from_iter(ops.iter().flat_map(|&op| subject.module[op].results()).copied());
        let apart = subject.run(&all);
        subject.known.extend(all.into_iter().zip(apart));
        assert!(own.iter().map(|value| subject.tensor(value)).eq(shared), "seed {seed}: sharing memory");
        for op in ops {
            let name = subject.module[op].name();
            for (expected, result) in subject.reference(op).iter().zip(subject.module[op].results()) {
                let (expected, actual) = (expected.to_reals(), subject.tensor(result).to_reals());
                let tolerance = subject.tolerance(op, storage, &expected);
                let wrong = expected.iter().zip(&actual).find(|(a, b)| !(0.0..=tolerance).contains(&(*a - *b).abs()));
                assert_eq!(wrong, None, "seed {seed}: {name} in {storage}");
            }
            *counts.entry((name[4..].to_owned(), storage.to_string())).or_default() += 1;
        }
    }
    for name in
        "add average_pool_2d batch_matmul conv_2d depthwise_conv_2d fully_connected mean pad transpose_conv".split(' ')
    {
        for storage in [DType::F32, DType::I8, DType::I16] {
            assert!(counts.get(&(name.into(), storage.to_string())) >= Some(&3), "few of {name} in {storage} compile");
        }
    }
}
