// passes: simplify cse
// applies: slices_to_split
func.func @halves(%x: tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %1 = arith.constant dense<[0, 2]> : tensor<2xi32>
  %2 = arith.constant dense<[2, 2]> : tensor<2xi32>
  %3 = "tfl.slice"(%x, %1, %2) : (tensor<2x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
  %4 = arith.constant dense<[0, 0]> : tensor<2xi32>
  %5 = arith.constant dense<[2, 2]> : tensor<2xi32>
  %6 = "tfl.slice"(%x, %4, %5) : (tensor<2x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
  return %3, %6 : tensor<2x2xf32>, tensor<2x2xf32>
}
// expect:
//   func.func @halves(%arg0: tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
//     %cst = arith.constant dense<1> : tensor<i32>
//     %0:2 = "tfl.split"(%cst, %arg0) <{num_splits = 2 : i32}> : (tensor<i32>, tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
//     return %0#1, %0#0 : tensor<2x2xf32>, tensor<2x2xf32>
//   }

// -----
// passes: simplify
// declines: slices_to_split "read elsewhere"
func.func @half_and_whole(%x: tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x4xf32>) {
  %1 = arith.constant dense<[0, 0]> : tensor<2xi32>
  %2 = arith.constant dense<[2, 2]> : tensor<2xi32>
  %3 = "tfl.slice"(%x, %1, %2) : (tensor<2x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
  %4 = "tfl.tanh"(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %3, %4 : tensor<2x2xf32>, tensor<2x4xf32>
}
// expect: unchanged

// -----
// passes: simplify
// applies: drop_check_of_counter
func.func @within_rows(%rows: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %last = arith.constant dense<3> : tensor<i32>
  %count = arith.constant dense<4> : tensor<i32>
  %r:2 = "tfl.while"(%zero, %start) ({
  ^bb0(%i: tensor<i32>, %sum: tensor<f32>):
    %more = tfl.less(%i, %count) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tfl.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>, %sum: tensor<f32>):
    %below = tfl.minimum %i, %last : tensor<i32>
    %row = tfl.gather(%rows, %below) {axis = 0 : i32} : (tensor<4xf32>, tensor<i32>) -> tensor<f32>
    %next = tfl.add %i, %one : tensor<i32>
    %total = tfl.add %sum, %row : tensor<f32>
    tfl.yield %next, %total : tensor<i32>, tensor<f32>
  }) : (tensor<i32>, tensor<f32>) -> (tensor<i32>, tensor<f32>)
  return %r#1 : tensor<f32>
}
// expect:
//   func.func @within_rows(%arg0: tensor<4xf32>, %arg1: tensor<f32>) -> tensor<f32> {
//     %cst = arith.constant dense<0> : tensor<i32>
//     %cst_0 = arith.constant dense<1> : tensor<i32>
//     %cst_1 = arith.constant dense<4> : tensor<i32>
//     %0:2 = "tfl.while"(%cst, %arg1) ({
//     ^bb0(%arg2: tensor<i32>, %arg3: tensor<f32>):
//       %1 = tfl.less(%arg2, %cst_1) : (tensor<i32>, tensor<i32>) -> tensor<i1>
//       "tfl.yield"(%1) : (tensor<i1>) -> ()
//     }, {
//     ^bb0(%arg2: tensor<i32>, %arg3: tensor<f32>):
//       %1 = "tfl.gather"(%arg0, %arg2) <{axis = 0 : i32}> : (tensor<4xf32>, tensor<i32>) -> tensor<f32>
//       %2 = tfl.add %arg2, %cst_0 : tensor<i32>
//       %3 = tfl.add %arg3, %1 : tensor<f32>
//       "tfl.yield"(%2, %3) : (tensor<i32>, tensor<f32>) -> ()
//     }) : (tensor<i32>, tensor<f32>) -> (tensor<i32>, tensor<f32>)
//     return %0#1 : tensor<f32>
//   }

// -----
// passes: simplify
// declines: drop_check_of_counter "may pass"
func.func @past_rows(%rows: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %last = arith.constant dense<2> : tensor<i32>
  %count = arith.constant dense<4> : tensor<i32>
  %r:2 = "tfl.while"(%zero, %start) ({
  ^bb0(%i: tensor<i32>, %sum: tensor<f32>):
    %more = tfl.less(%i, %count) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tfl.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>, %sum: tensor<f32>):
    %below = tfl.minimum %i, %last : tensor<i32>
    %row = tfl.gather(%rows, %below) {axis = 0 : i32} : (tensor<4xf32>, tensor<i32>) -> tensor<f32>
    %next = tfl.add %i, %one : tensor<i32>
    %total = tfl.add %sum, %row : tensor<f32>
    tfl.yield %next, %total : tensor<i32>, tensor<f32>
  }) : (tensor<i32>, tensor<f32>) -> (tensor<i32>, tensor<f32>)
  return %r#1 : tensor<f32>
}
// expect: unchanged
