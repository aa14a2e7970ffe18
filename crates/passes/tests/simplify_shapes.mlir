// passes: simplify
// applies: merge_reshapes drop_idle_reshape
func.func @there_and_back(%x: tensor<?x6xf32>) -> tensor<?x6xf32> {
  %split = arith.constant dense<[-1, 2, 3]> : tensor<3xi32>
  %joined = arith.constant dense<[-1, 6]> : tensor<2xi32>
  %a = "tfl.reshape"(%x, %split) : (tensor<?x6xf32>, tensor<3xi32>) -> tensor<?x2x3xf32>
  %b = "tfl.reshape"(%a, %joined) : (tensor<?x2x3xf32>, tensor<2xi32>) -> tensor<?x6xf32>
  return %b : tensor<?x6xf32>
}
// expect:
//   func.func @there_and_back(%arg0: tensor<?x6xf32>) -> tensor<?x6xf32> {
//     return %arg0 : tensor<?x6xf32>
//   }

// -----
// passes: simplify
// declines: drop_idle_reshape "may differ"
// declines: fix_reshape_target "more than one size is open"
func.func @two_open_sizes(%x: tensor<?x?xf32>, %like: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %target = "tfl.shape"(%like) : (tensor<?x?xf32>) -> tensor<2xi32>
  %y = "tfl.reshape"(%x, %target) : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
// expect: unchanged

// -----
// passes: simplify
// declines: merge_reshapes "rescales"
// numerics: unchecked
func.func @rescaling_reshape(%x: tensor<6x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x2x!quant.uniform<i8:f32, 0.25>> {
  %split = arith.constant dense<[2, 3]> : tensor<2xi32>
  %other = arith.constant dense<[3, 2]> : tensor<2xi32>
  %a = "tfl.reshape"(%x, %split) : (tensor<6x!quant.uniform<i8:f32, 0.5>>, tensor<2xi32>) -> tensor<2x3x!quant.uniform<i8:f32, 0.25>>
  %b = "tfl.reshape"(%a, %other) : (tensor<2x3x!quant.uniform<i8:f32, 0.25>>, tensor<2xi32>) -> tensor<3x2x!quant.uniform<i8:f32, 0.25>>
  return %b : tensor<3x2x!quant.uniform<i8:f32, 0.25>>
}
// expect: unchanged

// -----
// passes: simplify
// applies: fix_reshape_target
func.func @computed_target(%x: tensor<?x2x3xf32>, %like: tensor<?x6xf32>) -> tensor<?x6xf32> {
  %target = "tfl.shape"(%like) : (tensor<?x6xf32>) -> tensor<2xi32>
  %y = "tfl.reshape"(%x, %target) : (tensor<?x2x3xf32>, tensor<2xi32>) -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}
// expect:
//   func.func @computed_target(%arg0: tensor<?x2x3xf32>, %arg1: tensor<?x6xf32>) -> tensor<?x6xf32> {
//     %cst = arith.constant dense<[-1, 6]> : tensor<2xi32>
//     %0 = "tfl.reshape"(%arg0, %cst) : (tensor<?x2x3xf32>, tensor<2xi32>) -> tensor<?x6xf32>
//     return %0 : tensor<?x6xf32>
//   }

// -----
// passes: simplify
// applies: keep_reduced_axes
// declines: keep_reduced_axes "read elsewhere"
func.func @reduced_axes(%x: tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x1xf32>, tensor<2xf32>) {
  %last = arith.constant dense<[1]> : tensor<1xi32>
  %column = arith.constant dense<[2, 1]> : tensor<2xi32>
  %mean = "tfl.mean"(%x, %last) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  %a = "tfl.reshape"(%mean, %column) : (tensor<2xf32>, tensor<2xi32>) -> tensor<2x1xf32>
  %sum = "tfl.sum"(%x, %last) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  %b = "tfl.reshape"(%sum, %column) : (tensor<2xf32>, tensor<2xi32>) -> tensor<2x1xf32>
  return %a, %b, %sum : tensor<2x1xf32>, tensor<2x1xf32>, tensor<2xf32>
}
// expect:
//   func.func @reduced_axes(%arg0: tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x1xf32>, tensor<2xf32>) {
//     %cst = arith.constant dense<1> : tensor<1xi32>
//     %cst_0 = arith.constant dense<[2, 1]> : tensor<2xi32>
//     %0 = "tfl.mean"(%arg0, %cst) <{keep_dims = true}> : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x1xf32>
//     %1 = "tfl.sum"(%arg0, %cst) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
//     %2 = "tfl.reshape"(%1, %cst_0) : (tensor<2xf32>, tensor<2xi32>) -> tensor<2x1xf32>
//     return %0, %2, %1 : tensor<2x1xf32>, tensor<2x1xf32>, tensor<2xf32>
//   }

// -----
// passes: simplify
func.func @reduced_axis_put_elsewhere(%x: tensor<2x2xf32>) -> tensor<1x2xf32> {
  %last = arith.constant dense<[1]> : tensor<1xi32>
  %row = arith.constant dense<[1, 2]> : tensor<2xi32>
  %mean = "tfl.mean"(%x, %last) : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<2xf32>
  %y = "tfl.reshape"(%mean, %row) : (tensor<2xf32>, tensor<2xi32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: squeeze_to_reshape expand_dims_to_reshape
func.func @unit_axes(%x: tensor<?x1x2xf32>) -> (tensor<?x2xf32>, tensor<?x1x2x1xf32>) {
  %axis = arith.constant dense<-1> : tensor<i32>
  %a = "tfl.squeeze"(%x) {squeeze_dims = [1]} : (tensor<?x1x2xf32>) -> tensor<?x2xf32>
  %b = "tfl.expand_dims"(%x, %axis) : (tensor<?x1x2xf32>, tensor<i32>) -> tensor<?x1x2x1xf32>
  return %a, %b : tensor<?x2xf32>, tensor<?x1x2x1xf32>
}
// expect:
//   func.func @unit_axes(%arg0: tensor<?x1x2xf32>) -> (tensor<?x2xf32>, tensor<?x1x2x1xf32>) {
//     %cst = arith.constant dense<[-1, 2]> : tensor<2xi32>
//     %0 = "tfl.reshape"(%arg0, %cst) : (tensor<?x1x2xf32>, tensor<2xi32>) -> tensor<?x2xf32>
//     %cst_0 = arith.constant dense<[-1, 1, 2, 1]> : tensor<4xi32>
//     %1 = "tfl.reshape"(%arg0, %cst_0) : (tensor<?x1x2xf32>, tensor<4xi32>) -> tensor<?x1x2x1xf32>
//     return %0, %1 : tensor<?x2xf32>, tensor<?x1x2x1xf32>
//   }

// -----
// passes: simplify
// declines: squeeze_to_reshape "more than one size is open"
// declines: expand_dims_to_reshape "more than one size is open"
func.func @unit_axes_among_open_sizes(%x: tensor<?x1x?xf32>) -> (tensor<?x?xf32>, tensor<1x?x1x?xf32>) {
  %axis = arith.constant dense<0> : tensor<i32>
  %a = "tfl.squeeze"(%x) {squeeze_dims = [1]} : (tensor<?x1x?xf32>) -> tensor<?x?xf32>
  %b = "tfl.expand_dims"(%x, %axis) : (tensor<?x1x?xf32>, tensor<i32>) -> tensor<1x?x1x?xf32>
  return %a, %b : tensor<?x?xf32>, tensor<1x?x1x?xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: strided_slice_to_reshape
// declines: strided_slice_to_reshape "may drop elements"
func.func @strided_slices(%x: tensor<1x3xf32>) -> (tensor<3xf32>, tensor<1x3xf32>) {
  %zeros = arith.constant dense<[0, 0]> : tensor<2xi32>
  %ones = arith.constant dense<[1, 1]> : tensor<2xi32>
  %back = arith.constant dense<[1, -1]> : tensor<2xi32>
  %row = "tfl.strided_slice"(%x, %zeros, %ones, %ones) {end_mask = 2 : i32, shrink_axis_mask = 1 : i32} : (tensor<1x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3xf32>
  %reversed = "tfl.strided_slice"(%x, %zeros, %zeros, %back) {begin_mask = 3 : i32, end_mask = 3 : i32} : (tensor<1x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x3xf32>
  return %row, %reversed : tensor<3xf32>, tensor<1x3xf32>
}
// expect:
//   func.func @strided_slices(%arg0: tensor<1x3xf32>) -> (tensor<3xf32>, tensor<1x3xf32>) {
//     %cst = arith.constant dense<0> : tensor<2xi32>
//     %cst_0 = arith.constant dense<[1, -1]> : tensor<2xi32>
//     %cst_1 = arith.constant dense<3> : tensor<1xi32>
//     %0 = "tfl.reshape"(%arg0, %cst_1) : (tensor<1x3xf32>, tensor<1xi32>) -> tensor<3xf32>
//     %1 = "tfl.strided_slice"(%arg0, %cst, %cst, %cst_0) <{begin_mask = 3 : i32, end_mask = 3 : i32}> : (tensor<1x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x3xf32>
//     return %0, %1 : tensor<3xf32>, tensor<1x3xf32>
//   }

// -----
// passes: simplify
// declines: strided_slice_to_reshape "may drop elements"
func.func @first_of_an_open_size(%x: tensor<?x3xf32>) -> tensor<3xf32> {
  %zero = arith.constant dense<[0]> : tensor<1xi32>
  %one = arith.constant dense<[1]> : tensor<1xi32>
  %row = "tfl.strided_slice"(%x, %zero, %one, %one) {shrink_axis_mask = 1 : i32} : (tensor<?x3xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<3xf32>
  return %row : tensor<3xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_idle_slice drop_idle_pad drop_idle_tile drop_idle_broadcast drop_idle_reduction
func.func @idle(%x: tensor<1x3xf32>) -> tensor<1x3xf32> {
  %zeros = arith.constant dense<[0, 0]> : tensor<2xi32>
  %ones = arith.constant dense<[1, 1]> : tensor<2xi32>
  %sizes = arith.constant dense<[1, 3]> : tensor<2xi32>
  %amounts = arith.constant dense<[[0, 0], [0, 0]]> : tensor<2x2xi32>
  %axis = arith.constant dense<[0]> : tensor<1xi32>
  %a = "tfl.slice"(%x, %zeros, %sizes) : (tensor<1x3xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x3xf32>
  %b = "tfl.pad"(%a, %amounts) : (tensor<1x3xf32>, tensor<2x2xi32>) -> tensor<1x3xf32>
  %c = "tfl.tile"(%b, %ones) : (tensor<1x3xf32>, tensor<2xi32>) -> tensor<1x3xf32>
  %d = "tfl.broadcast_to"(%c, %sizes) : (tensor<1x3xf32>, tensor<2xi32>) -> tensor<1x3xf32>
  %e = "tfl.mean"(%d, %axis) {keep_dims = true} : (tensor<1x3xf32>, tensor<1xi32>) -> tensor<1x3xf32>
  return %e : tensor<1x3xf32>
}
// expect:
//   func.func @idle(%arg0: tensor<1x3xf32>) -> tensor<1x3xf32> {
//     return %arg0 : tensor<1x3xf32>
//   }

// -----
// Each result has the type of its input, but not its size.
// passes: simplify
// declines: drop_idle_slice "may change the shape"
// declines: drop_idle_pad "may change the shape"
// declines: drop_idle_tile "may change the shape"
// declines: drop_idle_broadcast "may change the shape"
// declines: drop_idle_reduction "may change the shape"
func.func @busy_on_an_open_size(%x: tensor<?xf32>) -> tensor<?xf32> {
  %one = arith.constant dense<[1]> : tensor<1xi32>
  %rest = arith.constant dense<[-1]> : tensor<1xi32>
  %two = arith.constant dense<[2]> : tensor<1xi32>
  %amounts = arith.constant dense<[[1, 0]]> : tensor<1x2xi32>
  %axis = arith.constant dense<[0]> : tensor<1xi32>
  %a = "tfl.slice"(%x, %one, %rest) : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
  %b = "tfl.pad"(%a, %amounts) : (tensor<?xf32>, tensor<1x2xi32>) -> tensor<?xf32>
  %c = "tfl.tile"(%b, %two) : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
  %d = "tfl.sum"(%c, %axis) {keep_dims = true} : (tensor<?xf32>, tensor<1xi32>) -> tensor<1xf32>
  %size = "tfl.shape"(%x) : (tensor<?xf32>) -> tensor<1xi32>
  %e = "tfl.broadcast_to"(%d, %size) : (tensor<1xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %e : tensor<?xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_empty_parts
// declines: drop_empty_parts "every part is empty"
func.func @empty_parts(%x: tensor<2x3xf32>, %none: tensor<2x0xf32>) -> (tensor<2x3xf32>, tensor<2x0xf32>) {
  %a = "tfl.concatenation"(%none, %x, %none) {axis = -1 : i32} : (tensor<2x0xf32>, tensor<2x3xf32>, tensor<2x0xf32>) -> tensor<2x3xf32>
  %b = "tfl.concatenation"(%none, %none) {axis = 1 : i32} : (tensor<2x0xf32>, tensor<2x0xf32>) -> tensor<2x0xf32>
  return %a, %b : tensor<2x3xf32>, tensor<2x0xf32>
}
// expect:
//   func.func @empty_parts(%arg0: tensor<2x3xf32>, %arg1: tensor<2x0xf32>) -> (tensor<2x3xf32>, tensor<2x0xf32>) {
//     %0 = "tfl.concatenation"(%arg1, %arg1) <{axis = 1 : i32}> : (tensor<2x0xf32>, tensor<2x0xf32>) -> tensor<2x0xf32>
//     return %arg0, %0 : tensor<2x3xf32>, tensor<2x0xf32>
//   }
