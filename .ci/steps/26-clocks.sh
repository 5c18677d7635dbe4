# These tests make time and mount namespaces.
cargo test --locked --all-features --test cli -- --ignored clocks::
