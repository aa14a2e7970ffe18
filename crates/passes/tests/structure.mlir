// passes: inline
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "func.call"(%x) {callee = @twice} : (tensor<2xf32>) -> tensor<2xf32>
  %z = "other.call"(%y) {f = @negate} : (tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}
func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = call @negate(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = "tfl.sub"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %z : tensor<2xf32>
}
func.func private @negate(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
// expect:
//   func.func @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %0 = "tfl.neg"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     %1 = tfl.sub %arg0, %0 : tensor<2xf32>
//     %2 = "tfl.neg"(%1) : (tensor<2xf32>) -> tensor<2xf32>
//     return %2 : tensor<2xf32>
//   }

// -----
// A function that an unknown op names must stay.
// passes: inline
// numerics: unchecked
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "other.map"(%x) {body = @named} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @named() { return }
func.func private @unused() { return }
// expect:
//   func.func @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %0 = "other.map"(%arg0) {body = @named} : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }
//   func.func private @named() {
//     return
//   }

// -----
// passes: inline
// fails: "calls itself"
func.func @forever(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "func.call"(%x) {callee = @forever} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----
// passes: infer
func.func @shapes_and_constants_feed_each_other(%x: tensor<2x3xf32>) -> tensor<?x?xf32> {
  %sizes = "tfl.shape"(%x) : (tensor<2x3xf32>) -> tensor<2xi32>
  %twice = "tfl.add"(%sizes, %sizes) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %ones = arith.constant dense<1.0> : tensor<f32>
  %filled = "tfl.fill"(%twice, %ones) : (tensor<2xi32>, tensor<f32>) -> tensor<?x?xf32>
  return %filled : tensor<?x?xf32>
}
// expect:
//   func.func @shapes_and_constants_feed_each_other(%arg0: tensor<2x3xf32>) -> tensor<4x6xf32> {
//     %cst = arith.constant dense<[2, 3]> : tensor<2xi32>
//     %cst_0 = arith.constant dense<[4, 6]> : tensor<2xi32>
//     %cst_1 = arith.constant dense<1.000000e+00> : tensor<f32>
//     %cst_2 = arith.constant dense<1.000000e+00> : tensor<4x6xf32>
//     return %cst_2 : tensor<4x6xf32>
//   }

// -----
// passes: infer
// fails: "broadcast"
func.func @misfit(%x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<?xf32> {
  %a = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<?xf32>
  %b = "tfl.add"(%a, %y) : (tensor<?xf32>, tensor<3xf32>) -> tensor<?xf32>
  return %b : tensor<?xf32>
}

// -----
// What grows in a loop must not keep the size that it starts with.
// passes: infer
func.func @grows(%x: tensor<1xf32>) -> tensor<?xf32> {
  %y = "tfl.while"(%x) ({
  ^bb0(%v: tensor<?xf32>):
    %limit = arith.constant dense<[5]> : tensor<1xi32>
    %size = "tfl.shape"(%v) : (tensor<?xf32>) -> tensor<1xi32>
    %more = "tfl.less"(%size, %limit) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    "tfl.yield"(%more) : (tensor<1xi1>) -> ()
  }, {
  ^bb0(%v: tensor<?xf32>):
    %next = "tfl.concatenation"(%v, %v) {axis = 0 : i32} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    "tfl.yield"(%next) : (tensor<?xf32>) -> ()
  }) : (tensor<1xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
// expect: unchanged

// -----
// passes: cse
func.func @equal_and_nearly_equal(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xi64>) {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %again = arith.constant dense<0.0> : tensor<f32>
  %negative = arith.constant dense<-0.0> : tensor<f32>
  %a = "tfl.div"(%x, %zero) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %b = "tfl.div"(%x, %again) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %c = "tfl.div"(%x, %negative) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %d = "tfl.cast"(%x) : (tensor<2xf32>) -> tensor<2xi32>
  %e = "tfl.cast"(%x) : (tensor<2xf32>) -> tensor<2xi64>
  return %a, %b, %c, %d, %e : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xi64>
}
// expect:
//   func.func @equal_and_nearly_equal(%arg0: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xi64>) {
//     %cst = arith.constant dense<0.000000e+00> : tensor<f32>
//     %cst_0 = arith.constant dense<-0.000000e+00> : tensor<f32>
//     %0 = tfl.div(%arg0, %cst) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
//     %1 = tfl.div(%arg0, %cst_0) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
//     %2 = "tfl.cast"(%arg0) : (tensor<2xf32>) -> tensor<2xi32>
//     %3 = "tfl.cast"(%arg0) : (tensor<2xf32>) -> tensor<2xi64>
//     return %0, %0, %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xi64>
//   }

// -----
// passes: cse
// numerics: unchecked
func.func @only_pure_ops_merge(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %a = "other.pure"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = "other.pure"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %c = "other.pure"(%x) {mode = 1} : (tensor<2xf32>) -> tensor<2xf32>
  %d = "other.read"(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %e = "other.read"(%b) : (tensor<2xf32>) -> tensor<2xf32>
  %f = "other.unknown"(%c) : (tensor<2xf32>) -> tensor<2xf32>
  %g = "other.unknown"(%c) : (tensor<2xf32>) -> tensor<2xf32>
  return %d, %e, %f, %g : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
// expect:
//   func.func @only_pure_ops_merge(%arg0: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
//     %0 = "other.pure"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     %1 = "other.pure"(%arg0) {mode = 1 : i64} : (tensor<2xf32>) -> tensor<2xf32>
//     %2 = "other.read"(%0) : (tensor<2xf32>) -> tensor<2xf32>
//     %3 = "other.read"(%0) : (tensor<2xf32>) -> tensor<2xf32>
//     %4 = "other.unknown"(%1) : (tensor<2xf32>) -> tensor<2xf32>
//     %5 = "other.unknown"(%1) : (tensor<2xf32>) -> tensor<2xf32>
//     return %2, %3, %4, %5 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
//   }

// -----
// An op in a region serves neither the other region nor what follows.
// passes: cse
func.func @scopes(%p: tensor<i1>, %x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %outer = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %y = "other.case"(%p) ({
    %a = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    "other.yield"(%a) : (tensor<2xf32>) -> ()
  }, {
    %a = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %b = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %c = "tfl.mul"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "other.yield"(%c) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>) -> tensor<2xf32>
  %z = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y, %z : tensor<2xf32>, tensor<2xf32>
}
// expect:
//   func.func @scopes(%arg0: tensor<i1>, %arg1: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
//     %0 = "tfl.abs"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//     %1 = "other.case"(%arg0) ({
//       %3 = "tfl.neg"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//       "other.yield"(%3) : (tensor<2xf32>) -> ()
//     }, {
//       %3 = "tfl.neg"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//       %4 = tfl.mul %3, %0 : tensor<2xf32>
//       "other.yield"(%4) : (tensor<2xf32>) -> ()
//     }) : (tensor<i1>) -> tensor<2xf32>
//     %2 = "tfl.neg"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//     return %1, %2 : tensor<2xf32>, tensor<2xf32>
//   }

// -----
// passes: dce
// numerics: unchecked
func.func @only_effects_stay(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = "other.pure"(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %c = "other.read"(%b) : (tensor<2xf32>) -> tensor<2xf32>
  %d = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %e = "other.write"(%d) : (tensor<2xf32>) -> tensor<2xf32>
  %f = "other.unknown"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %x : tensor<2xf32>
}
// expect:
//   func.func @only_effects_stay(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %0 = "tfl.abs"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     %1 = "other.write"(%0) : (tensor<2xf32>) -> tensor<2xf32>
//     %2 = "other.unknown"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     return %arg0 : tensor<2xf32>
//   }

// -----
// passes: merge-functions
// numerics: unchecked
func.func @serve(%x: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serve"]} {
  %y = "other.scale"(%x) {by = 2} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func @twin(%x: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["twin"]} {
  %y = "other.scale"(%x) {by = 2} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func @other_attribute(%x: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["other_attribute"]} {
  %y = "other.scale"(%x) {by = 3} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func @other_name(%x: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["z"]}) attributes {tf_saved_model.exported_names = ["other_name"]} {
  %y = "other.scale"(%x) {by = 2} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
// expect:
//   func.func @serve(%arg0: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serve", "twin"]} {
//     %0 = "other.scale"(%arg0) {by = 2 : i64} : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }
//   func.func @other_attribute(%arg0: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["other_attribute"]} {
//     %0 = "other.scale"(%arg0) {by = 3 : i64} : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }
//   func.func @other_name(%arg0: tensor<2xf32> {tf_saved_model.index_path = ["x"]}) -> (tensor<2xf32> {tf_saved_model.index_path = ["z"]}) attributes {tf_saved_model.exported_names = ["other_name"]} {
//     %0 = "other.scale"(%arg0) {by = 2 : i64} : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }

// -----
// The known element of a list that is partly open overflows as it would at run time.
// passes: infer dce
func.func @followed_sizes_wrap(%x: tensor<?xf32>) -> (tensor<i64>, tensor<i64>) {
  %big = arith.constant dense<4294967299> : tensor<1xi64>
  %factor = arith.constant dense<1431655766> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %size = "tfl.shape"(%x) : (tensor<?xf32>) -> tensor<1xi64>
  %list = "tfl.concatenation"(%size, %big) {axis = 0 : i32} : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  %narrow = "tfl.cast"(%list) : (tensor<2xi64>) -> tensor<2xi32>
  %product = "tfl.mul"(%narrow, %factor) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %a = "tfl.cast"(%narrow) : (tensor<2xi32>) -> tensor<2xi64>
  %b = "tfl.cast"(%product) : (tensor<2xi32>) -> tensor<2xi64>
  %y = "tfl.gather"(%a, %one) {axis = 0 : i32} : (tensor<2xi64>, tensor<i32>) -> tensor<i64>
  %z = "tfl.gather"(%b, %one) {axis = 0 : i32} : (tensor<2xi64>, tensor<i32>) -> tensor<i64>
  return %y, %z : tensor<i64>, tensor<i64>
}
// expect:
//   func.func @followed_sizes_wrap(%arg0: tensor<?xf32>) -> (tensor<i64>, tensor<i64>) {
//     %cst = arith.constant dense<3> : tensor<i64>
//     %cst_0 = arith.constant dense<2> : tensor<i64>
//     return %cst, %cst_0 : tensor<i64>, tensor<i64>
//   }

// -----
// passes: infer
func.func @clamped_sizes_are_not_followed(%x: tensor<?xf32>) -> tensor<i32> {
  %negative = arith.constant dense<-5> : tensor<1xi32>
  %one = arith.constant dense<1> : tensor<i32>
  %size = "tfl.shape"(%x) : (tensor<?xf32>) -> tensor<1xi32>
  %list = "tfl.concatenation"(%size, %negative) {axis = 0 : i32, fused_activation_function = "RELU"}
      : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %y = "tfl.gather"(%list, %one) {axis = 0 : i32} : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
  return %y : tensor<i32>
}
// expect: unchanged
