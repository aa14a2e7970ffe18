//! Modules go from text to a file and back. What the IR does not keep is checked in the file's own tables.

use std::io::Read;

use tensmith_ir::flatbuffer::{FlatBuffer, Table};
use tensmith_ir::{
    Attribute, Blocks, DType, ElementType, Module, NewOp, OpName, Position, QuantType, Tensor, TensorType, Type,
    builtin, text, verify,
};

use crate::builtins::{BUILTINS, Builtin, Kind};
use crate::schema::{buffer, model, operator_code, sub_graph, tensor};
use crate::*;

fn parse(source: &str) -> Module {
    let module = text::parse(source, &[tensmith_ops::dialect]).unwrap_or_else(|error| panic!("{error}"));
    verify(&module).unwrap();
    module
}

/// A function `f` with these arguments and ops, and no results.
fn function(arguments: &str, ops: &str) -> Module {
    parse(&format!("func.func @f({arguments}) {{\n{ops}\nreturn }}"))
}

fn bytes(module: &Module) -> Vec<u8> {
    lay_out(module, &Default::default()).unwrap().to_bytes()
}

fn with_root<T>(bytes: &[u8], look: impl FnOnce(Table) -> T) -> T {
    look(FlatBuffer::new(bytes).root().unwrap())
}

/// A function that returns `constants`.
fn returning(constants: &[Tensor]) -> Module {
    let mut module = Module::default();
    let function = module.add_function("f", []);
    let mut define = |value: &Tensor| {
        let op = module.insert(Position::End(function.body), builtin::constant(value.clone(), value.ty()));
        module[op].results()[0]
    };
    let values: Vec<_> = constants.iter().map(&mut define).collect();
    function.finish(&mut module, values);
    module
}

fn returned(module: &Module) -> Vec<Tensor> {
    let values = module.yielded(module.functions().next().unwrap().body);
    values.iter().map(|&value| module.constant(value).unwrap().clone()).collect()
}

/// Its constants stand at their first uses, as the reader puts them.
const MODEL: &str = r#"
!image = tensor<?x4x4x2xf32>
!handle = tensor<!tf_type.resource<tensor<i32>>>
!weights = tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
func.func @run(%x: !image {tf_saved_model.index_path = ["x"]}, %unused: tensor<i1> {tf_saved_model.index_path = ["u"]})
    -> (tensor<?x2xf32> {tf_saved_model.index_path = ["z"]}, tensor<?x2xf32> {tf_saved_model.index_path = ["a"]},
        !image {tf_saved_model.index_path = ["same"]}, tensor<i32> {tf_saved_model.index_path = ["count"]})
    attributes {tf_saved_model.exported_names = ["run"]} {
  "tfl.call_once"() {session_init_function = "init"} : () -> ()
  %w = "arith.constant"() {value = dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>} : () -> !weights
  %y = "tfl.fully_connected"(%x, %w) {fused_activation_function = "RELU6", keep_num_dims = false} : (!image, !weights) -> tensor<?x2xf32>
  %v = "tfl.var_handle"() {shared_name = "v"} : () -> !handle
  %r:2 = "tfl.while"(%v, %x) ({
  ^bb0(%h: !handle, %i: !image):
    %n = "tfl.read_variable"(%h) : (!handle) -> tensor<i32>
    %limit = arith.constant dense<3> : tensor<i32>
    %more = "tfl.less"(%n, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%h: !handle, %i: !image):
    "tfl.yield"(%h, %i) : (!handle, !image) -> ()
  }) : (!handle, !image) -> (!handle, !image)
  %count = "tfl.read_variable"(%r#0) : (!handle) -> tensor<i32>
  return %y, %y, %x, %count : tensor<?x2xf32>, tensor<?x2xf32>, !image, tensor<i32>
}
func.func private @init() {
  %v = "tfl.var_handle"() {shared_name = "v"} : () -> !handle
  %three = arith.constant dense<3> : tensor<i32>
  "tfl.assign_variable"(%v, %three) : (!handle, tensor<i32>) -> ()
  return
}"#;

#[test]
fn a_model_with_state_and_control_flow_round_trips() {
    let module = parse(MODEL);
    assert_eq!(read(bytes(&module).into()).unwrap().to_string(), module.to_string());
}

#[test]
fn every_core_op_of_litert_has_a_row() {
    let others = ["tfl.yield", "tfl.custom", "tfl.detection_postprocess", "tfl.no_value", "tfl.pseudo_variable"];
    let ops = tensmith_ops::all_ops().filter(|def| def.name.starts_with("tfl.") && !others.contains(&def.name));
    assert_eq!(ops.map(|def| def.name).filter(|name| !is_builtin(name)).collect::<Vec<_>>(), [""; 0]);
    assert!(BUILTINS.is_sorted_by(|a, b| a.code < b.code));
}

#[test]
fn every_attribute_of_every_row_round_trips() {
    let refers =
        |builtin: &&Builtin| builtin.fields.iter().any(|field| matches!(field.kind, Kind::Region | Kind::Function));
    for builtin in BUILTINS.iter().filter(|builtin| !refers(builtin)) {
        let mut op = NewOp::new(OpName::resolve(builtin.name, &[]));
        for field in builtin.fields {
            let number = i64::from(field.slot) + 2;
            let attribute = match field.kind {
                Kind::Bool => Attribute::Bool(true),
                Kind::I32(_) => Attribute::Int(number, DType::I32),
                Kind::I64 => Attribute::Int(number << 40, DType::I64),
                Kind::F32(_) => Attribute::float(0.25, DType::F32),
                Kind::Choice([_, .., last]) => Attribute::String((*last).into()),
                Kind::Ints => Attribute::List([Attribute::Int(-number, DType::I64)].into()),
                Kind::Reals => Attribute::List([Attribute::float(0.25, DType::F32)].into()),
                Kind::IndexType | Kind::Type => tensmith_ir::view::AttributeValue::to_attribute(&DType::I64),
                Kind::Text => Attribute::String(field.name.into()),
                _ => continue,
            };
            op.attributes.set(field.name, attribute);
        }
        let mut module = Module::default();
        let body = module.add_function("f", []).body;
        module.insert(Position::End(body), op.clone());
        let back = read(bytes(&module).into()).unwrap();
        let found = &back[back.walk(back.body())[1]];
        assert_eq!((found.name(), found.attributes()), (builtin.name, &op.attributes));
    }
}

#[test]
fn versions_are_the_lowest_that_are_right() {
    let module = function(
        "%f: tensor<2x2xf32>, %l: tensor<2x2xi64>, %b: tensor<2x2xi1>, %i: tensor<2xi32>",
        r#"%0 = "tfl.add"(%f, %f) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
           %1 = "tfl.add"(%l, %l) : (tensor<2x2xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
           %2 = "tfl.gather"(%b, %i) {axis = 1 : i32} : (tensor<2x2xi1>, tensor<2xi32>) -> tensor<2x2xi1>
           %3 = "tfl.gather"(%b, %i) {axis = 1 : i32, batch_dims = 1 : i32} : (tensor<2x2xi1>, tensor<2xi32>) -> tensor<2xi1>"#,
    );
    let versions = with_root(&bytes(&module), |root| {
        let codes = root.tables(model::OPERATOR_CODES).unwrap();
        codes.iter().map(|code| code.scalar(operator_code::VERSION, 1).unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(versions, [1, 4, 3, 5]);
}

#[test]
fn the_last_op_of_a_layer_keeps_its_name_and_a_convolution_gets_a_bias() {
    let module = function(
        "%x: tensor<1x1x1x1xf32>",
        r#"%0 = "tfl.conv_2d"(%x, %x) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}
             : (tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> loc("a")
           %1 = "tfl.abs"(%0) : (tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> loc("a")
           %2 = "tfl.abs"(%1) : (tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> loc("a_1")
           %c = arith.constant dense<1.0> : tensor<f32> loc("a")
           %3 = "tfl.add"(%2, %c) : (tensor<1x1x1x1xf32>, tensor<f32>) -> tensor<1x1x1x1xf32>"#,
    );
    let names = with_root(&bytes(&module), |root| {
        let tensors = root.tables(model::SUBGRAPHS).unwrap()[0].tables(sub_graph::TENSORS).unwrap();
        tensors.iter().map(|table| table.string(tensor::NAME).unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(names, ["arg0", "a/bias", "a;1", "a", "a_1", "a;2", "add"]);
}

#[test]
fn results_that_litert_would_confuse_are_copied() {
    let ops = r#"
        %0:3 = "tfl.while"(%x, %x, %x) ({
        ^bb0(%a: !t, %b: !t, %kept: !t):
          %false = arith.constant dense<false> : tensor<i1>
          "tfl.yield"(%false) : (tensor<i1>) -> ()
        }, {
        ^bb0(%a: !t, %b: !t, %kept: !t):
          "tfl.yield"(%b, %a, %kept) : (!t, !t, !t) -> ()
        }) : (!t, !t, !t) -> (!t, !t, !t)
        %1:2 = "tfl.if"(%c, %x) ({
        ^bb0(%a: !t):
          %twice = "tfl.abs"(%a) : (!t) -> !t
          "tfl.yield"(%twice, %twice) : (!t, !t) -> ()
        }, {
        ^bb0(%a: !t):
          "tfl.yield"(%a, %a) : (!t, !t) -> ()
        }) : (tensor<i1>, !t) -> (!t, !t)"#;
    let module = function("%x: tensor<?xf32>, %c: tensor<i1>", &ops.replace("!t", "tensor<?xf32>"));
    let back = read(bytes(&module).into()).unwrap();
    verify(&back).unwrap();
    assert_eq!(back.to_string().matches("tfl.reshape").count(), 3);
}

#[test]
fn buffers_are_aligned_and_shared() {
    let odd = || Tensor::vector([1u8, 2, 3]);
    let bytes = bytes(&returning(&[odd(), Tensor::scalar(1f32), odd()]));
    let offsets = with_root(&bytes, |root| {
        let buffers = root.tables(model::BUFFERS).unwrap();
        let offset = |table: &Table| table.bytes(buffer::DATA).unwrap().as_ptr().addr() - bytes.as_ptr().addr();
        buffers[1..].iter().map(|table| offset(table) % 16).collect::<Vec<_>>()
    });
    assert_eq!(offsets, [0, 0]);
}

#[test]
fn constants_of_every_form_are_streamed_inside_or_after_the_flatbuffer() {
    let large = Tensor::from_vec(&[700, 500], (0..350_000).map(|index| index as f32).collect());
    let constants = [
        large.permuted(&[1, 0]).scaled(&Tensor::scalar(0.5f32)),
        Tensor::from_ints(DType::I4, &[3], [-8, 7, -1]),
        Tensor::from_strings(&[2], vec!["".into(), "text".into()]),
        Tensor::zeros(DType::I64, &[2, 0]),
        large,
    ];
    for limit in [u64::MAX, 0] {
        let laid_out = write::lay_out_within(&returning(&constants), &Default::default(), limit).unwrap();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![1; 4 << 20]).unwrap();
        laid_out.write_to(&file.reopen().unwrap()).unwrap();
        let mut written = Vec::new();
        file.read_to_end(&mut written).unwrap();
        assert!(written == laid_out.to_bytes() && written.len() as u64 == laid_out.size());
        assert_eq!(with_root(&written, |root| root.tables(model::METADATA).unwrap().len()), usize::from(limit == 0));
        assert_eq!(returned(&read(written.into()).unwrap()), constants);
    }
}

#[test]
fn what_litert_cannot_run_is_refused() {
    let cases = [
        (r#"%0 = "core.erf"(%x) : (!t) -> !t loc("gelu")"#, "core.erf at gelu: LiteRT has no such operator"),
        (r#"%0 = "tfl.add"(%x, %x) {fused_activation_function = "TANH"} : (!t, !t) -> !t"#, "cannot have the"),
        (r#"%0 = "tfl.abs"(%x) {fused_activation_function = "RELU"} : (!t) -> !t"#, "LiteRT's has no `fused_"),
        (
            r#"%0 = "tfl.if"(%c) ({"tfl.yield"(%x) : (!t) -> ()}, {"tfl.yield"(%x) : (!t) -> ()}) : (tensor<i1>) -> !t"#,
            "from outside its region",
        ),
    ];
    for (op, expected) in cases {
        let module = function("%x: tensor<f32>, %c: tensor<i1>", &op.replace("!t", "tensor<f32>"));
        let message = lay_out(&module, &Default::default()).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

/// A function that multiplies by `weights` of that element type, in a `product`.
fn multiplying(weights: Tensor, element: ElementType, product: &str) -> Module {
    let &[units, depth] = weights.shape() else { panic!("it is no matrix") };
    let (input, ty) = (format!("tensor<1x{depth}xf32>"), format!("tensor<{units}x{depth}xf32>"));
    let ops = format!(
        r#"%w = arith.constant dense<0.0> : {ty}
           %y = "tfl.{product}"(%x, %w) : ({input}, {ty}) -> tensor<*xf32>"#
    );
    let mut module =
        text::parse(&format!("func.func @f(%x: {input}) {{\n{ops}\nreturn }}"), &[tensmith_ops::dialect]).unwrap();
    let constant = module.walk(module.body())[1];
    module.set_type(module[constant].results()[0], TensorType::new(element, weights.shape()));
    module.attributes_mut(constant).set("value", Attribute::Dense(weights));
    module
}

fn weights_of(module: &Module) -> (&Type, &Tensor) {
    let value = module[module.walk(module.body())[1]].results()[0];
    (module.ty(value), module.constant(value).unwrap())
}

#[test]
fn weights_by_blocks_round_trip_if_litert_reads_them() {
    let by_blocks = |scale: f64, product| {
        let scales = (1..=8).map(|index| f64::from(index) * scale).collect();
        let quant = QuantType::blockwise(DType::I4, Blocks { size: 32, per_row: 2 }, scales);
        let weights = Tensor::from_ints(DType::I4, &[4, 64], (0..256).map(|index| index % 15 - 7));
        multiplying(weights, ElementType::Quantized(quant.into()), product)
    };
    let module = by_blocks(0.25, "fully_connected");
    assert_eq!(weights_of(&read(bytes(&module).into()).unwrap()), weights_of(&module));
    for (scale, product, cause) in
        [(0.1, "fully_connected", "float16"), (0.0, "fully_connected", "positive"), (0.25, "mul", "blocks")]
    {
        let message = lay_out(&by_blocks(scale, product), &Default::default()).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn sparse_weights_round_trip_in_less_room() {
    // The depths need indices of one, two and four bytes.
    for (depth, run) in [(255, 1), (256, 4), (1000, 1), (70_001, 1)] {
        let kept = |index: usize| if (index / run).is_multiple_of(7) { index as f32 } else { 0.0 };
        let module = multiplying(
            Tensor::from_vec(&[3, depth], (0..3 * depth).map(kept).collect()),
            DType::F32.into(),
            "fully_connected",
        );
        let sparse = lay_out(&module, &WriteOptions { sparse: true, ..Default::default() }).unwrap().to_bytes();
        assert!(sparse.len() < bytes(&module).len() / 2);
        assert_eq!(weights_of(&read(sparse.into()).unwrap()), weights_of(&module));
    }
}

#[test]
fn an_operator_without_a_core_op_is_foreign() {
    let module = function("%x: tensor<f32>", r#"%0 = "tfl.atan2"(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>"#);
    let mut bytes = bytes(&module);
    let code = bytes.windows(8).position(|word| word == [156, 0, 0, 0, 1, 0, 0, 0]).unwrap();
    bytes[code] = 147;
    assert!(read(bytes.into()).unwrap().to_string().contains("\"tfl.bucketize\"(%arg0, %arg0)"));
}

#[test]
fn damaged_files_never_panic() {
    let whole = bytes(&parse(MODEL));
    let padding = 16;
    assert!((0..whole.len() - padding).all(|end| read(whole[..end].to_vec().into()).is_err()));
    let flips = (0..whole.len()).flat_map(|at| [0x01, 0x80].map(|mask| (at, mask)));
    let refused = flips.filter(|&(at, mask)| {
        let mut bytes = whole.clone();
        bytes[at] ^= mask;
        read(bytes.into()).is_err()
    });
    assert!(refused.count() > whole.len() / 2);
}
