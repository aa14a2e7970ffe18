// passes: layout
// applies: merge_transposes
func.func @orders_that_do_not_commute(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %first = arith.constant dense<[1, 2, 0]> : tensor<3xi32>
  %second = arith.constant dense<[0, 2, 1]> : tensor<3xi32>
  %a = "tfl.transpose"(%x, %first) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %b = "tfl.transpose"(%a, %second) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  return %b : tensor<2x2x2xf32>
}
// expect:
//   func.func @orders_that_do_not_commute(%arg0: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
//     %cst = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
//     %0 = "tfl.transpose"(%arg0, %cst) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
//     return %0 : tensor<2x2x2xf32>
//   }

// -----
// passes: layout
// declines: merge_transposes "not constant"
// declines: transpose_by_reshape "not constant"
func.func @computed_order(%x: tensor<2x2xf32>, %order: tensor<2xi32>) -> tensor<2x2xf32> {
  %swap = arith.constant dense<[1, 0]> : tensor<2xi32>
  %a = "tfl.transpose"(%x, %order) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  %b = "tfl.transpose"(%a, %swap) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  return %b : tensor<2x2xf32>
}
// expect: unchanged

// -----
// passes: layout
// applies: transpose_by_reshape
// declines: transpose_by_reshape "moves elements"
func.func @unit_axes(%x: tensor<?x1x3xf32>) -> (tensor<1x?x3xf32>, tensor<3x1x?xf32>) {
  %keeps = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
  %moves = arith.constant dense<[2, 1, 0]> : tensor<3xi32>
  %a = "tfl.transpose"(%x, %keeps) : (tensor<?x1x3xf32>, tensor<3xi32>) -> tensor<1x?x3xf32>
  %b = "tfl.transpose"(%x, %moves) : (tensor<?x1x3xf32>, tensor<3xi32>) -> tensor<3x1x?xf32>
  return %a, %b : tensor<1x?x3xf32>, tensor<3x1x?xf32>
}
// expect:
//   func.func @unit_axes(%arg0: tensor<?x1x3xf32>) -> (tensor<1x?x3xf32>, tensor<3x1x?xf32>) {
//     %cst = arith.constant dense<[2, 1, 0]> : tensor<3xi32>
//     %cst_0 = arith.constant dense<[1, -1, 3]> : tensor<3xi32>
//     %0 = "tfl.reshape"(%arg0, %cst_0) : (tensor<?x1x3xf32>, tensor<3xi32>) -> tensor<1x?x3xf32>
//     %1 = "tfl.transpose"(%arg0, %cst) : (tensor<?x1x3xf32>, tensor<3xi32>) -> tensor<3x1x?xf32>
//     return %0, %1 : tensor<1x?x3xf32>, tensor<3x1x?xf32>
//   }

// -----
// passes: layout
// applies: absorb_into_matmul
// declines: absorb_into_matmul "moves a batch axis"
func.func @matmul(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %matrix = arith.constant dense<[0, 2, 1]> : tensor<3xi32>
  %batch = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
  %a = "tfl.transpose"(%x, %matrix) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %b = "tfl.transpose"(%x, %batch) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %y = "tfl.batch_matmul"(%a, %a) {adj_y = true} : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %z = "tfl.batch_matmul"(%y, %b) : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  return %z : tensor<2x2x2xf32>
}
// expect:
//   func.func @matmul(%arg0: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
//     %cst = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
//     %0 = "tfl.transpose"(%arg0, %cst) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
//     %1 = "tfl.batch_matmul"(%arg0, %arg0) <{adj_x = true, adj_y = false}> : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
//     %2 = "tfl.batch_matmul"(%1, %0) : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
//     return %2 : tensor<2x2x2xf32>
//   }

// -----
// passes: layout
// applies: sink_past_unary sink_past_gelu sink_past_leaky_relu sink_past_binary sink_past_concat sink_past_pad
func.func @cancels_across_a_chain(%x: tensor<2x2x2xf32>) -> tensor<4x4x3xf32> {
  %there = arith.constant dense<[2, 0, 1]> : tensor<3xi32>
  %back = arith.constant dense<[1, 2, 0]> : tensor<3xi32>
  %column = arith.constant dense<[[3.0], [0.5]]> : tensor<2x1xf32>
  %amounts = arith.constant dense<[[1, 0], [0, 0], [0, 2]]> : tensor<3x2xi32>
  %t = "tfl.transpose"(%x, %there) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %a = "tfl.tanh"(%t) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %b = "tfl.gelu"(%a) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %c = "tfl.leaky_relu"(%b) {alpha = 0.5 : f32} : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %d = "tfl.sub"(%c, %column) : (tensor<2x2x2xf32>, tensor<2x1xf32>) -> tensor<2x2x2xf32>
  %e = "tfl.concatenation"(%d, %t) {axis = -2 : i32} : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x4x2xf32>
  %f = "tfl.pad"(%e, %amounts) : (tensor<2x4x2xf32>, tensor<3x2xi32>) -> tensor<3x4x4xf32>
  %y = "tfl.transpose"(%f, %back) : (tensor<3x4x4xf32>, tensor<3xi32>) -> tensor<4x4x3xf32>
  return %y : tensor<4x4x3xf32>
}
// expect:
//   func.func @cancels_across_a_chain(%arg0: tensor<2x2x2xf32>) -> tensor<4x4x3xf32> {
//     %0 = "tfl.tanh"(%arg0) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
//     %1 = "tfl.gelu"(%0) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
//     %2 = "tfl.leaky_relu"(%1) <{alpha = 5.000000e-01 : f32}> : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
//     %cst = arith.constant dense<[[[3.000000e+00]], [[5.000000e-01]]]> : tensor<2x1x1xf32>
//     %3 = tfl.sub(%2, %cst) : (tensor<2x2x2xf32>, tensor<2x1x1xf32>) -> tensor<2x2x2xf32>
//     %4 = "tfl.concatenation"(%3, %arg0) <{axis = 0 : i32}> : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<4x2x2xf32>
//     %cst_0 = arith.constant dense<[[0, 0], [0, 2], [1, 0]]> : tensor<3x2xi32>
//     %5 = "tfl.pad"(%4, %cst_0) : (tensor<4x2x2xf32>, tensor<3x2xi32>) -> tensor<4x4x3xf32>
//     return %5 : tensor<4x4x3xf32>
//   }

// -----
// passes: layout
// applies: sink_past_reduction
func.func @reductions(%x: tensor<2x2x2xf32>) -> (tensor<2x2xf32>, tensor<1x2x2xf32>) {
  %order = arith.constant dense<[2, 1, 0]> : tensor<3xi32>
  %first = arith.constant dense<[0]> : tensor<1xi32>
  %t = "tfl.transpose"(%x, %order) : (tensor<2x2x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %dropped = "tfl.sum"(%t, %first) : (tensor<2x2x2xf32>, tensor<1xi32>) -> tensor<2x2xf32>
  %kept = "tfl.reduce_max"(%t, %first) {keep_dims = true} : (tensor<2x2x2xf32>, tensor<1xi32>) -> tensor<1x2x2xf32>
  return %dropped, %kept : tensor<2x2xf32>, tensor<1x2x2xf32>
}
// expect:
//   func.func @reductions(%arg0: tensor<2x2x2xf32>) -> (tensor<2x2xf32>, tensor<1x2x2xf32>) {
//     %cst = arith.constant dense<2> : tensor<1xi32>
//     %0 = "tfl.sum"(%arg0, %cst) <{keep_dims = false}> : (tensor<2x2x2xf32>, tensor<1xi32>) -> tensor<2x2xf32>
//     %cst_0 = arith.constant dense<[1, 0]> : tensor<2xi32>
//     %1 = "tfl.transpose"(%0, %cst_0) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
//     %cst_1 = arith.constant dense<2> : tensor<1xi32>
//     %2 = "tfl.reduce_max"(%arg0, %cst_1) <{keep_dims = true}> : (tensor<2x2x2xf32>, tensor<1xi32>) -> tensor<2x2x1xf32>
//     %cst_2 = arith.constant dense<[2, 1, 0]> : tensor<3xi32>
//     %3 = "tfl.transpose"(%2, %cst_2) : (tensor<2x2x1xf32>, tensor<3xi32>) -> tensor<1x2x2xf32>
//     return %1, %3 : tensor<2x2xf32>, tensor<1x2x2xf32>
//   }

// -----
// passes: layout
// declines: sink_past_unary "another op needs"
// declines: sink_past_gelu "another op needs"
// declines: sink_past_leaky_relu "another op needs"
// declines: sink_past_concat "another op needs"
// declines: sink_past_pad "another op needs"
// declines: sink_past_reduction "another op needs"
func.func @needed_elsewhere(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<8x2xf32>, tensor<3x2xf32>, tensor<f32>) {
  %swap = arith.constant dense<[1, 0]> : tensor<2xi32>
  %amounts = arith.constant dense<[[1, 0], [0, 0]]> : tensor<2x2xi32>
  %t = "tfl.transpose"(%x, %swap) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  %a = "tfl.tanh"(%t) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %b = "tfl.gelu"(%t) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %c = "tfl.leaky_relu"(%t) {alpha = 0.5 : f32} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %d = "tfl.concatenation"(%t, %a, %b, %c) {axis = 0 : i32} : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<8x2xf32>
  %e = "tfl.pad"(%t, %amounts) : (tensor<2x2xf32>, tensor<2x2xi32>) -> tensor<3x2xf32>
  %f = "tfl.sum"(%t, %swap) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<f32>
  return %t, %d, %e, %f : tensor<2x2xf32>, tensor<8x2xf32>, tensor<3x2xf32>, tensor<f32>
}
// expect: unchanged

// -----
// passes: layout
// declines: sink_past_binary "not transposed alike"
// declines: sink_past_binary "more axes"
func.func @unlike_operands(%x: tensor<2x2xf32>, %row: tensor<2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2x2xf32>) {
  %swap = arith.constant dense<[1, 0]> : tensor<2xi32>
  %cube = arith.constant dense<[[[-2.0]], [[3.0]]]> : tensor<2x1x1xf32>
  %t = "tfl.transpose"(%x, %swap) : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  %a = "tfl.add"(%t, %x) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %b = "tfl.mul"(%t, %row) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %c = "tfl.sub"(%t, %cube) : (tensor<2x2xf32>, tensor<2x1x1xf32>) -> tensor<2x2x2xf32>
  return %a, %b, %c : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2x2xf32>
}
// expect: unchanged
