//! A model that is shared out among random devices gives what it gave whole, also where it has state.

use fastrand::Rng;
use tensmith_ir::{Builder, DType, ElementType, Function, Module, Position, Signature, Tensor, TensorType, Value};
use tensmith_ops::*;
use tensmith_target::{Device, Placement, Target, finish, legalize, litert};

use super::{erase_dead_ops, run_in, sample, save};

const OPS: &[&str] =
    &["add", "mul", "tanh", "abs", "concatenation", "slice", "transpose", "fully_connected", "softmax"];

fn device(random: &mut Rng, name: usize) -> Device {
    let (work, transfer, byte) = (random.f64(), random.f64() * 20.0, random.f64() / 20.0);
    let names = Vec::from_iter(OPS.iter().copied().filter(|_| random.u8(..4) > 0)).join(" ");
    let costs = format!("[costs]\nwork = {work:?}\ntransfer = {transfer:?}\nbyte = {byte:?}");
    let row = format!("[[op]]\nnames = '{names}'\ntypes = 'float32'\nneeds = ['unit_beta']");
    format!("version = 1\nname = 'device {name}'\n{costs}\n{row}").parse().unwrap()
}

/// Ops on matrices of one shape, which read and assign a variable now and then.
fn graph(random: &mut Rng, input: &Tensor) -> (Module, Function) {
    let mut module = Module::default();
    let function = module.add_function("main", [input.ty().into()]);
    let (mut values, mut b) =
        (module.arguments(function.body).to_vec(), Builder::new(&mut module, Position::End(function.body)));
    let resource = ElementType::Resource(Some(input.ty().into()));
    let handle = b.emit(VarHandle { name: "state".into(), initial_value: Some(input.clone()), resource }).unwrap();
    for _ in 0..24 {
        let [x, y] = [(); 2].map(|()| values[random.usize(values.len().saturating_sub(6)..values.len())]);
        let next = match random.u8(..10) {
            0 => b.add(x, y),
            1 => b.mul(x, y),
            2 => b.unary(UnaryKind::Tanh, x),
            3 => b.unary(UnaryKind::Abs, x),
            4 => b.transpose(x, &[1, 0]),
            5 => b.emit(Softmax { input: x, beta: 0.5 }),
            6 => b.compute([x, y], |[x, y]| Ok(x.graph.concat(&[x, y], 0).slice(0, 2.0, 4.0))),
            7 => {
                let weights = b.constant(input.scaled(&Tensor::scalar(0.1f32)));
                b.emit(FullyConnected { input: x, weights, bias: None, keep_dims: false, activation: Activation::None })
            }
            8 => b.emit_all(AssignVariable { handle, value: x }).map(|_| y),
            _ => b.emit(ReadVariable { handle }),
        };
        values.push(next.unwrap());
    }
    let results: Vec<Value> =
        values.split_off(22).into_iter().map(|it| b.unary(UnaryKind::Tanh, it).unwrap()).collect();
    function.finish(&mut module, results);
    let outputs = ["0", "1", "2"].map(Into::into).into();
    function.set_signatures(&mut module, &[Signature { key: "main".into(), inputs: vec!["0".into()], outputs }]);
    (module, function)
}

fn target(devices: &[Device]) -> Target {
    litert().delegating(devices, devices.iter().map(|device| litert().on(device, false)).collect(), true)
}

#[test]
fn parts_give_what_the_whole_does() {
    let (folder, inputs, mut parts) = (tempfile::tempdir().unwrap(), [sample(DType::F32, &[4, 4], 5)], 0);
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let ((mut module, function), devices) = (graph(random, &inputs[0]), [0, 1, 2].map(|name| device(random, name)));
        let calls = |module: &Module| {
            let mut interpreter = Interpreter::default();
            [(); 3].map(|()| interpreter.call(module, function, &inputs).unwrap())
        };
        let (expected, target) = (calls(&module), target(&devices[..random.usize(1..=3)]));
        legalize(&mut module, &target).unwrap();
        erase_dead_ops(&mut module, function);
        finish(&mut module).unwrap();
        Placement::new(&module, &target).outline(&mut module);
        tensmith_ir::verify(&module).unwrap();
        assert_eq!(calls(&module), expected, "seed {seed}");
        for part in module.ops(function.body).filter_map(|op| module.view::<Composite>(op)) {
            let table = litert().on(devices.iter().find(|it| part.name.ends_with(&it.name)).unwrap(), false);
            assert!(module.ops(part.decomposition).all(|op| table.misfit(&module, op).is_none()), "seed {seed}");
            parts += 1;
        }
        save(&folder.path().join(seed.to_string()), &module, &inputs, &expected[0]);
    }
    assert!(parts > 300, "there were only {parts} parts");
    run_in("litert", folder.path(), 0.0);
}

#[test]
fn an_island_leaves_its_device_when_its_transfers_cost_more_than_it_saves() {
    for (transfer, wanted) in [(100.0, 1), (1000.0, 0)] {
        let mut module = Module::default();
        let function = module.add_function("main", [TensorType::new(DType::F32, &[100usize][..]).into()]);
        let (x, mut b) = (module.arguments(function.body)[0], Builder::new(&mut module, Position::End(function.body)));
        let y = (0..5).fold(x, |so_far, _| b.unary(UnaryKind::Tanh, so_far).unwrap());
        function.finish(&mut module, [y]);
        let file = format!(
            "version = 1\nname = 'npu'\ncosts.transfer = {transfer:?}\nop = [{{ names = 'tanh', types = 'float32' }}]"
        );
        assert_eq!(Placement::new(&module, &target(&[file.parse().unwrap()])).parts(&module), [wanted]);
    }
}
