// Another function assigns one of the variables.
// passes: freeze
func.func @read() -> (tensor<f32>, tensor<f32>) {
  %fixed = "tfl.var_handle"() {initial_value = dense<2.0> : tensor<f32>, shared_name = "fixed"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %total = "tfl.var_handle"() {initial_value = dense<1.0> : tensor<f32>, shared_name = "total"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %a = "tfl.read_variable"(%fixed) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %b = "tfl.read_variable"(%total) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}
func.func @write(%x: tensor<f32>) {
  %total = "tfl.var_handle"() {initial_value = dense<1.0> : tensor<f32>, shared_name = "total"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  "tfl.assign_variable"(%total, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return
}
// expect:
//   func.func @read() -> (tensor<f32>, tensor<f32>) {
//     %cst = arith.constant dense<2.000000e+00> : tensor<f32>
//     %0 = "tfl.var_handle"() <{initial_value = dense<1.000000e+00> : tensor<f32>, shared_name = "total"}> : () -> tensor<!tf_type.resource<tensor<f32>>>
//     %1 = "tfl.read_variable"(%0) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
//     return %cst, %1 : tensor<f32>, tensor<f32>
//   }
//   func.func @write(%arg0: tensor<f32>) {
//     %0 = "tfl.var_handle"() <{initial_value = dense<1.000000e+00> : tensor<f32>, shared_name = "total"}> : () -> tensor<!tf_type.resource<tensor<f32>>>
//     "tfl.assign_variable"(%0, %arg0) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
//     return
//   }

// -----
// passes: freeze
func.func @one_handle_gives_the_value() -> tensor<f32> {
  %first = "tfl.var_handle"() {initial_value = dense<2.0> : tensor<f32>, shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %second = "tfl.var_handle"() {shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %y = "tfl.read_variable"(%second) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  return %y : tensor<f32>
}
// expect:
//   func.func @one_handle_gives_the_value() -> tensor<f32> {
//     %cst = arith.constant dense<2.000000e+00> : tensor<f32>
//     %cst_0 = arith.constant dense<2.000000e+00> : tensor<f32>
//     return %cst_0 : tensor<f32>
//   }

// -----
// passes: freeze
// numerics: unchecked
func.func @handle_escapes() -> tensor<f32> {
  %v = "tfl.var_handle"() {initial_value = dense<2.0> : tensor<f32>, shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %a = "other.unknown"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  %b = "tfl.read_variable"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  return %b : tensor<f32>
}
// expect: unchanged
