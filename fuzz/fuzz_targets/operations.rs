#![no_main]

libfuzzer_sys::fuzz_target!(
    // libFuzzer's hook aborts on any panic, even one from redb that the ledger contains.
    init: drop(std::panic::take_hook()),
    |bytes: &[u8]| onceledger::sim::fuzz::operations(bytes)
);
