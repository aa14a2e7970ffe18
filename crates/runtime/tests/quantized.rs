//! Quantized ops that random graphs do not draw, against the reference evaluator.

use tensmith_ir::{Tensor, text};
use tensmith_ops::{Executor, Interpreter, Rounding};
use tensmith_runtime::{Options, Session};

const BYTES: &str = "!quant.uniform<i8:f32, 0.125:-7>";
const UNSIGNED: &str = "!quant.uniform<u8:f32, 0.25:100>";
const WORDS: &str = "!quant.uniform<i16:f32, 0.001>";

/// Runs a function both ways, and gives the results on which they agree to the bit.
fn agreed(source: &str, inputs: &[Tensor]) -> Vec<Tensor> {
    let module = text::parse(source, &[tensmith_ops::dialect]).unwrap();
    let (function, mut reference) = (module.function("main").unwrap(), Interpreter::default());
    reference.state().rounding = Rounding::Float;
    let expected = reference.call(&module, function, inputs).unwrap();
    assert_eq!(Session::new(module, Options::default()).unwrap().run(function, inputs).unwrap(), expected);
    expected
}

#[test]
fn conversions_round_ties_to_even_and_saturate() {
    let source = format!(
        r#"func.func @main(%x: tensor<7xf32>) -> (tensor<7x{BYTES}>, tensor<7x{WORDS}>, tensor<7xf32>) {{
          %a = "tfl.quantize"(%x) {{to = {BYTES}}} : (tensor<7xf32>) -> tensor<7x{BYTES}>
          %b = "tfl.quantize"(%a) {{to = {WORDS}}} : (tensor<7x{BYTES}>) -> tensor<7x{WORDS}>
          %c = "tfl.quantize"(%a) {{to = {UNSIGNED}}} : (tensor<7x{BYTES}>) -> tensor<7x{UNSIGNED}>
          %d = "tfl.dequantize"(%c) : (tensor<7x{UNSIGNED}>) -> tensor<7xf32>
          return %a, %b, %d : tensor<7x{BYTES}>, tensor<7x{WORDS}>, tensor<7xf32>
        }}"#
    );
    let input = Tensor::vector([0.0625, 0.1875, -0.3125, 0.375, 1e9, f32::NEG_INFINITY, f32::NAN]);
    assert_eq!(agreed(&source, &[input])[0], Tensor::vector([-7_i8, -5, -9, -4, 127, -128, -128]));
}

#[test]
fn a_bias_may_need_more_than_32_bits() {
    let (weights, bias) = ("tensor<2x2x!quant.uniform<i8:f32, 1.0e-6>>", "tensor<2x!quant.uniform<i64:f32, 1.0e-9>>");
    let source = format!(
        r#"func.func @main(%x: tensor<1x2x{WORDS}>) -> tensor<1x2x{WORDS}> {{
          %w = "arith.constant"() {{value = dense<[[127, 127], [-128, 0]]> : tensor<2x2xi8>}} : () -> {weights}
          %b = "arith.constant"() {{value = dense<[20000000000, -9000000000]> : tensor<2xi64>}} : () -> {bias}
          %y = "tfl.fully_connected"(%x, %w, %b) : (tensor<1x2x{WORDS}>, {weights}, {bias}) -> tensor<1x2x{WORDS}>
          return %y : tensor<1x2x{WORDS}>
        }}"#
    );
    let input = Tensor::vector([i16::MAX; 2]).reshaped(&[1, 2]);
    assert_eq!(agreed(&source, &[input]), [Tensor::vector([20008_i16, -9004]).reshaped(&[1, 2])]);
}

#[test]
fn each_row_of_an_embedding_has_its_own_scale() {
    let table = "tensor<3x2x!quant.uniform<i8:f32:0, {0.5, 2.0, 0.25}>>";
    let source = format!(
        r#"func.func @main(%ids: tensor<3xi32>) -> tensor<3x2xf32> {{
          %table = "arith.constant"() {{value = dense<[[1, 2], [3, 4], [-5, 6]]> : tensor<3x2xi8>}} : () -> {table}
          %rows = "tfl.embedding_lookup"(%ids, %table) : (tensor<3xi32>, {table}) -> tensor<3x2xf32>
          return %rows : tensor<3x2xf32>
        }}"#
    );
    let expected = Tensor::vector([-1.25_f32, 1.5, 0.5, 1.0, -1.25, 1.5]).reshaped(&[3, 2]);
    assert_eq!(agreed(&source, &[Tensor::vector([2, 0, 2])]), [expected]);
}
