// The weights are square, so only the numbers show a scale along the wrong axis.
// passes: fuse
// applies: fuse_bias fuse_scale fuse_scale_before_matmul
func.func @around_square_weights(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %scaled = "tfl.mul"(%x, %c) : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %y = "tfl.fully_connected"(%scaled, %w) : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
  %shifted = "tfl.sub"(%y, %c) : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %z = "tfl.div"(%shifted, %c) {fused_activation_function = "RELU"} : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  return %z : tensor<?x2xf32>
}
// expect:
//   func.func @around_square_weights(%arg0: tensor<?x2xf32>) -> tensor<?x2xf32> {
//     %cst = arith.constant dense<[[1.000000e+00, 5.000000e-01], [-1.200000e+01, 5.000000e-01]]> : tensor<2x2xf32>
//     %cst_0 = arith.constant dense<-1.000000e+00> : tensor<2xf32>
//     %0 = "tfl.fully_connected"(%arg0, %cst, %cst_0) <{fused_activation_function = "RELU", keep_num_dims = false}> : (tensor<?x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
//     return %0 : tensor<?x2xf32>
//   }

// -----
// passes: fuse
// applies: fuse_bias fuse_scale fuse_scale_before_conv
func.func @around_conv(%x: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %w = arith.constant dense<[[[[1.0, -2.0]]], [[[3.0, 0.5]]]]> : tensor<2x1x1x2xf32>
  %c = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %scaled = "tfl.div"(%x, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %y = "tfl.conv_2d"(%scaled, %w, %c) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %normed = "tfl.mul"(%y, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %z = "tfl.add"(%normed, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return %z : tensor<1x2x2x2xf32>
}
// expect:
//   func.func @around_conv(%arg0: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
//     %cst = arith.constant dense<[[[[1.000000e+00, 8.000000e+00]]], [[[-7.500000e-01, 5.000000e-01]]]]> : tensor<2x1x1x2xf32>
//     %cst_0 = arith.constant dense<[6.000000e+00, -2.500000e-01]> : tensor<2xf32>
//     %0 = "tfl.conv_2d"(%arg0, %cst, %cst_0) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
//     return %0 : tensor<1x2x2x2xf32>
//   }

// -----
// passes: fuse
// applies: fuse_scale
func.func @depthwise_scales_its_last_axis(%x: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %w = arith.constant dense<[[[[1.0, -2.0]], [[3.0, 0.5]]]]> : tensor<1x2x1x2xf32>
  %c = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %y = "tfl.depthwise_conv_2d"(%x, %w) {depth_multiplier = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x2x2x2xf32>, tensor<1x2x1x2xf32>) -> tensor<1x2x2x2xf32>
  %z = "tfl.mul"(%y, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return %z : tensor<1x2x2x2xf32>
}
// expect:
//   func.func @depthwise_scales_its_last_axis(%arg0: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
//     %cst = arith.constant dense<[[[[2.000000e+00, 1.000000e+00]], [[6.000000e+00, -2.500000e-01]]]]> : tensor<1x2x1x2xf32>
//     %0 = "tfl.depthwise_conv_2d"(%arg0, %cst) <{depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x2x2x2xf32>, tensor<1x2x1x2xf32>) -> tensor<1x2x2x2xf32>
//     return %0 : tensor<1x2x2x2xf32>
//   }

// -----
// passes: fuse
// applies: fuse_scale fuse_bias
func.func @transposed_conv_with_one_number(%x: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %shape = arith.constant dense<[1, 2, 2, 2]> : tensor<4xi32>
  %w = arith.constant dense<[[[[-2.0, 3.0]]], [[[0.5, -1.5]]]]> : tensor<2x1x1x2xf32>
  %c = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %one = arith.constant dense<[3.0]> : tensor<1xf32>
  %y = "tfl.transpose_conv"(%shape, %w, %x) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<4xi32>, tensor<2x1x1x2xf32>, tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %scaled = "tfl.mul"(%y, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %z = "tfl.add"(%scaled, %one) : (tensor<1x2x2x2xf32>, tensor<1xf32>) -> tensor<1x2x2x2xf32>
  return %z : tensor<1x2x2x2xf32>
}
// expect:
//   func.func @transposed_conv_with_one_number(%arg0: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
//     %cst = arith.constant dense<[1, 2, 2, 2]> : tensor<4xi32>
//     %cst_0 = arith.constant dense<[[[[-4.000000e+00, 6.000000e+00]]], [[[-2.500000e-01, 7.500000e-01]]]]> : tensor<2x1x1x2xf32>
//     %cst_1 = arith.constant dense<3.000000e+00> : tensor<2xf32>
//     %0 = "tfl.transpose_conv"(%cst, %cst_0, %arg0, %cst_1) <{padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<4xi32>, tensor<2x1x1x2xf32>, tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
//     return %0 : tensor<1x2x2x2xf32>
//   }

// -----
// passes: fuse
// applies: fuse_bias
func.func @through_a_reshape_that_keeps_channels(%x: tensor<4x2xf32>) -> tensor<2x2x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[2.0, -0.5]> : tensor<2xf32>
  %to = arith.constant dense<[2, 2, 2]> : tensor<3xi32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<4x2xf32>, tensor<2x2xf32>) -> tensor<4x2xf32>
  %r = "tfl.reshape"(%y, %to) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %z = "tfl.add"(%r, %c) : (tensor<2x2x2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
  return %z : tensor<2x2x2xf32>
}
// expect:
//   func.func @through_a_reshape_that_keeps_channels(%arg0: tensor<4x2xf32>) -> tensor<2x2x2xf32> {
//     %cst = arith.constant dense<[[1.000000e+00, -2.000000e+00], [3.000000e+00, 5.000000e-01]]> : tensor<2x2xf32>
//     %cst_0 = arith.constant dense<2> : tensor<3xi32>
//     %cst_1 = arith.constant dense<[2.000000e+00, -5.000000e-01]> : tensor<2xf32>
//     %0 = "tfl.fully_connected"(%arg0, %cst, %cst_1) <{keep_num_dims = false}> : (tensor<4x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<4x2xf32>
//     %1 = "tfl.reshape"(%0, %cst_0) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
//     return %1 : tensor<2x2x2xf32>
//   }

// -----
// passes: fuse
// declines: fuse_bias "a reshape moves the channels"
func.func @reshape_moves_channels(%x: tensor<3x2xf32>) -> tensor<2x3xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0, 0.5]> : tensor<3xf32>
  %to = arith.constant dense<[2, 3]> : tensor<2xi32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %r = "tfl.reshape"(%y, %to) : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  %z = "tfl.add"(%r, %c) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %z : tensor<2x3xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale "varies along another axis"
func.func @column_on_a_square_result(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[[-2.0], [3.0]]> : tensor<2x1xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %z = "tfl.mul"(%y, %c) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_bias "widens"
func.func @bias_raises_the_rank(%x: tensor<3x2xf32>) -> tensor<1x3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[[[-2.0, 3.0]]]> : tensor<1x1x2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %z = "tfl.add"(%y, %c) : (tensor<3x2xf32>, tensor<1x1x2xf32>) -> tensor<1x3x2xf32>
  return %z : tensor<1x3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_bias "widens"
func.func @bias_widens_one_column(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0]]> : tensor<1x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<1x2xf32>) -> tensor<3x1xf32>
  %z = "tfl.add"(%y, %c) : (tensor<3x1xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %z : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_bias "read elsewhere"
// declines: fuse_scale "read elsewhere"
func.func @shared_product(%x: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %sum = "tfl.add"(%y, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %product = "tfl.mul"(%y, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %sum, %product : tensor<3x2xf32>, tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale "already has an activation"
func.func @scale_after_relu(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) {fused_activation_function = "RELU"} : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %z = "tfl.mul"(%y, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %z : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale "too large or too small"
func.func @divisor_holds_zero(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[2.0, 0.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %z = "tfl.div"(%y, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %z : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale "weights are not constant"
// declines: fuse_bias "bias is not constant"
func.func @computed_parameters(%x: tensor<3x2xf32>, %w: tensor<2x2xf32>, %b: tensor<2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %c = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %scaled = "tfl.mul"(%y, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %biased = "tfl.fully_connected"(%x, %w, %b) : (tensor<3x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %shifted = "tfl.add"(%biased, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %scaled, %shifted : tensor<3x2xf32>, tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale_before_matmul "do not run along the last axis"
func.func @scale_widens_the_input(%x: tensor<3x1xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %scaled = "tfl.mul"(%x, %c) : (tensor<3x1xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %y = "tfl.fully_connected"(%scaled, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale_before_matmul "read elsewhere"
func.func @shared_scaled_input(%x: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %scaled = "tfl.mul"(%x, %c) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %y = "tfl.fully_connected"(%scaled, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  return %y, %scaled : tensor<3x2xf32>, tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_scale_before_conv "do not run along the last axis"
func.func @grouped_conv(%x: tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32> {
  %w = arith.constant dense<[[[[1.0]]], [[[-2.0]]]]> : tensor<2x1x1x1xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %scaled = "tfl.mul"(%x, %c) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %y = "tfl.conv_2d"(%scaled, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x2x2x2xf32>, tensor<2x1x1x1xf32>) -> tensor<1x2x2x2xf32>
  return %y : tensor<1x2x2x2xf32>
}
// expect: unchanged

// -----
// A constant minus, or over, a product is neither a bias nor a scale.
// passes: fuse
func.func @constant_on_the_left(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5]]> : tensor<2x2xf32>
  %c = arith.constant dense<[-2.0, 3.0]> : tensor<2xf32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %z = "tfl.sub"(%c, %y) : (tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %over = "tfl.div"(%c, %z) : (tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %again = "tfl.fully_connected"(%over, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  return %again : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: fuse
// applies: fuse_bias
func.func @bias_of_heads(%x: tensor<3x2xf32>) -> tensor<3x2x2xf32> {
  %w = arith.constant dense<[[1.0, -2.0], [3.0, 0.5], [0.25, 1.0], [-1.0, 2.0]]> : tensor<4x2xf32>
  %c = arith.constant dense<[[-2.0], [3.0]]> : tensor<2x1xf32>
  %to = arith.constant dense<[3, 2, 2]> : tensor<3xi32>
  %y = "tfl.fully_connected"(%x, %w) : (tensor<3x2xf32>, tensor<4x2xf32>) -> tensor<3x4xf32>
  %r = "tfl.reshape"(%y, %to) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
  %z = "tfl.add"(%r, %c) : (tensor<3x2x2xf32>, tensor<2x1xf32>) -> tensor<3x2x2xf32>
  return %z : tensor<3x2x2xf32>
}
// expect:
//   func.func @bias_of_heads(%arg0: tensor<3x2xf32>) -> tensor<3x2x2xf32> {
//     %cst = arith.constant dense<[[1.000000e+00, -2.000000e+00], [3.000000e+00, 5.000000e-01], [2.500000e-01, 1.000000e+00], [-1.000000e+00, 2.000000e+00]]> : tensor<4x2xf32>
//     %cst_0 = arith.constant dense<[3, 2, 2]> : tensor<3xi32>
//     %cst_1 = arith.constant dense<[-2.000000e+00, -2.000000e+00, 3.000000e+00, 3.000000e+00]> : tensor<4xf32>
//     %0 = "tfl.fully_connected"(%arg0, %cst, %cst_1) <{keep_num_dims = false}> : (tensor<3x2xf32>, tensor<4x2xf32>, tensor<4xf32>) -> tensor<3x4xf32>
//     %1 = "tfl.reshape"(%0, %cst_0) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
//     return %1 : tensor<3x2x2xf32>
//   }
