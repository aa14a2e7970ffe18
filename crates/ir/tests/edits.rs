//! Use lists under edits, the rewriter's undoing, and the verifier's refusals.

use fastrand::Rng;
use tensmith_ir::rewrite::{Decline, attempt};
use tensmith_ir::{Module, NewOp, OpName, Position, Tensor, Use, Value, text, verify};

fn function(body: &str) -> Module {
    text::parse(&format!("func.func @f(%x: tensor<f32>) {{ {body} }}"), &[]).unwrap()
}

fn reader(module: &Module, operands: Vec<Value>) -> NewOp {
    let ty = module.ty(operands[0]).clone();
    NewOp::new(OpName::resolve("other.op", &[])).operands(operands).results([ty])
}

fn assert_use_lists_match_operands(module: &Module) {
    let ops = module.walk(module.body());
    let arguments = module.functions().flat_map(|function| module.arguments(function.body));
    for &value in ops.iter().flat_map(|&op| module[op].results()).chain(arguments) {
        let reads = ops.iter().flat_map(|&op| module[op].operands().iter().enumerate().map(move |read| (op, read)));
        let mut expected: Vec<_> =
            reads.filter(|(_, (_, read))| **read == value).map(|(op, (at, _))| (op, at)).collect();
        let mut listed: Vec<_> = module.uses(value).iter().map(|at| (at.op, at.operand as _)).collect();
        expected.sort();
        listed.sort();
        assert_eq!(listed, expected, "{module}");
    }
}

#[test]
fn use_lists_follow_random_edits() {
    for seed in 0..40 {
        let (mut module, mut rng) = (function("return"), Rng::with_seed(seed));
        let body = module.function("f").unwrap().body;
        for _ in 0..60 {
            let ops: Vec<_> = module.ops(body).collect();
            let (ahead, &[op, ..]) = ops.split_at(rng.usize(..ops.len())) else { unreachable!() };
            let defined = ahead.iter().flat_map(|&op| module[op].results());
            let visible: Vec<Value> = module.arguments(body).iter().chain(defined).copied().collect();
            let values: Vec<Value> = (0..rng.usize(1..4)).map(|_| visible[rng.usize(..visible.len())]).collect();
            match (rng.u8(..8), module[op].results()) {
                (0, [_]) => module.replace(op, &values[..1]),
                (1, &[result]) => module.replace_uses(result, values[0]),
                (2, [_]) if module.is_unused(op) => module.erase(op),
                (3, _) => module.set_operands(op, values),
                (4, [_]) => {
                    let operand = rng.usize(..module[op].operands().len()) as _;
                    module.set_operand(Use { op, operand }, values[0]);
                }
                _ => _ = module.insert(Position::Before(op), reader(&module, values)),
            }
            assert_use_lists_match_operands(&module);
        }
        verify(&module).unwrap();
    }
}

#[test]
fn a_declined_rewrite_leaves_no_debris() {
    let mut module = function(r#"%y = "other.op"(%x) : (tensor<f32>) -> tensor<f32> return"#);
    let (before, body) = (module.to_string(), module.function("f").unwrap().body);
    let (root, x) = (module.ops(body).next().unwrap(), module.arguments(body)[0]);
    let outcome = attempt(&mut module, root, |rw| {
        let constant = rw.constant(Tensor::scalar(1.0_f32));
        let op = reader(rw, vec![x, constant, x]);
        rw.insert(op);
        Err(Decline::Because("it thought better"))
    });
    assert_eq!(outcome, Err(Decline::Because("it thought better")));
    assert_eq!(module.to_string(), before);
    assert_use_lists_match_operands(&module);
}

fn assert_refused(module: &Module, cause: &str) {
    let faults = verify(module).expect_err(cause);
    assert!(faults.iter().any(|fault| fault.to_string().contains(cause)), "{faults:?}");
}

#[test]
fn the_verifier_refuses_bad_calls_and_terminators() {
    for (body, cause) in [
        ("call @absent() : () -> () return", "no function `absent`"),
        ("call @f() : () -> () return", "`f` takes 1 values and gives 0"),
        (r#""func.return"() : () -> () return"#, "not the last op"),
    ] {
        assert_refused(&function(body), cause);
    }
}

#[test]
fn the_verifier_refuses_edits_that_break_a_module() {
    let valid = function(
        r#"%c = arith.constant dense<1> : tensor<i32>
        "other.op"(%c) ({ %inner = "other.op"() : () -> tensor<i32> }) : (tensor<i32>) -> ()
        return"#,
    );
    verify(&valid).unwrap();
    let body = valid.function("f").unwrap().body;
    let [constant, outer, inner, end] = valid.walk(body)[..] else { panic!("{valid}") };
    let after = |edit: &dyn Fn(&mut Module), cause| {
        let mut module = valid.clone();
        edit(&mut module);
        assert_refused(&module, cause);
    };
    after(&|module| module.move_op(outer, Position::Before(constant)), "not defined ahead");
    after(&|module| module.set_operands(end, [valid[inner].results()[0]]), "not defined ahead");
    after(&|module| module.erase(end), "no terminator");
    let float = valid.ty(valid.arguments(body)[0]);
    after(&|module| module.set_type(valid[constant].results()[0], float.clone()), "not its result's type");
}
