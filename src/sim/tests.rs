use std::panic::catch_unwind;

use super::Coverage;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

/// `SIM_SEED` is the first seed, and `SIM_CRASHES` is how many crashes to go on for.
#[test]
fn the_promises_hold_through_crashes_and_faults() {
    let (first, crashes) =
        (setting("SIM_SEED").unwrap_or(0), setting("SIM_CRASHES").unwrap_or(2_000));
    let (mut total, mut seed) = (Coverage::default(), first);
    while total.kills + total.power_losses < crashes {
        let replay = |_| {
            panic!(
                "replay it with `SIM_SEED={seed} SIM_CRASHES=1 SIM_TRACE=1 cargo test --lib promises`"
            )
        };
        total += catch_unwind(|| super::run(seed)).unwrap_or_else(replay);
        seed += 1;
    }
    println!("{} seeds: {total:?}", seed - first);
    assert!(crashes < 2_000 || total.least() >= 10, "{total:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..4 {
        assert_eq!(format!("{:?}", super::run(seed)), format!("{:?}", super::run(seed)));
    }
}
