// passes: simplify cse
// applies: recover_mean centre_before_squaring drop_clamp_of_variance multiply_by_inverse_root normalize_before_gain
func.func @layer_norm(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %1 = arith.constant dense<[1]> : tensor<1xi32>
  %2 = "tfl.sum"(%x, %1) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %3 = arith.constant dense<4.0> : tensor<f32>
  %4 = "tfl.div"(%2, %3) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %5 = "tfl.mul"(%x, %x) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  %6 = arith.constant dense<[1]> : tensor<1xi32>
  %7 = "tfl.sum"(%5, %6) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %8 = arith.constant dense<4.0> : tensor<f32>
  %9 = "tfl.div"(%7, %8) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %10 = "tfl.square"(%4) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %11 = "tfl.sub"(%9, %10) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %12 = arith.constant dense<0.0> : tensor<f32>
  %13 = "tfl.maximum"(%11, %12) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %14 = "tfl.sub"(%x, %4) : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
  %15 = arith.constant dense<0.001> : tensor<f32>
  %16 = "tfl.add"(%13, %15) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %17 = "tfl.sqrt"(%16) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %18 = arith.constant dense<1.0> : tensor<f32>
  %19 = "tfl.div"(%18, %17) : (tensor<f32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %20 = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %21 = "tfl.mul"(%19, %20) : (tensor<2x1xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %22 = "tfl.mul"(%14, %21) : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return %22 : tensor<2x4xf32>
}
// expect:
//   func.func @layer_norm(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
//     %cst = arith.constant dense<1> : tensor<1xi32>
//     %0 = "tfl.mean"(%arg0, %cst) <{keep_dims = true}> : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
//     %1 = tfl.sub(%arg0, %0) : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
//     %2 = "tfl.square"(%1) : (tensor<2x4xf32>) -> tensor<2x4xf32>
//     %3 = "tfl.mean"(%2, %cst) <{keep_dims = true}> : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
//     %cst_0 = arith.constant dense<1.000000e-03> : tensor<f32>
//     %4 = tfl.add(%3, %cst_0) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
//     %5 = "tfl.rsqrt"(%4) : (tensor<2x1xf32>) -> tensor<2x1xf32>
//     %cst_1 = arith.constant dense<[1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<4xf32>
//     %6 = tfl.mul(%1, %5) : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
//     %7 = tfl.mul(%6, %cst_1) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
//     return %7 : tensor<2x4xf32>
//   }

// -----
// passes: simplify
// declines: recover_mean "another number"
func.func @sample_mean(%x: tensor<2x4xf32>) -> tensor<2x1xf32> {
  %1 = arith.constant dense<[1]> : tensor<1xi32>
  %2 = "tfl.sum"(%x, %1) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %3 = arith.constant dense<3.0> : tensor<f32>
  %4 = "tfl.div"(%2, %3) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  return %4 : tensor<2x1xf32>
}
// expect: unchanged

// -----
// passes: simplify
// declines: centre_before_squaring "different things"
// declines: drop_clamp_of_variance "negative"
func.func @other_means(%x: tensor<2x4xf32>, %y: tensor<2x4xf32>) -> (tensor<2x1xf32>, tensor<2x1xf32>) {
  %2 = "tfl.square"(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %3 = arith.constant dense<[1]> : tensor<1xi32>
  %4 = "tfl.mean"(%2, %3) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %5 = arith.constant dense<[1]> : tensor<1xi32>
  %6 = "tfl.mean"(%y, %5) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %7 = "tfl.square"(%6) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %8 = "tfl.sub"(%4, %7) : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %9 = arith.constant dense<[1]> : tensor<1xi32>
  %10 = "tfl.mean"(%x, %9) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %11 = "tfl.relu"(%10) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  return %8, %11 : tensor<2x1xf32>, tensor<2x1xf32>
}
// expect: unchanged

// -----
// passes: simplify
// declines: multiply_by_inverse_root "read elsewhere"
func.func @shared_root(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %1 = "tfl.square"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = arith.constant dense<0.5> : tensor<f32>
  %3 = "tfl.add"(%1, %2) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %4 = "tfl.sqrt"(%3) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = "tfl.div"(%x, %4) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %5, %4 : tensor<4xf32>, tensor<4xf32>
}
// expect: unchanged

// -----
// passes: simplify
// declines: normalize_before_gain "smaller"
func.func @instance_norm(%x: tensor<3x2xf32>, %v: tensor<2xf32>) -> tensor<3x2xf32> {
  %2 = "tfl.exp"(%v) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = "tfl.rsqrt"(%2) : (tensor<2xf32>) -> tensor<2xf32>
  %4 = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %5 = "tfl.mul"(%3, %4) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %6 = "tfl.mul"(%x, %5) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %6 : tensor<3x2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_average_pool
func.func @average_pool(%x: tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32> {
  %1 = "tfl.average_pool_2d"(%x) {filter_height = 2 : i32, filter_width = 2 : i32, padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32>
  %2 = arith.constant dense<4.0> : tensor<f32>
  %3 = "tfl.mul"(%1, %2) : (tensor<1x1x1x1xf32>, tensor<f32>) -> tensor<1x1x1x1xf32>
  %4 = arith.constant dense<4.0> : tensor<f32>
  %5 = "tfl.div"(%3, %4) : (tensor<1x1x1x1xf32>, tensor<f32>) -> tensor<1x1x1x1xf32>
  return %5 : tensor<1x1x1x1xf32>
}
// expect:
//   func.func @average_pool(%arg0: tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32> {
//     %0 = "tfl.average_pool_2d"(%arg0) <{filter_height = 2 : i32, filter_width = 2 : i32, padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32>
//     return %0 : tensor<1x1x1x1xf32>
//   }

// -----
// passes: simplify
// declines: recover_average_pool "read elsewhere"
func.func @shared_window_sum(%x: tensor<1x2x2x1xf32>) -> (tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>) {
  %1 = "tfl.average_pool_2d"(%x) {filter_height = 2 : i32, filter_width = 2 : i32, padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32>
  %2 = arith.constant dense<4.0> : tensor<f32>
  %3 = "tfl.mul"(%1, %2) : (tensor<1x1x1x1xf32>, tensor<f32>) -> tensor<1x1x1x1xf32>
  %4 = arith.constant dense<4.0> : tensor<f32>
  %5 = "tfl.div"(%3, %4) : (tensor<1x1x1x1xf32>, tensor<f32>) -> tensor<1x1x1x1xf32>
  return %5, %3 : tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_reduced_axes
func.func @squeezed_mean(%x: tensor<2x4xf32>) -> tensor<2xf32> {
  %1 = arith.constant dense<[1]> : tensor<1xi32>
  %2 = "tfl.mean"(%x, %1) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %3 = arith.constant dense<[2]> : tensor<1xi32>
  %4 = "tfl.reshape"(%2, %3) : (tensor<2x1xf32>, tensor<1xi32>) -> tensor<2xf32>
  return %4 : tensor<2xf32>
}
// expect:
//   func.func @squeezed_mean(%arg0: tensor<2x4xf32>) -> tensor<2xf32> {
//     %cst = arith.constant dense<1> : tensor<1xi32>
//     %0 = "tfl.mean"(%arg0, %cst) <{keep_dims = false}> : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }

// -----
// passes: simplify
// declines: drop_reduced_axes "read elsewhere"
func.func @shared_mean(%x: tensor<2x4xf32>) -> (tensor<2xf32>, tensor<2x1xf32>) {
  %1 = arith.constant dense<[1]> : tensor<1xi32>
  %2 = "tfl.mean"(%x, %1) {keep_dims = true} : (tensor<2x4xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %3 = arith.constant dense<[2]> : tensor<1xi32>
  %4 = "tfl.reshape"(%2, %3) : (tensor<2x1xf32>, tensor<1xi32>) -> tensor<2xf32>
  return %4, %2 : tensor<2xf32>, tensor<2x1xf32>
}
// expect: unchanged
