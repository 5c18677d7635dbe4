# The shop example through kills and outages. It uses the PostgreSQL that the last step installed.
cargo test --locked --all-features --test shop
cargo clippy --locked --all-features --test shop -- -D warnings
