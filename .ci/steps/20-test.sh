# The README's command, and then what the features add.
cargo test
cargo test --locked --all-features
