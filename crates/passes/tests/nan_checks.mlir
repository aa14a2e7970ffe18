// passes: drop-nan-checks
// applies: take_the_number
func.func @guarded_maximum(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %2 = "tfl.not_equal"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = "tfl.maximum"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = "tfl.select_v2"(%2, %x, %3) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}
// expect:
//   func.func @guarded_maximum(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> {
//     %0 = "tfl.maximum"(%arg0, %arg1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
//     return %0 : tensor<4xf32>
//   }

// -----
// passes: drop-nan-checks
// declines: take_the_number "widens"
// numerics: unchecked
func.func @wider_mask(%x: tensor<4xf32>, %mask: tensor<2x4xi1>) -> tensor<2x4xf32> {
  %2 = arith.constant dense<0x7FC00000> : tensor<f32>
  %3 = "tfl.select_v2"(%mask, %x, %2) : (tensor<2x4xi1>, tensor<4xf32>, tensor<f32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}
// expect: unchanged
