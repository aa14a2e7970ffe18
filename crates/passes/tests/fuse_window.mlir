// passes: fuse
// applies: fuse_pad_into_conv
func.func @extra_row_goes_after(%x: tensor<1x4x4x1xf32>) -> tensor<1x2x2x1xf32> {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %amounts = arith.constant dense<[[0, 0], [0, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %padded = "tfl.pad"(%x, %amounts) : (tensor<1x4x4x1xf32>, tensor<4x2xi32>) -> tensor<1x5x4x1xf32>
  %y = "tfl.conv_2d"(%padded, %w) {padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x5x4x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x2x2x1xf32>
  return %y : tensor<1x2x2x1xf32>
}
// expect:
//   func.func @extra_row_goes_after(%arg0: tensor<1x4x4x1xf32>) -> tensor<1x2x2x1xf32> {
//     %cst = arith.constant dense<[[[[1.000000e+00]], [[-2.000000e+00]], [[3.000000e+00]]]]> : tensor<1x3x1x1xf32>
//     %0 = "tfl.conv_2d"(%arg0, %cst) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<1x4x4x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x2x2x1xf32>
//     return %0 : tensor<1x2x2x1xf32>
//   }

// -----
// passes: fuse
// applies: fuse_pad_into_depthwise
func.func @open_size_at_stride_one(%x: tensor<1x?x2x1xf32>) -> tensor<1x?x2x1xf32> {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %amounts = arith.constant dense<[[0, 0], [1, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %padded = "tfl.pad"(%x, %amounts) : (tensor<1x?x2x1xf32>, tensor<4x2xi32>) -> tensor<1x?x2x1xf32>
  %y = "tfl.depthwise_conv_2d"(%padded, %w) {depth_multiplier = 1 : i32, padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x?x2x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x?x2x1xf32>
  return %y : tensor<1x?x2x1xf32>
}
// expect:
//   func.func @open_size_at_stride_one(%arg0: tensor<1x?x2x1xf32>) -> tensor<1x?x2x1xf32> {
//     %cst = arith.constant dense<[[[[1.000000e+00]], [[-2.000000e+00]], [[3.000000e+00]]]]> : tensor<1x3x1x1xf32>
//     %0 = "tfl.depthwise_conv_2d"(%arg0, %cst) <{depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x?x2x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x?x2x1xf32>
//     return %0 : tensor<1x?x2x1xf32>
//   }

// -----
// The result has the shape that SAME gives, but each window starts a row earlier.
// passes: fuse
// declines: fuse_pad_into_conv "SAME pads otherwise"
func.func @even_pad_at_stride_two(%x: tensor<1x4x4x1xf32>) -> tensor<1x2x2x1xf32> {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %amounts = arith.constant dense<[[0, 0], [1, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %padded = "tfl.pad"(%x, %amounts) : (tensor<1x4x4x1xf32>, tensor<4x2xi32>) -> tensor<1x6x4x1xf32>
  %y = "tfl.conv_2d"(%padded, %w) {padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x6x4x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x2x2x1xf32>
  return %y : tensor<1x2x2x1xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_pad_into_depthwise "depends on an open size"
func.func @open_size_at_stride_two(%x: tensor<1x?x1x1xf32>) -> tensor<1x?x1x1xf32> {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %amounts = arith.constant dense<[[0, 0], [1, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %padded = "tfl.pad"(%x, %amounts) : (tensor<1x?x1x1xf32>, tensor<4x2xi32>) -> tensor<1x?x1x1xf32>
  %y = "tfl.depthwise_conv_2d"(%padded, %w) {depth_multiplier = 1 : i32, padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x?x1x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x?x1x1xf32>
  return %y : tensor<1x?x1x1xf32>
}
// expect: unchanged

// -----
// passes: fuse
// declines: fuse_pad_into_conv "another value than zero"
// declines: fuse_pad_into_depthwise "the batch or the channels"
func.func @other_pads(%x: tensor<1x3x1x1xf32>) -> (tensor<1x3x1x1xf32>, tensor<2x3x1x1xf32>) {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %rows = arith.constant dense<[[0, 0], [1, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %both = arith.constant dense<[[1, 0], [1, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %ones = "tfl.padv2"(%x, %rows, %one) : (tensor<1x3x1x1xf32>, tensor<4x2xi32>, tensor<f32>) -> tensor<1x5x1x1xf32>
  %y = "tfl.conv_2d"(%ones, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x5x1x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x3x1x1xf32>
  %batch = "tfl.pad"(%x, %both) : (tensor<1x3x1x1xf32>, tensor<4x2xi32>) -> tensor<2x5x1x1xf32>
  %z = "tfl.depthwise_conv_2d"(%batch, %w) {depth_multiplier = 1 : i32, padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<2x5x1x1xf32>, tensor<1x3x1x1xf32>) -> tensor<2x3x1x1xf32>
  return %y, %z : tensor<1x3x1x1xf32>, tensor<2x3x1x1xf32>
}
// expect: unchanged

// -----
// passes: fuse
// applies: fuse_dilation fuse_pad_into_conv
func.func @dilated(%x: tensor<1x5x2x1xf32>) -> tensor<1x5x2x1xf32> {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]], [[3.0]]]]> : tensor<1x3x1x1xf32>
  %block = arith.constant dense<[2, 1]> : tensor<2xi32>
  %amounts = arith.constant dense<[[2, 3], [0, 0]]> : tensor<2x2xi32>
  %crops = arith.constant dense<[[0, 1], [0, 0]]> : tensor<2x2xi32>
  %split = "tfl.space_to_batch_nd"(%x, %block, %amounts) : (tensor<1x5x2x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<2x5x2x1xf32>
  %conv = "tfl.conv_2d"(%split, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<2x5x2x1xf32>, tensor<1x3x1x1xf32>) -> tensor<2x3x2x1xf32>
  %y = "tfl.batch_to_space_nd"(%conv, %block, %crops) : (tensor<2x3x2x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x5x2x1xf32>
  return %y : tensor<1x5x2x1xf32>
}
// expect:
//   func.func @dilated(%arg0: tensor<1x5x2x1xf32>) -> tensor<1x5x2x1xf32> {
//     %cst = arith.constant dense<[[[[1.000000e+00]], [[-2.000000e+00]], [[3.000000e+00]]]]> : tensor<1x3x1x1xf32>
//     %0 = "tfl.conv_2d"(%arg0, %cst) <{dilation_h_factor = 2 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x5x2x1xf32>, tensor<1x3x1x1xf32>) -> tensor<1x5x2x1xf32>
//     return %0 : tensor<1x5x2x1xf32>
//   }

// -----
// passes: fuse
// declines: fuse_dilation "strides, dilates or pads"
// declines: fuse_dilation "crops more than was padded"
func.func @not_dilated(%x: tensor<1x6x1x1xf32>) -> (tensor<1x6x1x1xf32>, tensor<1x3x1x1xf32>) {
  %w = arith.constant dense<[[[[1.0]], [[-2.0]]]]> : tensor<1x2x1x1xf32>
  %block = arith.constant dense<[2, 1]> : tensor<2xi32>
  %none = arith.constant dense<[[0, 0], [0, 0]]> : tensor<2x2xi32>
  %crops = arith.constant dense<[[1, 0], [0, 0]]> : tensor<2x2xi32>
  %split = "tfl.space_to_batch_nd"(%x, %block, %none) : (tensor<1x6x1x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<2x3x1x1xf32>
  %same = "tfl.conv_2d"(%split, %w) {padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<2x3x1x1xf32>, tensor<1x2x1x1xf32>) -> tensor<2x3x1x1xf32>
  %y = "tfl.batch_to_space_nd"(%same, %block, %none) : (tensor<2x3x1x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x6x1x1xf32>
  %valid = "tfl.depthwise_conv_2d"(%split, %w) {depth_multiplier = 1 : i32, padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<2x3x1x1xf32>, tensor<1x2x1x1xf32>) -> tensor<2x2x1x1xf32>
  %z = "tfl.batch_to_space_nd"(%valid, %block, %crops) : (tensor<2x2x1x1xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x3x1x1xf32>
  return %y, %z : tensor<1x6x1x1xf32>, tensor<1x3x1x1xf32>
}
// expect: unchanged
