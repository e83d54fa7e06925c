// Greatest common divisors by Euclid's algorithm, on magnitudes held unsigned, where that of the
// lowest integer fits.

$U magnitude_$T($T x) { return x < 0 ? -($U)x : ($U)x; }

$U gcd_$T($T x, $T y) {
    $U a = magnitude_$T(x), b = magnitude_$T(y);
    while (b) {
        // A CPU driver that vectorises this loop may divide in lanes that have left it.
        const $U rest = a % max(b, ($U)1);
        a = b;
        b = rest;
    }
    return a;
}

$U lcm_$T($T x, $T y) { return magnitude_$T(x) / max(gcd_$T(x, y), ($U)1) * magnitude_$T(y); }
