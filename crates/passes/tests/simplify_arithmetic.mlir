// passes: simplify
// applies: move_constant_right
// declines: move_constant_right "order of its operands matters"
func.func @constant_first(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %sum = "tfl.add"(%c, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %difference = "tfl.sub"(%c, %sum) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %difference : tensor<2xf32>
}
// expect:
//   func.func @constant_first(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %cst = arith.constant dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf32>
//     %0 = tfl.add %arg0, %cst : tensor<2xf32>
//     %1 = tfl.sub %cst, %0 : tensor<2xf32>
//     return %1 : tensor<2xf32>
//   }

// -----
// passes: simplify
// applies: drop_neutral_operand square_by_product
func.func @neutral(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %zero = arith.constant dense<[0.0, 0.0]> : tensor<2xf32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %two = arith.constant dense<2.0> : tensor<f32>
  %a = "tfl.sub"(%x, %zero) : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %b = "tfl.div"(%a, %one) {fused_activation_function = "RELU"} : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
  %c = "tfl.pow"(%b, %two) : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
  return %c : tensor<?x2xf32>
}
// expect:
//   func.func @neutral(%arg0: tensor<?x2xf32>) -> tensor<?x2xf32> {
//     %0 = "tfl.relu"(%arg0) : (tensor<?x2xf32>) -> tensor<?x2xf32>
//     %1 = "tfl.square"(%0) : (tensor<?x2xf32>) -> tensor<?x2xf32>
//     return %1 : tensor<?x2xf32>
//   }

// -----
// passes: simplify
// declines: drop_neutral_operand "widens"
// declines: square_by_product "widens"
func.func @neutral_but_wider(%x: tensor<3x1xf32>) -> (tensor<3x2xf32>, tensor<1x3x1xf32>) {
  %zero = arith.constant dense<[0.0, 0.0]> : tensor<2xf32>
  %two = arith.constant dense<[[[2.0]]]> : tensor<1x1x1xf32>
  %sum = "tfl.add"(%x, %zero) : (tensor<3x1xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %square = "tfl.pow"(%x, %two) : (tensor<3x1xf32>, tensor<1x1x1xf32>) -> tensor<1x3x1xf32>
  return %sum, %square : tensor<3x2xf32>, tensor<1x3x1xf32>
}
// expect: unchanged

// -----
// The open size may be 1.
// passes: simplify
// declines: drop_neutral_operand "widens"
// numerics: unchecked
func.func @neutral_on_an_open_size(%x: tensor<?xf32>) -> tensor<2xf32> {
  %one = arith.constant dense<[1.0, 1.0]> : tensor<2xf32>
  %y = "tfl.mul"(%x, %one) : (tensor<?xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_idle_cast
// declines: drop_idle_cast "changes the type"
func.func @casts(%x: tensor<4xf32>) -> tensor<4xf32> {
  %same = "tfl.cast"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %whole = "tfl.cast"(%same) : (tensor<4xf32>) -> tensor<4xi32>
  %back = "tfl.cast"(%whole) : (tensor<4xi32>) -> tensor<4xf32>
  return %back : tensor<4xf32>
}
// expect:
//   func.func @casts(%arg0: tensor<4xf32>) -> tensor<4xf32> {
//     %0 = "tfl.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi32>
//     %1 = "tfl.cast"(%0) : (tensor<4xi32>) -> tensor<4xf32>
//     return %1 : tensor<4xf32>
//   }

// -----
// passes: simplify
// applies: take_decided_choice
// declines: take_decided_choice "widens"
func.func @choices(%row: tensor<2xf32>, %matrix: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %never = arith.constant dense<[false, false]> : tensor<2xi1>
  %wide = "tfl.select_v2"(%never, %row, %matrix) : (tensor<2xi1>, tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %narrow = "tfl.select_v2"(%never, %matrix, %row) : (tensor<2xi1>, tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %wide, %narrow : tensor<3x2xf32>, tensor<3x2xf32>
}
// expect:
//   func.func @choices(%arg0: tensor<2xf32>, %arg1: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
//     %cst = arith.constant dense<false> : tensor<2xi1>
//     %0 = "tfl.select_v2"(%cst, %arg1, %arg0) : (tensor<2xi1>, tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
//     return %arg1, %0 : tensor<3x2xf32>, tensor<3x2xf32>
//   }

// -----
// passes: simplify
// applies: matmul_to_fully_connected
func.func @square_matrices(%x: tensor<?x2x2xf32>) -> tensor<?x2x2xf32> {
  %w = arith.constant dense<[[[1.0, -2.0], [3.0, 0.5]]]> : tensor<1x2x2xf32>
  %y = "tfl.batch_matmul"(%x, %w) {adj_x = true} : (tensor<?x2x2xf32>, tensor<1x2x2xf32>) -> tensor<?x2x2xf32>
  %z = "tfl.batch_matmul"(%y, %w) {adj_y = true} : (tensor<?x2x2xf32>, tensor<1x2x2xf32>) -> tensor<?x2x2xf32>
  return %z : tensor<?x2x2xf32>
}
// expect:
//   func.func @square_matrices(%arg0: tensor<?x2x2xf32>) -> tensor<?x2x2xf32> {
//     %cst = arith.constant dense<[0, 2, 1]> : tensor<3xi32>
//     %0 = "tfl.transpose"(%arg0, %cst) : (tensor<?x2x2xf32>, tensor<3xi32>) -> tensor<?x2x2xf32>
//     %cst_0 = arith.constant dense<[[1.000000e+00, 3.000000e+00], [-2.000000e+00, 5.000000e-01]]> : tensor<2x2xf32>
//     %1 = "tfl.fully_connected"(%0, %cst_0) <{keep_num_dims = true}> : (tensor<?x2x2xf32>, tensor<2x2xf32>) -> tensor<?x2x2xf32>
//     %cst_1 = arith.constant dense<[[1.000000e+00, -2.000000e+00], [3.000000e+00, 5.000000e-01]]> : tensor<2x2xf32>
//     %2 = "tfl.fully_connected"(%1, %cst_1) <{keep_num_dims = true}> : (tensor<?x2x2xf32>, tensor<2x2xf32>) -> tensor<?x2x2xf32>
//     return %2 : tensor<?x2x2xf32>
//   }

// -----
// passes: simplify
// declines: matmul_to_fully_connected "a batch of matrices"
func.func @batch_or_higher_rank(%x: tensor<2x2xf32>) -> (tensor<2x2x1xf32>, tensor<1x2x1xf32>) {
  %batch = arith.constant dense<[[[1.0], [-2.0]], [[3.0], [0.5]]]> : tensor<2x2x1xf32>
  %high = arith.constant dense<[[[-2.0], [3.0]]]> : tensor<1x2x1xf32>
  %y = "tfl.batch_matmul"(%x, %batch) : (tensor<2x2xf32>, tensor<2x2x1xf32>) -> tensor<2x2x1xf32>
  %z = "tfl.batch_matmul"(%x, %high) : (tensor<2x2xf32>, tensor<1x2x1xf32>) -> tensor<1x2x1xf32>
  return %y, %z : tensor<2x2x1xf32>, tensor<1x2x1xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_cast_round_trip
// declines: drop_cast_round_trip "may lose something"
func.func @round_trips(%x: tensor<2xf32>) -> tensor<2xf16> {
  %half = "tfl.cast"(%x) : (tensor<2xf32>) -> tensor<2xf16>
  %wide = "tfl.cast"(%half) : (tensor<2xf16>) -> tensor<2xf32>
  %again = "tfl.cast"(%wide) : (tensor<2xf32>) -> tensor<2xf16>
  return %again : tensor<2xf16>
}
// expect:
//   func.func @round_trips(%arg0: tensor<2xf32>) -> tensor<2xf16> {
//     %0 = "tfl.cast"(%arg0) : (tensor<2xf32>) -> tensor<2xf16>
//     return %0 : tensor<2xf16>
//   }
