cargo fmt --check
cargo clippy --locked --all-targets --all-features -- -D warnings
cargo clippy --locked -- -D warnings
for feature in $(sed -n '/^\[features\]/,/^\[dependencies\]/s/^\([a-z-]*\) = .*/\1/p' Cargo.toml); do
    cargo check --locked --features "$feature"
done
RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --all-features
