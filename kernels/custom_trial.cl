// Built, and never launched, to learn whether a user's expression compiles and links.

$definition

// A name that escaped its suffix clashes here, rather than in some later fused kernel.
$other_definition

kernel void trial(global $result *result, global const uchar *inputs) {
    *result = $function($arguments);
}
