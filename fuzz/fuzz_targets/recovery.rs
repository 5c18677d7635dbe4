#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| onceledger::sim::fuzz::recovery(bytes));
