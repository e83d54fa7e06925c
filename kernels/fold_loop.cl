// A short reduction inside an expression, such as a squared distance. Summed in blocks of 16.
$declare_total
for (int first_$turn = 0; first_$turn < $turns; first_$turn += 16) {
    $declare_block
    for (int $turn = first_$turn; $turn < min(first_$turn + 16, (int)$turns); $turn++) {
        $absorb
    }
    $merge_block
}
