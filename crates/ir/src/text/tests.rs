//! Round trips of written and of generated modules, and the positions of errors.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{DTYPES, parse};
use crate::*;

const CANONICAL: &str = r#"module @m attributes {flag, tf.versions = {producer = 1 : i32}} {
  func.func private @declared(tensor<*xf32>, !other.token) -> (i1, index)
  func.func @main(%arg0: tensor<?x?x4xf32, #tensmith.sizes<s0, ?>> {a.name = "x"}) -> (tensor<2xi1> {a.name = "y"}) attributes {b = [1, 2 : i8], c = array<i32: -1, 2>} {
    %cst = arith.constant dense<[[1.2345678, 0xFF800000], [1.000000e-10, -0.000000e+00]]> : tensor<2x2xf32>
    %cst_0 = "arith.constant"() {value = dense<-3> : tensor<2xi8>} : () -> tensor<2x!quant.uniform<i8<-127:127>:f32:0, {5.000000e-01, 2.500000e-01:-1}>>
    %0:2 = "a.loop"(%cst) ({
    ^bb0(%arg1: tensor<!tf_type.resource<tensor<3xf16>>>):
      "a.yield"(%arg1, %cst) {"odd name" = @"odd symbol"} : (tensor<!tf_type.resource<tensor<3xf16>>>, tensor<2x2xf32>) -> ()
    }, {
    }) {kind = #a.kind<"b>", (i32) -> i8>, shape = #tf_type.shape<1x?>, z = dense<(1.000000e+00,-2.000000e+00)> : tensor<complex<f32>>} : (tensor<2x2xf32>) -> (none, tensor<2xi1>)
    call @declared(%0#0) : (none) -> ()
    return %0#1 : tensor<2xi1>
  }
}
"#;

#[test]
fn canonical_text_prints_as_it_is() {
    assert_eq!(parse(CANONICAL, &[]).unwrap().to_string(), CANONICAL);
}

/// The last three ops are not what their custom forms would read as, and so keep the generic one.
const TENSORFLOW: &str = r#"module {
  func.func @f(%arg0: tensor<f32>, %arg1: tensor<i1>) {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.Cast"(%arg0) <{Truncate = false}> {device = ""} : (tensor<f32>) -> tensor<f32>
      %outputs_0:2, %control_1 = tf_executor.island(%control) {
        %7 = tfl.add %arg0, %outputs {fused_activation_function = "NONE"} : tensor<f32>
        %8 = tfl.less(%7, %7) {tac.device = "CPU"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
        tf_executor.yield %7, %8 : tensor<f32>, tensor<i1>
      }
      %output, %control_2 = tf_executor.Enter %outputs frame "loop" parallel_iterations 2 constant : tensor<f32>
      %output_3, %token, %control_4 = tf_executor.NextIteration.Source : tensor<f32>
      %output_5, %value_index, %control_6 = tf_executor.Merge %output, %output_3 : tensor<f32>
      %falseOutput, %trueOutput, %control_7 = tf_executor.Switch %output_5, %arg1, %control_1 : tensor<f32> {T = f32}
      %outputs_8:3, %control_9 = tf_executor._SwitchN %arg0, %value_index of 3 (%control) : tensor<f32>
      %output_10, %control_11 = tf_executor.Exit %falseOutput : (tensor<f32>) -> (tensor<*xf32>, !tf_executor.control)
      %6 = tf_executor.ControlTrigger %control, %control_7
      tf_executor.NextIteration.Sink[%token] %trueOutput, %6 : tensor<f32>
      tf_executor.fetch %outputs, %6 : tensor<f32>, !tf_executor.control
    }
    %1:2 = tf_device.replicate([%arg0, %0] as %arg2: tensor<f32>, %arg1 as %arg3: tensor<i1>) {n = 2 : i32} {
      tf_device.return %arg2 : tensor<f32>
    }
    %2 = tf_mlrt.tf_map_fn(%0) {body_fn = @f} : (tensor<f32>) -> tensor<f32>
    %3 = "tf_executor.ControlTrigger"() : () -> i1
    %4 = "tf_executor.graph"() ({
      tf_executor.fetch
    }) : () -> i1
    %5 = "tf_device.replicate"() ({
      tf_device.return
    }) {n = 2 : i32} : () -> i1
    return
  }
}
"#;

#[test]
fn tensorflows_forms_print_as_they_are() {
    let module = parse(TENSORFLOW, &[]).unwrap();
    assert_eq!(module.to_string(), TENSORFLOW);
    let located = format!("{module:#}");
    assert_eq!(format!("{:#}", parse(&located, &[]).unwrap()), located);
}

#[test]
fn other_spellings_print_canonically() {
    let source = r#"
        !row = tensor<2xi16>  // A comment.
        #half = 5.000000e-01 : f16
        "func.func"() <{function_type = (!row) -> !row, sym_name = "f"}> ({
        ^entry(%x: !row loc("x")):
          %a, %b = "a.op"(%x) <{p = #half}> {q = #a.of<  // Another.
              !row>, r = dense<"0x0100FFFF"> : !row} : (!row) -> (!row, i1) loc(#late)
          return %a : !row
        }) : () -> () loc(callsite("f.py":3:4 to :9 at unknown))
        #late = loc(fused<"x">["layer/op"("f.py":1:1), unknown])
    "#;
    let expected = r#"module {
  func.func @f(%arg0: tensor<2xi16>) -> tensor<2xi16> {
    %0:2 = "a.op"(%arg0) {p = 5.000000e-01 : f16, q = #a.of< tensor<2xi16>>, r = dense<[1, -1]> : tensor<2xi16>} : (tensor<2xi16>) -> (tensor<2xi16>, i1) loc("layer/op")
    return %0#0 : tensor<2xi16> loc("input":8:11)
  } loc("f.py":3:4)
} loc(unknown)
"#;
    assert_eq!(format!("{:#}", parse(source, &[]).unwrap()), expected);
}

/// Each custom form, and the generic one that it stands for.
#[test]
fn custom_forms_are_their_generic_ones() {
    let cases = [
        (
            "%0 = stablehlo.compare LT, %x, %x, FLOAT : (!t, !t) -> tensor<2xi1>",
            r#"%0 = "stablehlo.compare"(%x, %x) {compare_type = #stablehlo<comparison_type FLOAT>,
                comparison_direction = #stablehlo<comparison_direction LT>} : (!t, !t) -> tensor<2xi1>"#,
        ),
        (
            "%0 = mhlo.transpose %x, dims = [0] : (!t) -> !t",
            r#"%0 = "mhlo.transpose"(%x) {permutation = dense<0> : tensor<1xi64>} : (!t) -> !t"#,
        ),
        (
            "%0 = stablehlo.slice %x [0:2] : (!t) -> !t",
            r#"%0 = "stablehlo.slice"(%x) {start_indices = array<i64: 0>, limit_indices = array<i64: 2>,
                strides = array<i64: 1>} : (!t) -> !t"#,
        ),
        ("%0 = chlo.erf %x : !t -> !t", r#"%0 = "chlo.erf"(%x) : (!t) -> !t"#),
        ("%0 = quant.scast %x : !t to !t", r#"%0 = "quant.scast"(%x) : (!t) -> !t"#),
        ("%0 = tfl.add %x, %x {a} : !t", r#"%0 = "tfl.add"(%x, %x) {a} : (!t, !t) -> !t"#),
        (
            "%0 = stablehlo.while(%a = %x) : !t cond { stablehlo.return } do { stablehlo.return %a : !t }",
            r#"%0 = "stablehlo.while"(%x) ({^bb0(%a: !t): "stablehlo.return"() : () -> ()},
                {^bb0(%a: !t): "stablehlo.return"(%a) : (!t) -> ()}) : (!t) -> !t"#,
        ),
        (
            r#"%0, %done = tf_executor.island {%y = "tf.Neg"(%x) : (!t) -> !t tf_executor.yield %y : !t}"#,
            r#"%0:2 = "tf_executor.island"() ({%y = "tf.Neg"(%x) : (!t) -> !t
                "tf_executor.yield"(%y) : (!t) -> ()}) : () -> (!t, !tf_executor.control)"#,
        ),
        ("%0 = arith.constant dense_resource<ones> : !t", "%0 = arith.constant dense<1.0> : !t"),
    ];
    let printed = |op: &str| {
        let resources = r#"{-# dialect_resources: {builtin: {ones: "0x040000000000803F0000803F"}} #-}"#;
        parse(&format!("!t = tensor<2xf32> func.func @f(%x: !t) {{ {op} return }} {resources}"), &[])
            .unwrap()
            .to_string()
    };
    cases.iter().for_each(|(custom, generic)| assert_eq!(printed(custom), printed(generic)));
}

#[test]
fn errors_point_at_their_cause() {
    // `§` marks where the error belongs.
    let cases = [
        ("%0 = arith.constant dense<[1, §300]> : tensor<2xi8>", "300 does not fit i8"),
        ("%0 = arith.constant dense<§-1> : tensor<2xui8>", "-1 does not fit ui8"),
        ("%0 = arith.constant dense<§1.5> : tensor<i32>", "1.5 does not fit i32"),
        ("%0 = arith.constant §1.0e6 : f16", "1.0e6 does not fit f16"),
        ("%0 = arith.constant dense<§0x1FFFF> : tensor<f16>", "0x1FFFF does not fit f16"),
        ("%0 = arith.constant dense<[[1, 2], §[3]]> : tensor<2x2xi8>", "this list has 1 elements, but its axis has 2"),
        ("%0 = arith.constant dense<[§[1]]> : tensor<1xi8>", "expected a value of type i8"),
        ("%0 = arith.constant dense<§\"0x010203\"> : tensor<2xi16>", "this has 3 bytes, but its type needs 4"),
        ("%0 = arith.constant dense<1> : §tensor<?xi8>", "a literal needs a tensor type of fixed shape"),
        ("func.func @f() { return §%x : i1 }", "`%x` is not defined"),
        ("func.func @f(%x: i8) -> i1 { return §%x : i1 }", "this value is a i8, but is used as a i1"),
        ("§func.func @f() -> i1 { return }", "this function does not return the types that it declares"),
        ("%0 = stablehlo.iota §axis = 0 : tensor<2xi8>", "`stablehlo.iota` has no clause `axis`"),
        ("\"a.b\"() {x, §x} : () -> ()", "`x` is given twice"),
        ("\"a.b\"() : () -> () loc(§#nowhere)", "`#nowhere` is not defined"),
    ];
    for (marked, message) in cases {
        let error = parse(&format!("\n{}", marked.replace('§', "")), &[]).unwrap_err();
        assert_eq!((error.line, error.column, &*error.message), (2, marked.find('§').unwrap() + 1, message));
    }
    let shown = parse("module {\n  %0 = 7\n}", &[]).unwrap_err().to_string();
    assert_eq!(shown, "2:8: expected an op\n  %0 = 7\n       ^");
}

#[test]
fn nesting_is_bounded() {
    let aliases: String = (0..200).map(|at| format!("#a{} = [#a{at}]\n", at + 1)).collect();
    let nests = ["\"a.b\"() ({".repeat(9999), "module {".repeat(9999), format!("#a = {}", "[".repeat(9999))];
    for source in nests.into_iter().chain([format!("#a0 = 1\n{aliases}")]) {
        assert_eq!(parse(&source, &[]).unwrap_err().message, "nested more than 100 deep");
    }
}

#[test]
fn every_cut_of_a_module_is_an_error() {
    assert!((1..CANONICAL.len() - 1).all(|end| parse(&CANONICAL[..end], &[]).is_err()));
}

fn any_type() -> impl Strategy<Value = Type> {
    let dim = prop_oneof![(0..99i64).prop_map(Dim::Fixed), (0..9u32).prop_map(Dim::Symbol), Just(Dim::Unknown)];
    let quantized = (vec((proptest::num::f64::NORMAL, -9..9i64), 1..5), -128..0i64).prop_map(|(steps, least)| {
        let (axis, (scales, zero_points)) = ((steps.len() > 1).then_some(0), steps.into_iter().unzip());
        let quant = QuantType::new(DType::I8, axis, scales, zero_points);
        let blocks = (quant.scales.len() == 4).then_some(crate::Blocks { size: 32, per_row: 2 });
        ElementType::Quantized(QuantType { range: (least, 127), blocks, ..quant }.into())
    });
    let element =
        prop_oneof![select(&DTYPES).prop_map(|(_, dtype)| dtype.into()), quantized, Just(ElementType::Unknown)];
    (element, proptest::option::of(vec(dim, 0..4))).prop_map(|(element, dims)| match dims {
        Some(dims) => TensorType::new(element, &dims[..]).into(),
        None => Type::Unranked(element),
    })
}

/// Any bits at all, so that NaNs and subnormals are among the floats.
fn any_tensor() -> impl Strategy<Value = Tensor> {
    (select(&DTYPES), vec(0..7usize, 0..4)).prop_flat_map(|((_, dtype), shape)| {
        vec(any::<u8>(), shape.iter().product::<usize>() * dtype.width()).prop_map(move |bytes| match dtype {
            DType::String => Tensor::from_strings(&shape, bytes.chunks(4).map(|text| text.to_vec().into()).collect()),
            DType::Bool | DType::I4 => Tensor::from_ints(dtype, &shape, bytes.iter().map(|&byte| (byte % 9).into())),
            _ => Tensor::from_bytes(dtype, &shape, bytes.into()).unwrap(),
        })
    })
}

fn any_attribute() -> impl Strategy<Value = Attribute> {
    let leaf = prop_oneof![
        Just(Attribute::Unit),
        any::<bool>().prop_map(Attribute::Bool),
        (any::<i64>(), select(&[DType::I64, DType::U64])).prop_map(|(int, dtype)| Attribute::Int(int, dtype)),
        any::<u64>().prop_map(|bits| Attribute::Float(bits, DType::F64)),
        any::<f32>().prop_map(|real| Attribute::float(real.into(), DType::F32)),
        vec(any::<u8>(), 0..4).prop_map(|bytes| Attribute::string(bytes.into())),
        ".{0,4}".prop_map(|name| Attribute::Symbol(name.into())),
        any_type().prop_map(|ty| Attribute::Type(ty.into())),
        any_tensor().prop_map(Attribute::Dense),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let dict =
            vec((".{0,3}", inner.clone()), 0..3).prop_map(|entries| Attribute::Dict(entries.into_iter().collect()));
        prop_oneof![vec(inner, 0..3).prop_map(|items| Attribute::List(items.into())), dict]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn generated_modules_round_trip(
        ops in vec((vec(any_type(), 0..3), any_attribute(), any_tensor(), ".{0,5}", any::<bool>()), 1..6),
    ) {
        let mut module = Module::default();
        let mut region = module.add_function("main", []).body;
        let mut visible = Vec::new();
        for (types, attribute, tensor, name, nests) in ops {
            let inner = nests.then(|| module.new_region(types.clone()));
            let op = NewOp::new(OpName::resolve("a.op", &[])).operands(visible.iter().copied().step_by(2));
            let op = op.attribute("a", attribute).attribute("b", Attribute::Dense(tensor)).at(Location::named(name));
            let op = module.insert(Position::End(region), op.results(types).regions(inner));
            visible.extend(inner.map_or(module[op].results(), |inner| module.arguments(inner)));
            region = inner.unwrap_or(region);
        }

        let text = format!("{module:#}");
        let parsed = parse(&text, &[]).map_err(|error| TestCaseError::fail(error.to_string()))?;
        prop_assert_eq!(format!("{parsed:#}"), text);
        let contents = |module: &Module| {
            let types = |op: OpId| module[op].results().iter().map(|&value| module.ty(value).clone()).collect::<Vec<_>>();
            let ops = module.walk(module.body()).into_iter().skip(1);
            ops.map(|op| (module[op].attributes().clone(), module[op].location().clone(), types(op))).collect::<Vec<_>>()
        };
        prop_assert_eq!(contents(&parsed), contents(&module));
    }
}
