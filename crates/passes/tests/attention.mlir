// passes: layout simplify
// applies: transpose_on_fewer_axes scale_on_fewer_axes mask_on_fewer_axes softmax_on_fewer_axes
func.func @grouped_scores(%x: tensor<1x2x3x3xf32>, %mask: tensor<3x3xi1>) -> tensor<1x2x3x3xf32> {
  %2 = arith.constant dense<[1, 2, 3, 1, 3]> : tensor<5xi32>
  %3 = "tfl.reshape"(%x, %2) : (tensor<1x2x3x3xf32>, tensor<5xi32>) -> tensor<1x2x3x1x3xf32>
  %4 = arith.constant dense<0.5> : tensor<f32>
  %5 = "tfl.mul"(%3, %4) : (tensor<1x2x3x1x3xf32>, tensor<f32>) -> tensor<1x2x3x1x3xf32>
  %6 = arith.constant dense<[3, 0, 1, 2, 4]> : tensor<5xi32>
  %7 = "tfl.transpose"(%5, %6) : (tensor<1x2x3x1x3xf32>, tensor<5xi32>) -> tensor<1x1x2x3x3xf32>
  %8 = arith.constant dense<-1000.0> : tensor<f32>
  %9 = "tfl.select_v2"(%mask, %7, %8) : (tensor<3x3xi1>, tensor<1x1x2x3x3xf32>, tensor<f32>) -> tensor<1x1x2x3x3xf32>
  %10 = "tfl.softmax"(%9) : (tensor<1x1x2x3x3xf32>) -> tensor<1x1x2x3x3xf32>
  %11 = arith.constant dense<[1, 2, 3, 3]> : tensor<4xi32>
  %12 = "tfl.reshape"(%10, %11) : (tensor<1x1x2x3x3xf32>, tensor<4xi32>) -> tensor<1x2x3x3xf32>
  return %12 : tensor<1x2x3x3xf32>
}
// expect:
//   func.func @grouped_scores(%arg0: tensor<1x2x3x3xf32>, %arg1: tensor<3x3xi1>) -> tensor<1x2x3x3xf32> {
//     %cst = arith.constant dense<5.000000e-01> : tensor<f32>
//     %0 = tfl.mul(%arg0, %cst) : (tensor<1x2x3x3xf32>, tensor<f32>) -> tensor<1x2x3x3xf32>
//     %cst_0 = arith.constant dense<-1.000000e+03> : tensor<f32>
//     %cst_1 = arith.constant dense<[1, 1, 3, 3]> : tensor<4xi32>
//     %1 = "tfl.reshape"(%arg1, %cst_1) : (tensor<3x3xi1>, tensor<4xi32>) -> tensor<1x1x3x3xi1>
//     %2 = "tfl.select_v2"(%1, %0, %cst_0) : (tensor<1x1x3x3xi1>, tensor<1x2x3x3xf32>, tensor<f32>) -> tensor<1x2x3x3xf32>
//     %3 = "tfl.softmax"(%2) : (tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32>
//     return %3 : tensor<1x2x3x3xf32>
//   }

// -----
// passes: layout
// declines: transpose_on_fewer_axes "read elsewhere"
// declines: scale_on_fewer_axes "read elsewhere"
// declines: mask_on_fewer_axes "read elsewhere"
func.func @shared_reshape(%x: tensor<2x3xf32>, %mask: tensor<1xi1>) -> (tensor<1x3x1x2x1xf32>, tensor<1x2x1x3x1xf32>, tensor<1x2x1x3x1xf32>) {
  %2 = arith.constant dense<[1, 2, 1, 3, 1]> : tensor<5xi32>
  %3 = "tfl.reshape"(%x, %2) : (tensor<2x3xf32>, tensor<5xi32>) -> tensor<1x2x1x3x1xf32>
  %4 = arith.constant dense<[0, 3, 2, 1, 4]> : tensor<5xi32>
  %5 = "tfl.transpose"(%3, %4) : (tensor<1x2x1x3x1xf32>, tensor<5xi32>) -> tensor<1x3x1x2x1xf32>
  %6 = arith.constant dense<2.0> : tensor<f32>
  %7 = "tfl.mul"(%3, %6) : (tensor<1x2x1x3x1xf32>, tensor<f32>) -> tensor<1x2x1x3x1xf32>
  %8 = arith.constant dense<0.0> : tensor<f32>
  %9 = "tfl.select_v2"(%mask, %3, %8) : (tensor<1xi1>, tensor<1x2x1x3x1xf32>, tensor<f32>) -> tensor<1x2x1x3x1xf32>
  return %5, %7, %9 : tensor<1x3x1x2x1xf32>, tensor<1x2x1x3x1xf32>, tensor<1x2x1x3x1xf32>
}
// expect: unchanged

// -----
// passes: layout
// declines: softmax_on_fewer_axes "new one"
func.func @new_last_axis(%x: tensor<2x3xf32>) -> tensor<1x2x1x3x1xf32> {
  %1 = arith.constant dense<[1, 2, 1, 3, 1]> : tensor<5xi32>
  %2 = "tfl.reshape"(%x, %1) : (tensor<2x3xf32>, tensor<5xi32>) -> tensor<1x2x1x3x1xf32>
  %3 = "tfl.softmax"(%2) : (tensor<1x2x1x3x1xf32>) -> tensor<1x2x1x3x1xf32>
  return %3 : tensor<1x2x1x3x1xf32>
}
// expect: unchanged

// -----
// passes: fuse
// applies: fuse_scale_of_scores fuse_scale
func.func @scaled_scores(%x: tensor<3x2xf32>, %k: tensor<2x3x2xf32>) -> tensor<2x3x3xf32> {
  %2 = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]> : tensor<4x2xf32>
  %3 = "tfl.fully_connected"(%x, %2) : (tensor<3x2xf32>, tensor<4x2xf32>) -> tensor<3x4xf32>
  %4 = arith.constant dense<[3, 2, 2]> : tensor<3xi32>
  %5 = "tfl.reshape"(%3, %4) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
  %6 = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
  %7 = "tfl.transpose"(%5, %6) : (tensor<3x2x2xf32>, tensor<3xi32>) -> tensor<2x3x2xf32>
  %8 = "tfl.batch_matmul"(%7, %k) {adj_y = true} : (tensor<2x3x2xf32>, tensor<2x3x2xf32>) -> tensor<2x3x3xf32>
  %9 = arith.constant dense<0.25> : tensor<f32>
  %10 = "tfl.mul"(%8, %9) : (tensor<2x3x3xf32>, tensor<f32>) -> tensor<2x3x3xf32>
  return %10 : tensor<2x3x3xf32>
}
// expect:
//   func.func @scaled_scores(%arg0: tensor<3x2xf32>, %arg1: tensor<2x3x2xf32>) -> tensor<2x3x3xf32> {
//     %cst = arith.constant dense<[3, 2, 2]> : tensor<3xi32>
//     %cst_0 = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
//     %cst_1 = arith.constant dense<[[2.500000e-01, 5.000000e-01], [7.500000e-01, 1.000000e+00], [1.250000e+00, 1.500000e+00], [1.750000e+00, 2.000000e+00]]> : tensor<4x2xf32>
//     %0 = "tfl.fully_connected"(%arg0, %cst_1) <{keep_num_dims = false}> : (tensor<3x2xf32>, tensor<4x2xf32>) -> tensor<3x4xf32>
//     %1 = "tfl.reshape"(%0, %cst) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
//     %2 = "tfl.transpose"(%1, %cst_0) : (tensor<3x2x2xf32>, tensor<3xi32>) -> tensor<2x3x2xf32>
//     %3 = "tfl.batch_matmul"(%2, %arg1) <{adj_x = false, adj_y = true}> : (tensor<2x3x2xf32>, tensor<2x3x2xf32>) -> tensor<2x3x3xf32>
//     return %3 : tensor<2x3x3xf32>
//   }

// -----
// passes: fuse
// declines: fuse_scale_of_scores "read elsewhere"
func.func @shared_queries(%x: tensor<3x2xf32>, %k: tensor<2x3x2xf32>) -> (tensor<2x3x3xf32>, tensor<3x4xf32>) {
  %2 = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]> : tensor<4x2xf32>
  %3 = "tfl.fully_connected"(%x, %2) : (tensor<3x2xf32>, tensor<4x2xf32>) -> tensor<3x4xf32>
  %4 = arith.constant dense<[3, 2, 2]> : tensor<3xi32>
  %5 = "tfl.reshape"(%3, %4) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
  %6 = arith.constant dense<[1, 0, 2]> : tensor<3xi32>
  %7 = "tfl.transpose"(%5, %6) : (tensor<3x2x2xf32>, tensor<3xi32>) -> tensor<2x3x2xf32>
  %8 = "tfl.batch_matmul"(%7, %k) {adj_y = true} : (tensor<2x3x2xf32>, tensor<2x3x2xf32>) -> tensor<2x3x3xf32>
  %9 = arith.constant dense<0.25> : tensor<f32>
  %10 = "tfl.mul"(%8, %9) : (tensor<2x3x3xf32>, tensor<f32>) -> tensor<2x3x3xf32>
  return %10, %3 : tensor<2x3x3xf32>, tensor<3x4xf32>
}
// expect: unchanged
