use tensmith_ir::{DType, ElementType, QuantType};

use super::*;

/// A model of one matrix, whose layers each multiply by a vector, or round to the type that they are given.
fn chain(layers: &[(&str, &str)]) -> Module {
    let mut text = String::from("func.func @main(%v0: !t) -> !t {\n");
    for (at, (name, what)) in layers.iter().enumerate() {
        let (op, operand, next) = if what.starts_with('!') {
            text += &format!("%q{at} = \"tfl.quantize\"(%v{at}) {{to = {what}}} : (!t) -> tensor<16x2x{what}>\n");
            text += &format!("%r{at} = \"tfl.dequantize\"(%q{at}) : (tensor<16x2x{what}>) -> !t\n");
            ("1.0", format!("%r{at}"), at + 1)
        } else {
            (*what, format!("%v{at}"), at + 1)
        };
        text += &format!("%c{at} = arith.constant dense<{op}> : tensor<2xf32>\n");
        text += &format!("%v{next} = \"tfl.mul\"({operand}, %c{at}) : (!t, tensor<2xf32>) -> !t loc(\"{name}\")\n");
    }
    text += &format!("return %v{} : !t\n}}", layers.len());
    let text = text.replace("!t", "tensor<16x2xf32>");
    let mut module =
        tensmith_ir::text::parse(&text, &[tensmith_ops::dialect]).unwrap_or_else(|error| panic!("{error}"));
    crate::model::imply_signature(&mut module, "test".as_ref()).unwrap();
    module
}

fn errors(reference: &[(&str, &str)], other: &[(&str, &str)]) -> Vec<LayerError> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut call = || (0, vec![Tensor::from_vec(&[16, 2], (0..32).map(|_| random.f32() * 2.0 - 1.0).collect())]);
    layer_errors(&chain(reference), &chain(other), &Vec::from_iter((0..20).map(|_| call())), true).unwrap()
}

const PLAIN: [(&str, &str); 4] = [("a", "1.0"), ("b", "1.0"), ("c", "1.0"), ("d", "1.0")];

#[test]
fn an_error_is_one_layers_own_and_accumulates_in_the_rest() {
    let layers = errors(&PLAIN, &[PLAIN[0], ("b", "!quant.uniform<i8:f32, 0.1>"), PLAIN[2], PLAIN[3]]);
    let summary: Vec<_> =
        layers.iter().map(|row| (row.own_sqnr.round(), row.accumulated_sqnr.round(), row.worst)).collect();
    // Uniform values from -1 to 1 have an energy of 1/3, and their rounding one of 0.1² / 12.
    assert_eq!(summary, [(200.0, 200.0, false), (26.0, 26.0, true), (200.0, 26.0, false), (200.0, 26.0, false)]);
}

#[test]
fn rescaled_channels_are_no_error() {
    let layers = errors(&PLAIN, &[("a", "[4.0, 0.5]"), PLAIN[1], ("c", "[0.25, 2.0]"), PLAIN[3]]);
    assert_eq!(layers.iter().map(|row| row.rescaled).collect::<Vec<_>>(), [true, true, false, false]);
    assert!(layers.iter().all(|row| row.own_sqnr > 100.0 && row.accumulated_sqnr > 100.0), "{layers:?}");
}

#[test]
fn rescaled_channels_are_found_behind_a_layer_that_is_noise() {
    let other = [("a", "!quant.uniform<i8:f32, 9.0>"), ("b", "[4.0, 0.5]"), PLAIN[2], ("d", "[0.25, 2.0]")];
    let layers = errors(&PLAIN, &other);
    let marks: Vec<_> = layers.iter().map(|row| (row.worst, row.rescaled)).collect();
    assert_eq!(marks, [(true, false), (false, true), (false, true), (false, false)]);
}

#[test]
fn an_output_is_never_excused_as_rescaled() {
    let layers = errors(&PLAIN[..1], &[("a", "2.0")]);
    assert_eq!((layers[0].rescaled, layers[0].own_sqnr), (false, 0.0));
}

#[test]
fn fidelity_reads_quantized_scores_as_real_numbers() {
    let (floats, mut fidelity) = (DType::F32.into(), Fidelity::default());
    let quantized = ElementType::Quantized(QuantType::new(DType::I8, None, vec![0.5], vec![10]).into());
    let expected = Tensor::from_vec(&[2, 2], vec![3f32, 0.0, 0.0, 1.0]);
    fidelity.add((&expected, &floats), (&Tensor::from_vec(&[2, 2], vec![16i8, 10, 10, 10]), &quantized));
    assert_eq!((fidelity.sqnr(), fidelity.top1()), (10.0, Some(0.5)));
    fidelity.add((&expected, &floats), (&Tensor::scalar(f32::NAN).broadcast(&[2, 2]), &floats));
    assert_eq!(fidelity.sqnr(), -Fidelity::EXACT);
}
