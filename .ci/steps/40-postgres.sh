# The tests start servers of their own, so only the programs are needed.
install postgresql pgbouncer openssl
cargo test --locked --all-features --test postgres
cargo clippy --locked --all-features --test postgres -- -D warnings
