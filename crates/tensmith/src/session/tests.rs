use tensmith_ops::{AssignVariable, Emit, ReadVariable};

use super::*;
use crate::DType;

fn floats<const N: usize>(values: [f32; N]) -> Tensor {
    Tensor::vector(values)
}

/// A running sum, its input, and the op that updates it.
fn counter() -> (Session, Value, Value, Vec<Target>) {
    let mut session = Session::new(Options::default()).unwrap();
    let (x, handle) =
        (session.input("x", DType::F32, &[Some(2)]), session.variable("sum", floats([1.0, 2.0])).unwrap());
    let ((), update) = session
        .build_with_effects("update", |b| {
            let old = b.emit(ReadVariable { handle })?;
            let value = b.add(old, x)?;
            b.emit_all(AssignVariable { handle, value }).map(drop)
        })
        .unwrap();
    let sum = session.build("read", |b| b.emit(ReadVariable { handle })).unwrap();
    (session, x, sum, update)
}

#[test]
fn state_changes_only_by_targets_and_outlasts_an_extension() {
    let (mut session, x, sum, update) = counter();
    let feeds = [(x, floats([10.0, 20.0]))];
    assert_eq!(session.run(&[], &[sum], &[]).unwrap(), [floats([1.0, 2.0])]);
    assert_eq!(session.run(&feeds, &[sum], &update).unwrap(), [floats([11.0, 22.0])]);
    let doubled = session.build("doubled", |b| b.mul(sum, 2.0)).unwrap();
    assert_eq!(session.run(&[], &[doubled], &[]).unwrap(), [floats([22.0, 44.0])]);
    assert_eq!(session.fork().run(&[], &[doubled], &[]).unwrap(), [floats([2.0, 4.0])]);
    assert_eq!(session.run(&[(sum, floats([3.0, 4.0]))], &[doubled], &[]).unwrap(), [floats([6.0, 8.0])]);
    assert!(session.run(&[], &[], &update).unwrap_err().to_string().contains("needs `x`"));
}

#[test]
fn an_export_starts_from_the_present_state_each_time() {
    let (mut session, x, sum, update) = counter();
    let (folder, ones) = (tempfile::tempdir().unwrap(), floats([1.0, 1.0]));
    session.run(&[(x, ones.clone())], &[], &update).unwrap();
    let (mut model, feed) = (session.export(&[x], &[("y", sum)], &update).unwrap(), Arrays(vec![("x".into(), ones)]));
    for (round, expected) in [[3.0, 4.0], [4.0, 5.0]].into_iter().enumerate() {
        let path = folder.path().join(format!("{round}.tflite"));
        model.convert(&path, &Default::default(), &mut |_| {}).unwrap();
        let mut loaded = Session::open(path.as_path(), &Default::default(), Options::default()).unwrap();
        assert_eq!(loaded.call(None, &feed).unwrap().get("y"), Some(&floats(expected)));
        let [x, y] = ["x", "y"].map(|name| loaded.tensor(name).unwrap());
        model = loaded.export(&[x], &[("y", y)], &loaded.effects()).unwrap();
    }
}

#[test]
fn a_layer_that_fails_leaves_nothing() {
    let (mut session, x, ..) = counter();
    let known = session.tensors();
    let error = session.build("bad", |b| b.add(x, 1.0).and_then(|y| b.reshape(y, &[Dim::Fixed(3)]))).unwrap_err();
    assert!(error.to_string().starts_with("cannot add `bad`"));
    assert_eq!(session.tensors(), known);
}

#[test]
fn any_cut_of_a_random_graph_gives_what_the_whole_does() {
    for seed in 0..20 {
        let (mut random, mut session) = (fastrand::Rng::with_seed(seed), Session::new(Options::default()).unwrap());
        let mut values = vec![session.input("x", DType::I32, &[None])];
        let mut expected = vec![random.i32(-9..9)];
        for layer in 0..12 {
            let [a, b] = [(); 2].map(|()| random.usize(..values.len()));
            values.push(session.build(&layer.to_string(), |builder| builder.sub(values[a], values[b])).unwrap());
            expected.push(expected[a] - expected[b]);
            let [fed, fetched] = [random.usize(1..values.len()), random.usize(..values.len())];
            let feeds = [0, fed].map(|at| (values[at], Tensor::vector([expected[at]])));
            assert_eq!(session.run(&feeds, &[values[fetched]], &[]).unwrap(), [Tensor::vector([expected[fetched]])]);
        }
    }
}
