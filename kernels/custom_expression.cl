// A user's elementwise expression, as a function that fused kernels call.
//
// Every name that the user declares has a suffix, so that one kernel can hold several expressions,
// or one expression for several dtypes.

typedef $generic_type $generic;
$header
#line 1 "cltensor"

INLINE $result $function($parameters) { $body }

// The user's pragmas and line numbers end here.
#pragma OPENCL FP_CONTRACT OFF
#line 1 "cltensor"
