// passes: fuse
// applies: fuse_relu_into_product fuse_relu_into_arithmetic fuse_relu_into_pool
func.func @after_each_kind(%x: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
  %w = arith.constant dense<[[[[1.0, -2.0]]], [[[3.0, 0.5]]]]> : tensor<2x1x1x2xf32>
  %conv = "tfl.conv_2d"(%x, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x2xf32>, tensor<2x1x1x2xf32>) -> tensor<1x3x3x2xf32>
  %a = "tfl.relu6"(%conv) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %sum = "tfl.sub"(%a, %x) : (tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %b = "tfl.relu"(%sum) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %pool = "tfl.average_pool_2d"(%b) {filter_height = 2 : i32, filter_width = 2 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %c = "tfl.relu_n1_to_1"(%pool) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %c : tensor<1x3x3x2xf32>
}
// expect:
//   func.func @after_each_kind(%arg0: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
//     %cst = arith.constant dense<[[[[1.000000e+00, -2.000000e+00]]], [[[3.000000e+00, 5.000000e-01]]]]> : tensor<2x1x1x2xf32>
//     %0 = "tfl.conv_2d"(%arg0, %cst) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU6", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x2xf32>, tensor<2x1x1x2xf32>) -> tensor<1x3x3x2xf32>
//     %1 = tfl.sub %0, %arg0 {fused_activation_function = "RELU"} : tensor<1x3x3x2xf32>
//     %2 = "tfl.average_pool_2d"(%1) <{filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "RELU_N1_TO_1", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
//     return %2 : tensor<1x3x3x2xf32>
//   }

// -----
// passes: fuse
// declines: fuse_relu_into_product "read elsewhere"
// declines: fuse_relu_into_arithmetic "read elsewhere"
// declines: fuse_relu_into_pool "read elsewhere"
func.func @shared(%x: tensor<1x3x3x2xf32>) -> (tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>) {
  %w = arith.constant dense<[[[[1.0, -2.0]]], [[[3.0, 0.5]]]]> : tensor<2x1x1x2xf32>
  %conv = "tfl.conv_2d"(%x, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x2xf32>, tensor<2x1x1x2xf32>) -> tensor<1x3x3x2xf32>
  %a = "tfl.relu"(%conv) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %sum = "tfl.add"(%conv, %a) : (tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %b = "tfl.relu"(%sum) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %pool = "tfl.max_pool_2d"(%sum) {filter_height = 2 : i32, filter_width = 2 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %c = "tfl.relu"(%pool) : (tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %b, %c, %pool : tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_relu_into_product "already has an activation"
// declines: fuse_relu_into_arithmetic "already has an activation"
func.func @second_activation(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %y = "tfl.fully_connected"(%x, %w) {fused_activation_function = "RELU"} : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %a = "tfl.relu_n1_to_1"(%y) : (tensor<3x2xf32>) -> tensor<3x2xf32>
  %sum = "tfl.add"(%a, %x) {fused_activation_function = "RELU"} : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %b = "tfl.relu_n1_to_1"(%sum) : (tensor<3x2xf32>) -> tensor<3x2xf32>
  return %b : tensor<3x2xf32>
}
// expect: unchanged

// -----
// Neither takes an activation in LiteRT.
// passes: fuse
func.func @maximum_and_integers(%x: tensor<4xf32>, %n: tensor<4xi32>) -> (tensor<4xf32>, tensor<4xi32>) {
  %square = "tfl.mul"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %most = "tfl.minimum"(%x, %square) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %a = "tfl.relu"(%most) : (tensor<4xf32>) -> tensor<4xf32>
  %sum = "tfl.add"(%n, %n) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %b = "tfl.relu"(%sum) : (tensor<4xi32>) -> tensor<4xi32>
  return %a, %b : tensor<4xf32>, tensor<4xi32>
}
// expect: unchanged
