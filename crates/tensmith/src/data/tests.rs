use tensmith_ir::{DType, Dim, Module, Shape, Signature, Tensor, TensorType};

use super::*;

const OPEN: i64 = -1;

type Input<'a> = (&'a str, &'a [i64]);
/// An input's shape, an array's, and the number and the shape of the calls that this makes.
type Division<'a> = (&'a [i64], &'a [usize], usize, &'a [usize]);

/// A model with these signatures, each a key and its inputs' names and shapes.
fn model(signatures: &[(&str, &[Input])]) -> Module {
    let mut module = tensmith_ir::text::parse("module {}", &[tensmith_ops::dialect]).unwrap();
    for (key, inputs) in signatures {
        let dim = |&size: &i64| if size == OPEN { Dim::Unknown } else { Dim::Fixed(size) };
        let types =
            inputs.iter().map(|(_, sizes)| TensorType::new(DType::F32, sizes.iter().map(dim).collect::<Shape>()));
        let function = module.add_function(*key, types.map(Into::into));
        function.finish(&mut module, []);
        let inputs = inputs.iter().map(|(name, _)| (*name).into()).collect();
        function.set_signatures(&mut module, &[Signature { key: (*key).into(), inputs, outputs: Vec::new() }]);
    }
    module
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_reals(DType::F32, shape, (0..shape.iter().product()).map(|index: usize| index as f64))
}

fn data(arrays: &[(&str, Tensor)]) -> Data {
    Data::from_arrays(arrays.iter().map(|(name, array)| (name.to_string(), array.clone())).collect())
}

fn refusal(data: &Data, module: &Module) -> String {
    data.bind(module).unwrap_err().to_string()
}

#[test]
fn arrays_divide_into_calls_that_hold_their_elements_in_order() {
    let cases: &[Division] = &[
        (&[1, 3], &[6, 3], 6, &[1, 3]),
        (&[1, 3], &[6, 1, 3], 6, &[1, 3]),
        (&[1, 3], &[3], 1, &[1, 3]),
        (&[OPEN, 3], &[6, 3], 6, &[1, 3]),
        (&[OPEN, 3], &[6, 2, 3], 6, &[2, 3]),
        (&[2, 3], &[6, 3], 3, &[2, 3]),
        (&[2, 3], &[6, 1, 3], 3, &[2, 3]),
        (&[2, 3], &[6, 2, 3], 6, &[2, 3]),
        (&[4, 3], &[6, 3], 2, &[4, 3]),
        (&[1, OPEN, 3], &[6, 3], 1, &[1, 6, 3]),
        (&[OPEN], &[6], 1, &[6]),
        (&[3], &[6, 3], 6, &[3]),
        (&[1], &[6], 6, &[1]),
        (&[], &[6], 6, &[]),
    ];
    let folder = tempfile::tempdir().unwrap();
    for &(input, shape, count, call) in cases {
        let (array, path) = (counting(shape), folder.path().join("samples.npz"));
        Arrays(vec![("x".into(), array.clone())]).write(&path).unwrap();
        let filed = Data::open(&[DataSource { name: None, path }], &Default::default()).unwrap();
        for data in [filed, data(&[("x", array.clone())])] {
            let feed = data.bind(&model(&[("main", &[("x", input)])])).unwrap();
            let calls: Vec<Tensor> = (0..feed.count(0)).flat_map(|index| feed.get(0, index).unwrap()).collect();
            assert_eq!((calls.len(), calls[0].shape()), (count, call), "{shape:?} for {input:?}");
            let fed: Vec<f64> = calls.iter().flat_map(Tensor::to_reals).collect();
            assert_eq!(fed, array.to_reals().into_iter().cycle().take(fed.len()).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_plain_name_feeds_the_signatures_that_it_fits_and_a_qualified_one_its_own() {
    let module = model(&[("a", &[("x", &[1, 3])]), ("b", &[("x", &[1, 3])]), ("c", &[("x", &[1, 4])])]);
    let feed = data(&[("x", counting(&[5, 3])), ("b/x", counting(&[2, 3]))]).bind(&module).unwrap();
    assert_eq!([0, 1, 2].map(|entry| feed.count(entry)), [5, 2, 0]);
}

#[test]
fn open_first_axes_that_differ_are_no_batch() {
    let module = model(&[("main", &[("nodes", &[OPEN, 3]), ("edges", &[OPEN, 2])])]);
    let feed = data(&[("nodes", counting(&[5, 3])), ("edges", counting(&[7, 2]))]).bind(&module).unwrap();
    assert_eq!(feed.get(0, 0).unwrap(), [counting(&[5, 3]), counting(&[7, 2])]);
}

#[test]
fn bad_data_is_refused_with_its_cause() {
    let module = model(&[("main", &[("x", &[1, 3]), ("y", &[1])])]);
    let (x, y) = (counting(&[4, 3]), counting(&[4]));
    let cases = [
        (vec![("x", counting(&[0, 3])), ("y", y.clone())], "it is empty"),
        (vec![("x", counting(&[4, 2])), ("y", y.clone())], "its shape is [4, 2]"),
        (vec![("x", x.clone()), ("y", counting(&[5]))], "4 for `x` and 5 for `y`"),
        (vec![("x", x.clone())], "inputs are `x`, `y`"),
        (vec![("x", x), ("y", y.clone()), ("labels", y)], "`labels`"),
        (vec![("x", counting(&[3]).broadcast(&[4, 3])), ("y", Tensor::zeros(DType::F32, &[4]))], "constant"),
        (vec![("x", Tensor::zeros(DType::F32, &[1, 3])), ("y", counting(&[1]))], "constant"),
        (
            vec![("x", Tensor::scalar(f32::NAN).broadcast(&[4, 3])), ("y", counting(&[4]))],
            "sample 0 of array `x` has a NaN",
        ),
    ];
    for (arrays, cause) in cases {
        let message = refusal(&data(&arrays), &module);
        assert!(message.contains(cause), "{message}");
    }
}
