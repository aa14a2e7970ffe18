// passes: prune-control-flow
func.func @decided(%x: tensor<2xf32>) -> tensor<2xf32> {
  %no = arith.constant dense<false> : tensor<i1>
  %y = "tfl.if"(%no, %x) ({
  ^bb0(%v: tensor<2xf32>):
    "tfl.yield"(%v) : (tensor<2xf32>) -> ()
  }, {
  ^bb0(%v: tensor<2xf32>):
    %negated = "tfl.neg"(%v) : (tensor<2xf32>) -> tensor<2xf32>
    "tfl.yield"(%negated) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
// expect:
//   func.func @decided(%arg0: tensor<2xf32>) -> tensor<2xf32> {
//     %cst = arith.constant dense<false> : tensor<i1>
//     %0 = "tfl.neg"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
//     return %0 : tensor<2xf32>
//   }

// -----
// passes: prune-control-flow
// numerics: unchecked
func.func @index_out_of_range_takes_the_last(%a: tensor<1xf32>, %b: tensor<1xf32>, %c: tensor<1xf32>) -> tensor<1xf32> {
  %index = arith.constant dense<-1> : tensor<i32>
  %y = "other.case"(%index) ({
    "other.yield"(%a) : (tensor<1xf32>) -> ()
  }, {
    "other.yield"(%b) : (tensor<1xf32>) -> ()
  }, {
    "other.yield"(%c) : (tensor<1xf32>) -> ()
  }) : (tensor<i32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}
// expect:
//   func.func @index_out_of_range_takes_the_last(%arg0: tensor<1xf32>, %arg1: tensor<1xf32>, %arg2: tensor<1xf32>) -> tensor<1xf32> {
//     %cst = arith.constant dense<-1> : tensor<i32>
//     return %arg2 : tensor<1xf32>
//   }

// -----
// passes: prune-control-flow
func.func @same_unused_and_chosen(%p: tensor<i1>, %a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %y:3 = "other.case"(%p, %a) ({
  ^bb0(%v: tensor<f32>):
    "other.yield"(%v, %v, %v) : (tensor<f32>, tensor<f32>, tensor<f32>) -> ()
  }, {
  ^bb0(%v: tensor<f32>):
    "other.yield"(%a, %b, %b) : (tensor<f32>, tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<i1>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>)
  return %y#0, %y#2 : tensor<f32>, tensor<f32>
}
// expect:
//   func.func @same_unused_and_chosen(%arg0: tensor<i1>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
//     %0 = "other.case"(%arg0) ({
//       "other.yield"(%arg1) : (tensor<f32>) -> ()
//     }, {
//       "other.yield"(%arg2) : (tensor<f32>) -> ()
//     }) : (tensor<i1>) -> tensor<f32>
//     return %arg1, %0 : tensor<f32>, tensor<f32>
//   }

// -----
// The limit is invariant and the last value idle. The counter and the swapped pair must stay, though one result is used.
// passes: prune-control-flow
func.func @carried(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %one = arith.constant dense<1.0> : tensor<f32>
  %four = arith.constant dense<4.0> : tensor<f32>
  %r:5 = "other.loop"(%one, %four, %x, %y, %x) ({
  ^bb0(%i: tensor<f32>, %limit: tensor<f32>, %a: tensor<f32>, %b: tensor<f32>, %idle: tensor<f32>):
    %more = "tfl.less"(%i, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "other.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<f32>, %limit: tensor<f32>, %a: tensor<f32>, %b: tensor<f32>, %idle: tensor<f32>):
    %next = "tfl.add"(%i, %one) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %sum = "tfl.add"(%idle, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "other.yield"(%next, %limit, %b, %a, %sum) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>)
  return %r#2 : tensor<f32>
}
// expect:
//   func.func @carried(%arg0: tensor<f32>, %arg1: tensor<f32>) -> tensor<f32> {
//     %cst = arith.constant dense<1.000000e+00> : tensor<f32>
//     %cst_0 = arith.constant dense<4.000000e+00> : tensor<f32>
//     %0:3 = "other.loop"(%cst, %arg0, %arg1) ({
//     ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>, %arg4: tensor<f32>):
//       %1 = tfl.less(%arg2, %cst_0) : (tensor<f32>, tensor<f32>) -> tensor<i1>
//       "other.yield"(%1) : (tensor<i1>) -> ()
//     }, {
//     ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>, %arg4: tensor<f32>):
//       %1 = tfl.add %arg2, %cst : tensor<f32>
//       "other.yield"(%1, %arg4, %arg3) : (tensor<f32>, tensor<f32>, tensor<f32>) -> ()
//     }) : (tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>)
//     return %0#1 : tensor<f32>
//   }

// -----
// passes: prune-control-flow dce
// numerics: unchecked
func.func @carried_only_for_an_effect(%p: tensor<i1>, %x: tensor<f32>) {
  %unused = "other.loop"(%x) ({
  ^bb0(%v: tensor<f32>):
    "other.yield"(%p) : (tensor<i1>) -> ()
  }, {
  ^bb0(%v: tensor<f32>):
    "other.write"(%v) : (tensor<f32>) -> ()
    %next = "tfl.neg"(%v) : (tensor<f32>) -> tensor<f32>
    "other.yield"(%next) : (tensor<f32>) -> ()
  }) : (tensor<f32>) -> tensor<f32>
  return
}
// expect: unchanged

// -----
// The second branch reads the first one's result, and what else reads that moves behind both.
// passes: merge-branches
func.func @merged(%c: tensor<i1>, %x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a:2 = "tfl.if"(%c, %x) ({
  ^bb0(%y: tensor<2xf32>):
    %0 = "tfl.abs"(%y) : (tensor<2xf32>) -> tensor<2xf32>
    "tfl.yield"(%0, %y) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }, {
  ^bb0(%y: tensor<2xf32>):
    %0 = "tfl.neg"(%y) : (tensor<2xf32>) -> tensor<2xf32>
    "tfl.yield"(%y, %0) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }) : (tensor<i1>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  %between = "tfl.tanh"(%a#0) : (tensor<2xf32>) -> tensor<2xf32>
  %b = "tfl.if"(%c, %a#1) ({
  ^bb0(%y: tensor<2xf32>):
    %0 = "tfl.mul"(%y, %a#0) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "tfl.yield"(%0) : (tensor<2xf32>) -> ()
  }, {
  ^bb0(%y: tensor<2xf32>):
    "tfl.yield"(%y) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  return %between, %b : tensor<2xf32>, tensor<2xf32>
}
// expect:
//   func.func @merged(%arg0: tensor<i1>, %arg1: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
//     %0:2 = "tfl.if"(%arg0) ({
//       %2 = "tfl.abs"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//       %3 = tfl.mul %arg1, %2 : tensor<2xf32>
//       "tfl.yield"(%2, %3) : (tensor<2xf32>, tensor<2xf32>) -> ()
//     }, {
//       %2 = "tfl.neg"(%arg1) : (tensor<2xf32>) -> tensor<2xf32>
//       "tfl.yield"(%arg1, %2) : (tensor<2xf32>, tensor<2xf32>) -> ()
//     }) : (tensor<i1>) -> (tensor<2xf32>, tensor<2xf32>)
//     %1 = "tfl.tanh"(%0#0) : (tensor<2xf32>) -> tensor<2xf32>
//     return %1, %0#1 : tensor<2xf32>, tensor<2xf32>
//   }

// -----
// A value leads from the first branch to the second through another op, and so does state to the third.
// passes: merge-branches
// numerics: unchecked
func.func @kept_apart(%c: i1) {
  %a = "other.case"(%c) ({
    %0 = "other.pure"() : () -> f32
    "other.yield"(%0) : (f32) -> ()
  }) : (i1) -> f32
  %b = "other.pure"(%a) : (f32) -> f32
  "other.case"(%c) ({
    "other.write"(%b) : (f32) -> ()
    "other.yield"() : () -> ()
  }) : (i1) -> ()
  %read = "other.read"() : () -> f32
  "other.case"(%c) ({
    "other.write"() : () -> ()
    "other.yield"() : () -> ()
  }) : (i1) -> ()
  return
}
// expect: unchanged
