// passes: fuse-lstm
// applies: fuse_lstm
func.func @gates_in_another_order(%x: tensor<3x2x1xf32>, %start: tensor<2x2xf32>) -> (tensor<3x2x2xf32>, tensor<2x2xf32>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %limit = arith.constant dense<3> : tensor<i32>
  %blank = arith.constant dense<0.0> : tensor<3x2x2xf32>
  %w = arith.constant dense<[[-0.5], [0.9], [-0.7], [-0.1], [-0.6], [0.6], [0.5], [0.6]]> : tensor<8x1xf32>
  %r = arith.constant dense<[[0.3, -0.3], [-0.6, 0.6], [-0.9, 0.3], [0.4, -0.9], [0.5, -0.1], [-0.2, 0.9], [-0.6, 0.1], [-0.9, -0.9]]> : tensor<8x2xf32>
  %b = arith.constant dense<[-0.9, 0.8, -0.9, 0.3, -0.3, 0.4, -0.9, 0.7]> : tensor<8xf32>
  %origin = arith.constant dense<0> : tensor<2xi32>
  %end:4 = "tfl.while"(%zero, %blank, %start, %start) ({
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %goes_on = "tfl.less"(%t, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %row = "tfl.gather"(%x, %t) {axis = 0 : i32} : (tensor<3x2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %new = "tfl.fully_connected"(%row, %w, %b) : (tensor<2x1xf32>, tensor<8x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
    %old = "tfl.fully_connected"(%h, %r) : (tensor<2x2xf32>, tensor<8x2xf32>) -> tensor<2x8xf32>
    %sum = "tfl.add"(%old, %new) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
    %gate:4 = "tfl.split"(%one, %sum) {num_splits = 4 : i32} : (tensor<i32>, tensor<2x8xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
    %admit = "tfl.logistic"(%gate#1) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %keep = "tfl.logistic"(%gate#2) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %candidate = "tfl.tanh"(%gate#0) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %show = "tfl.logistic"(%gate#3) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %kept = "tfl.mul"(%c, %keep) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %added = "tfl.mul"(%admit, %candidate) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cell = "tfl.add"(%added, %kept) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %squashed = "tfl.tanh"(%cell) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %out = "tfl.mul"(%show, %squashed) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %item = "tfl.expand_dims"(%out, %zero) : (tensor<2x2xf32>, tensor<i32>) -> tensor<1x2x2xf32>
    %index = "tfl.expand_dims"(%t, %zero) : (tensor<i32>, tensor<i32>) -> tensor<1xi32>
    %begin = "tfl.concatenation"(%index, %origin) {axis = 0 : i32} : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
    %longer = "tfl.dynamic_update_slice"(%list, %item, %begin) : (tensor<3x2x2xf32>, tensor<1x2x2xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
    %later = "tfl.add"(%t, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tfl.yield"(%later, %longer, %out, %cell) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  }) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
  return %end#1, %end#2 : tensor<3x2x2xf32>, tensor<2x2xf32>
}
// expect:
//   func.func @gates_in_another_order(%arg0: tensor<3x2x1xf32>, %arg1: tensor<2x2xf32>) -> (tensor<3x2x2xf32>, tensor<2x2xf32>) {
//     %cst = arith.constant dense<1> : tensor<i32>
//     %cst_0 = arith.constant dense<3> : tensor<i32>
//     %cst_1 = arith.constant dense<[[-5.000000e-01], [9.000000e-01], [-7.000000e-01], [-1.000000e-01], [-6.000000e-01], [6.000000e-01], [5.000000e-01], [6.000000e-01]]> : tensor<8x1xf32>
//     %cst_2 = arith.constant dense<[[3.000000e-01, -3.000000e-01], [-6.000000e-01, 6.000000e-01], [-9.000000e-01, 3.000000e-01], [4.000000e-01, -9.000000e-01], [5.000000e-01, -1.000000e-01], [-2.000000e-01, 9.000000e-01], [-6.000000e-01, 1.000000e-01], [-9.000000e-01, -9.000000e-01]]> : tensor<8x2xf32>
//     %cst_3 = arith.constant dense<[-9.000000e-01, 8.000000e-01, -9.000000e-01, 3.000000e-01, -3.000000e-01, 4.000000e-01, -9.000000e-01, 7.000000e-01]> : tensor<8xf32>
//     %cst_4 = arith.constant dense<0> : tensor<2xi32>
//     %cst_5 = arith.constant dense<[[-7.000000e-01], [-1.000000e-01]]> : tensor<2x1xf32>
//     %cst_6 = arith.constant dense<[[-6.000000e-01], [6.000000e-01]]> : tensor<2x1xf32>
//     %cst_7 = arith.constant dense<[[-5.000000e-01], [9.000000e-01]]> : tensor<2x1xf32>
//     %cst_8 = arith.constant dense<[[5.000000e-01], [6.000000e-01]]> : tensor<2x1xf32>
//     %cst_9 = arith.constant dense<[[-9.000000e-01, 3.000000e-01], [4.000000e-01, -9.000000e-01]]> : tensor<2x2xf32>
//     %cst_10 = arith.constant dense<[[5.000000e-01, -1.000000e-01], [-2.000000e-01, 9.000000e-01]]> : tensor<2x2xf32>
//     %cst_11 = arith.constant dense<[[3.000000e-01, -3.000000e-01], [-6.000000e-01, 6.000000e-01]]> : tensor<2x2xf32>
//     %cst_12 = arith.constant dense<[[-6.000000e-01, 1.000000e-01], [-9.000000e-01, -9.000000e-01]]> : tensor<2x2xf32>
//     %cst_13 = arith.constant dense<[-9.000000e-01, 3.000000e-01]> : tensor<2xf32>
//     %cst_14 = arith.constant dense<[-3.000000e-01, 4.000000e-01]> : tensor<2xf32>
//     %cst_15 = arith.constant dense<[-9.000000e-01, 8.000000e-01]> : tensor<2xf32>
//     %cst_16 = arith.constant dense<[-9.000000e-01, 7.000000e-01]> : tensor<2xf32>
//     %0 = "tfl.no_value"() : () -> none
//     %1 = "tfl.unidirectional_sequence_lstm"(%arg0, %cst_5, %cst_6, %cst_7, %cst_8, %cst_9, %cst_10, %cst_11, %cst_12, %0, %0, %0, %cst_13, %cst_14, %cst_15, %cst_16, %0, %0, %arg1, %arg1, %0, %0, %0, %0) <{cell_clip = 0.000000e+00 : f32, fused_activation_function = "TANH", proj_clip = 0.000000e+00 : f32, time_major = true}> : (tensor<3x2x1xf32>, tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, none, none, none, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, none, none, tensor<2x2xf32>, tensor<2x2xf32>, none, none, none, none) -> tensor<3x2x2xf32>
//     %cst_17 = arith.constant dense<-1> : tensor<1xi32>
//     %cst_18 = arith.constant dense<0> : tensor<1xi32>
//     %cst_19 = arith.constant dense<1> : tensor<1xi32>
//     %2 = "tfl.strided_slice"(%1, %cst_17, %cst_18, %cst_19) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 1 : i32}> : (tensor<3x2x2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2x2xf32>
//     return %1, %2 : tensor<3x2x2xf32>, tensor<2x2xf32>
//   }

// -----
// passes: fuse-lstm
// declines: fuse_lstm "is read afterwards"
func.func @last_cell(%x: tensor<3x2x1xf32>, %start: tensor<2x2xf32>) -> (tensor<2x2xf32>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %limit = arith.constant dense<3> : tensor<i32>
  %blank = arith.constant dense<0.0> : tensor<3x2x2xf32>
  %w = arith.constant dense<[[-0.5], [0.9], [-0.7], [-0.1], [-0.6], [0.6], [0.5], [0.6]]> : tensor<8x1xf32>
  %r = arith.constant dense<[[0.3, -0.3], [-0.6, 0.6], [-0.9, 0.3], [0.4, -0.9], [0.5, -0.1], [-0.2, 0.9], [-0.6, 0.1], [-0.9, -0.9]]> : tensor<8x2xf32>
  %b = arith.constant dense<[-0.9, 0.8, -0.9, 0.3, -0.3, 0.4, -0.9, 0.7]> : tensor<8xf32>
  %origin = arith.constant dense<0> : tensor<2xi32>
  %end:4 = "tfl.while"(%zero, %blank, %start, %start) ({
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %goes_on = "tfl.less"(%t, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %row = "tfl.gather"(%x, %t) {axis = 0 : i32} : (tensor<3x2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %new = "tfl.fully_connected"(%row, %w, %b) : (tensor<2x1xf32>, tensor<8x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
    %old = "tfl.fully_connected"(%h, %r) : (tensor<2x2xf32>, tensor<8x2xf32>) -> tensor<2x8xf32>
    %sum = "tfl.add"(%old, %new) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
    %gate:4 = "tfl.split"(%one, %sum) {num_splits = 4 : i32} : (tensor<i32>, tensor<2x8xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
    %admit = "tfl.logistic"(%gate#1) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %keep = "tfl.logistic"(%gate#2) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %candidate = "tfl.tanh"(%gate#0) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %show = "tfl.logistic"(%gate#3) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %kept = "tfl.mul"(%c, %keep) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %added = "tfl.mul"(%admit, %candidate) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cell = "tfl.add"(%added, %kept) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %squashed = "tfl.tanh"(%cell) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %out = "tfl.mul"(%show, %squashed) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %item = "tfl.expand_dims"(%out, %zero) : (tensor<2x2xf32>, tensor<i32>) -> tensor<1x2x2xf32>
    %index = "tfl.expand_dims"(%t, %zero) : (tensor<i32>, tensor<i32>) -> tensor<1xi32>
    %begin = "tfl.concatenation"(%index, %origin) {axis = 0 : i32} : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
    %longer = "tfl.dynamic_update_slice"(%list, %item, %begin) : (tensor<3x2x2xf32>, tensor<1x2x2xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
    %later = "tfl.add"(%t, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tfl.yield"(%later, %longer, %out, %cell) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  }) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
  return %end#3 : tensor<2x2xf32>
}
// expect: unchanged

// -----
// passes: fuse-lstm
// declines: fuse_lstm "does not just run over"
func.func @stops_early(%x: tensor<3x2x1xf32>, %start: tensor<2x2xf32>) -> (tensor<2x2xf32>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %limit = arith.constant dense<2> : tensor<i32>
  %blank = arith.constant dense<0.0> : tensor<3x2x2xf32>
  %w = arith.constant dense<[[-0.5], [0.9], [-0.7], [-0.1], [-0.6], [0.6], [0.5], [0.6]]> : tensor<8x1xf32>
  %r = arith.constant dense<[[0.3, -0.3], [-0.6, 0.6], [-0.9, 0.3], [0.4, -0.9], [0.5, -0.1], [-0.2, 0.9], [-0.6, 0.1], [-0.9, -0.9]]> : tensor<8x2xf32>
  %b = arith.constant dense<[-0.9, 0.8, -0.9, 0.3, -0.3, 0.4, -0.9, 0.7]> : tensor<8xf32>
  %origin = arith.constant dense<0> : tensor<2xi32>
  %end:4 = "tfl.while"(%zero, %blank, %start, %start) ({
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %goes_on = "tfl.less"(%t, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%t: tensor<i32>, %list: tensor<3x2x2xf32>, %h: tensor<2x2xf32>, %c: tensor<2x2xf32>):
    %row = "tfl.gather"(%x, %t) {axis = 0 : i32} : (tensor<3x2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %new = "tfl.fully_connected"(%row, %w, %b) : (tensor<2x1xf32>, tensor<8x1xf32>, tensor<8xf32>) -> tensor<2x8xf32>
    %old = "tfl.fully_connected"(%h, %r) : (tensor<2x2xf32>, tensor<8x2xf32>) -> tensor<2x8xf32>
    %sum = "tfl.add"(%old, %new) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
    %gate:4 = "tfl.split"(%one, %sum) {num_splits = 4 : i32} : (tensor<i32>, tensor<2x8xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
    %admit = "tfl.logistic"(%gate#1) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %keep = "tfl.logistic"(%gate#2) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %candidate = "tfl.tanh"(%gate#0) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %show = "tfl.logistic"(%gate#3) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %kept = "tfl.mul"(%c, %keep) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %added = "tfl.mul"(%admit, %candidate) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cell = "tfl.add"(%added, %kept) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %squashed = "tfl.tanh"(%cell) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %out = "tfl.mul"(%show, %squashed) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %item = "tfl.expand_dims"(%out, %zero) : (tensor<2x2xf32>, tensor<i32>) -> tensor<1x2x2xf32>
    %index = "tfl.expand_dims"(%t, %zero) : (tensor<i32>, tensor<i32>) -> tensor<1xi32>
    %begin = "tfl.concatenation"(%index, %origin) {axis = 0 : i32} : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
    %longer = "tfl.dynamic_update_slice"(%list, %item, %begin) : (tensor<3x2x2xf32>, tensor<1x2x2xf32>, tensor<3xi32>) -> tensor<3x2x2xf32>
    %later = "tfl.add"(%t, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tfl.yield"(%later, %longer, %out, %cell) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> ()
  }) : (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<i32>, tensor<3x2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
  return %end#2 : tensor<2x2xf32>
}
// expect: unchanged
