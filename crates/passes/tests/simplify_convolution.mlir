// passes: simplify
// applies: grouped_to_depthwise
func.func @one_channel_each(%x: tensor<1x3x3x4xf32>, %w: tensor<8x2x2x1xf32>) -> tensor<1x2x2x8xf32> {
  %y = "tfl.conv_2d"(%x, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x4xf32>, tensor<8x2x2x1xf32>) -> tensor<1x2x2x8xf32>
  return %y : tensor<1x2x2x8xf32>
}
// expect:
//   func.func @one_channel_each(%arg0: tensor<1x3x3x4xf32>, %arg1: tensor<8x2x2x1xf32>) -> tensor<1x2x2x8xf32> {
//     %cst = arith.constant dense<[3, 1, 2, 0]> : tensor<4xi32>
//     %0 = "tfl.transpose"(%arg1, %cst) : (tensor<8x2x2x1xf32>, tensor<4xi32>) -> tensor<1x2x2x8xf32>
//     %1 = "tfl.depthwise_conv_2d"(%arg0, %0) <{depth_multiplier = 2 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x4xf32>, tensor<1x2x2x8xf32>) -> tensor<1x2x2x8xf32>
//     return %1 : tensor<1x2x2x8xf32>
//   }

// -----
// passes: simplify
// declines: grouped_to_depthwise "several input channels"
func.func @two_channels_each(%x: tensor<1x3x3x4xf32>, %w: tensor<8x2x2x2xf32>) -> tensor<1x2x2x8xf32> {
  %y = "tfl.conv_2d"(%x, %w) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x3x3x4xf32>, tensor<8x2x2x2xf32>) -> tensor<1x2x2x8xf32>
  return %y : tensor<1x2x2x8xf32>
}
// expect: unchanged
