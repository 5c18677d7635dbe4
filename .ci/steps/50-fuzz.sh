# The fuzz targets must build. Running them takes cargo-fuzz.
cargo fmt --check --manifest-path fuzz/Cargo.toml
cargo fmt --check --manifest-path benches/peers/Cargo.toml
RUSTFLAGS="--cfg fuzzing" cargo clippy --locked --manifest-path fuzz/Cargo.toml -- -D warnings
RUSTFLAGS="--cfg fuzzing" cargo build --locked --manifest-path fuzz/Cargo.toml
