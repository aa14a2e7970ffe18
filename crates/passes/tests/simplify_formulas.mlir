// passes: simplify
// applies: recover_logistic
func.func @logistic(%x: tensor<4xf32>) -> tensor<4xf32> {
  %1 = "tfl.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tfl.exp"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  %3 = arith.constant dense<1.0> : tensor<f32>
  %4 = "tfl.add"(%2, %3) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = arith.constant dense<1.0> : tensor<f32>
  %6 = "tfl.div"(%5, %4) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  return %6 : tensor<4xf32>
}
// expect:
//   func.func @logistic(%arg0: tensor<4xf32>) -> tensor<4xf32> {
//     %0 = "tfl.logistic"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
//     return %0 : tensor<4xf32>
//   }

// -----
// passes: simplify
// declines: recover_logistic "constants"
func.func @half_logistic(%x: tensor<4xf32>) -> tensor<4xf32> {
  %1 = "tfl.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tfl.exp"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  %3 = arith.constant dense<1.0> : tensor<f32>
  %4 = "tfl.add"(%2, %3) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = arith.constant dense<0.5> : tensor<f32>
  %6 = "tfl.div"(%5, %4) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  return %6 : tensor<4xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_softmax
func.func @softmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %1 = arith.constant dense<[1]> : tensor<1xi32>
  %2 = "tfl.reduce_max"(%x, %1) {keep_dims = true} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %3 = arith.constant dense<0xFF800000> : tensor<f32>
  %4 = "tfl.maximum"(%2, %3) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %5 = "tfl.sub"(%x, %4) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  %6 = "tfl.exp"(%5) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %7 = arith.constant dense<[1]> : tensor<1xi32>
  %8 = "tfl.sum"(%6, %7) {keep_dims = true} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x1xf32>
  %9 = "tfl.div"(%6, %8) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  return %9 : tensor<2x3xf32>
}
// expect:
//   func.func @softmax(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
//     %0 = "tfl.softmax"(%arg0) <{beta = 1.000000e+00 : f32}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
//     return %0 : tensor<2x3xf32>
//   }

// -----
// passes: simplify
// applies: recover_softmax
func.func @log_softmax_of_columns(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %1 = arith.constant dense<[0]> : tensor<1xi32>
  %2 = "tfl.reduce_max"(%x, %1) {keep_dims = true} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<1x3xf32>
  %3 = arith.constant dense<0xFF800000> : tensor<f32>
  %4 = "tfl.maximum"(%2, %3) : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  %5 = "tfl.sub"(%x, %4) : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  %6 = "tfl.exp"(%5) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %7 = arith.constant dense<[0]> : tensor<1xi32>
  %8 = "tfl.sum"(%6, %7) {keep_dims = true} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<1x3xf32>
  %9 = "tfl.log"(%8) : (tensor<1x3xf32>) -> tensor<1x3xf32>
  %10 = "tfl.sub"(%5, %9) : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  return %10 : tensor<2x3xf32>
}
// expect:
//   func.func @log_softmax_of_columns(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
//     %cst = arith.constant dense<[1, 0]> : tensor<2xi32>
//     %0 = "tfl.transpose"(%arg0, %cst) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
//     %1 = "tfl.log_softmax"(%0) : (tensor<3x2xf32>) -> tensor<3x2xf32>
//     %cst_0 = arith.constant dense<[1, 0]> : tensor<2xi32>
//     %2 = "tfl.transpose"(%1, %cst_0) : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<2x3xf32>
//     return %2 : tensor<2x3xf32>
//   }

// -----
// passes: simplify
// declines: recover_softmax "several axes"
func.func @softmax_of_all(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %1 = arith.constant dense<[0, 1]> : tensor<2xi32>
  %2 = "tfl.reduce_max"(%x, %1) {keep_dims = true} : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<1x1xf32>
  %3 = arith.constant dense<0xFF800000> : tensor<f32>
  %4 = "tfl.maximum"(%2, %3) : (tensor<1x1xf32>, tensor<f32>) -> tensor<1x1xf32>
  %5 = "tfl.sub"(%x, %4) : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
  %6 = "tfl.exp"(%5) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %7 = arith.constant dense<[0, 1]> : tensor<2xi32>
  %8 = "tfl.sum"(%6, %7) {keep_dims = true} : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<1x1xf32>
  %9 = "tfl.div"(%6, %8) : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
  return %9 : tensor<2x3xf32>
}
// expect:
//   func.func @softmax_of_all(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
//     %cst = arith.constant dense<[0, 1]> : tensor<2xi32>
//     %0 = "tfl.reduce_max"(%arg0, %cst) <{keep_dims = true}> : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<1x1xf32>
//     %1 = tfl.sub(%arg0, %0) : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
//     %2 = "tfl.exp"(%1) : (tensor<2x3xf32>) -> tensor<2x3xf32>
//     %cst_0 = arith.constant dense<[0, 1]> : tensor<2xi32>
//     %3 = "tfl.sum"(%2, %cst_0) <{keep_dims = true}> : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<1x1xf32>
//     %4 = tfl.div(%2, %3) : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
//     return %4 : tensor<2x3xf32>
//   }

// -----
// passes: simplify
// applies: recover_leaky_relu
func.func @leaky_relu(%x: tensor<2xf32>) -> tensor<2xf32> {
  %1 = arith.constant dense<0.0> : tensor<f32>
  %2 = "tfl.greater_equal"(%x, %1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %3 = arith.constant dense<0.25> : tensor<f32>
  %4 = "tfl.mul"(%x, %3) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %5 = "tfl.select_v2"(%2, %x, %4) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %5 : tensor<2xf32>
}
// expect:
//   func.func @leaky_relu(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %0 = "tfl.leaky_relu"(%arg0) <{alpha = 2.500000e-01 : f32}> : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }

// -----
// passes: simplify
// applies: recover_leaky_relu
func.func @prelu(%x: tensor<2xf32>) -> tensor<2xf32> {
  %1 = arith.constant dense<0.0> : tensor<f32>
  %2 = "tfl.greater_equal"(%x, %1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %3 = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %4 = "tfl.mul"(%x, %3) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %5 = "tfl.select_v2"(%2, %x, %4) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %5 : tensor<2xf32>
}
// expect:
//   func.func @prelu(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %cst = arith.constant dense<[5.000000e-01, 2.500000e-01]> : tensor<2xf32>
//     %0 = "tfl.prelu"(%arg0, %cst) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }

// -----
// passes: simplify
// declines: recover_leaky_relu "widen"
func.func @wider_slopes(%x: tensor<2xf32>) -> tensor<2x2xf32> {
  %1 = arith.constant dense<0.0> : tensor<f32>
  %2 = "tfl.greater_equal"(%x, %1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %3 = arith.constant dense<[[0.5], [0.25]]> : tensor<2x1xf32>
  %4 = "tfl.mul"(%x, %3) : (tensor<2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  %5 = "tfl.select_v2"(%2, %x, %4) : (tensor<2xi1>, tensor<2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %5 : tensor<2x2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_elu
func.func @elu(%x: tensor<2xf32>) -> tensor<2xf32> {
  %1 = arith.constant dense<0.0> : tensor<f32>
  %2 = "tfl.greater"(%x, %1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %3 = arith.constant dense<0.0> : tensor<f32>
  %4 = "tfl.select_v2"(%2, %3, %x) : (tensor<2xi1>, tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  %5 = "core.expm1"(%4) : (tensor<2xf32>) -> tensor<2xf32>
  %6 = arith.constant dense<1.5> : tensor<f32>
  %7 = "tfl.mul"(%5, %6) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %8 = "tfl.select_v2"(%2, %x, %7) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %8 : tensor<2xf32>
}
// expect:
//   func.func @elu(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %0 = "tfl.elu"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     %cst = arith.constant dense<1.500000e+00> : tensor<f32>
//     %1 = "tfl.prelu"(%0, %cst) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
//     return %1 : tensor<2xf32>
//   }

// -----
// passes: simplify
// declines: recover_elu "one number"
func.func @elu_by_channel(%x: tensor<2xf32>) -> tensor<2xf32> {
  %1 = arith.constant dense<0.0> : tensor<f32>
  %2 = "tfl.greater"(%x, %1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xi1>
  %3 = arith.constant dense<0.0> : tensor<f32>
  %4 = "tfl.select_v2"(%2, %3, %x) : (tensor<2xi1>, tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  %5 = "core.expm1"(%4) : (tensor<2xf32>) -> tensor<2xf32>
  %6 = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %7 = "tfl.mul"(%5, %6) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %8 = "tfl.select_v2"(%2, %x, %7) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %8 : tensor<2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_softplus
func.func @softplus(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %2 = "tfl.not_equal"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = "tfl.relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "tfl.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = "tfl.neg"(%4) : (tensor<4xf32>) -> tensor<4xf32>
  %6 = "tfl.exp"(%5) : (tensor<4xf32>) -> tensor<4xf32>
  %7 = "core.log1p"(%6) : (tensor<4xf32>) -> tensor<4xf32>
  %8 = "tfl.add"(%3, %7) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %9 = "tfl.select_v2"(%2, %x, %8) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %9 : tensor<4xf32>
}
// expect:
//   func.func @softplus(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
//     %0 = "core.softplus"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
//     return %0 : tensor<4xf32>
//   }

// -----
// passes: simplify
// declines: recover_softplus "other operands"
func.func @mixed_softplus(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %2 = "tfl.not_equal"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = "tfl.relu"(%y) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = "tfl.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = "tfl.neg"(%4) : (tensor<4xf32>) -> tensor<4xf32>
  %6 = "tfl.exp"(%5) : (tensor<4xf32>) -> tensor<4xf32>
  %7 = "core.log1p"(%6) : (tensor<4xf32>) -> tensor<4xf32>
  %8 = "tfl.add"(%3, %7) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %9 = "tfl.select_v2"(%2, %x, %8) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %9 : tensor<4xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: recover_erfc
func.func @erfc(%x: tensor<4xf32>) -> tensor<4xf32> {
  %1 = "tfl.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = arith.constant dense<1.0> : tensor<f32>
  %3 = "tfl.less"(%1, %2) : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
  %4 = "core.erf"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = arith.constant dense<1.0> : tensor<f32>
  %6 = "tfl.sub"(%5, %4) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "core.erfc"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %8 = "tfl.select_v2"(%3, %6, %7) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %8 : tensor<4xf32>
}
// expect:
//   func.func @erfc(%arg0: tensor<4xf32>) -> tensor<4xf32> {
//     %0 = "core.erfc"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
//     return %0 : tensor<4xf32>
//   }

// -----
// passes: simplify
// declines: recover_erfc "not those"
func.func @not_quite_erfc(%x: tensor<4xf32>) -> tensor<4xf32> {
  %1 = "tfl.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = arith.constant dense<1.0> : tensor<f32>
  %3 = "tfl.less"(%1, %2) : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
  %4 = "tfl.tanh"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %5 = arith.constant dense<1.0> : tensor<f32>
  %6 = "tfl.sub"(%5, %4) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %7 = "core.erfc"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %8 = "tfl.select_v2"(%3, %6, %7) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %8 : tensor<4xf32>
}
// expect: unchanged
