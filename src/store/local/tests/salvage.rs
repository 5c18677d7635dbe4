use fastrand::Rng;

use super::*;
use crate::store::Salvage;
use crate::store::local::admin::salvage;

/// A ledger as it ended, as it was some time before, and the number of keys that it acknowledged.
struct History {
    last: Image,
    earlier: Image,
    keys: u32,
    lost_power: bool,
}

/// Leaves from none to three segments unflushed, on any lap of the ring, some of them oversized.
fn live(rng: &mut Rng, clock: &ManualClock) -> History {
    let machine = Machine::new(rng.u64(..));
    let store =
        LocalStore::open(Arc::new(machine.spawn()), config(clock, rng.u64(..)), true).unwrap();
    let keys = rng.u32(1..50);
    let (mut earlier, moment) = (Image::new(), rng.u32(..keys));
    let effort = rng.choice([Effort::Minimal, Effort::Routine]).unwrap();
    for key in 0..keys {
        if key == moment {
            earlier = image_of(&machine);
        }
        store.maintain(effort).unwrap();
        match rng.u8(..10) {
            0 => assert!(matches!(claim(&store, key), Ok(Answer::Granted(_)))),
            1 => complete(&store, key, 9_000),
            _ => complete(&store, key, rng.usize(..300)),
        }
        if rng.u8(..16) == 0 {
            store.log.seal().unwrap();
        }
    }
    let lost_power = rng.u8(..3) == 0;
    if lost_power || rng.bool() {
        store.close().unwrap();
    }
    if lost_power {
        machine.state().crash(Crash::PowerLoss, 0);
    }
    History { last: image_of(&machine), earlier, keys, lost_power }
}

fn damage(history: &History, foreign: &Image, name: &str, rng: &mut Rng) -> (Image, &'static str) {
    let mut image = history.last.clone();
    let other = rng.choice(history.last.keys()).unwrap();
    let bytes = image.get_mut(name).unwrap();
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let at = rng.choice(used).unwrap_or(0);
    let end = bytes.len().min(at + rng.usize(1..2_000));
    let kinds = [
        "deleted",
        "emptied",
        "cut",
        "wiped",
        "holed",
        "garbled",
        "flipped",
        "foreign",
        "older",
        "exchanged",
    ];
    let kind = rng.choice(kinds).unwrap();
    match kind {
        "deleted" => drop(image.remove(name)),
        "emptied" => bytes.clear(),
        "cut" => bytes.truncate(at),
        "wiped" => bytes[at..].fill(0),
        "holed" => bytes[at..end].fill(0),
        "garbled" => rng.fill(&mut bytes[at..end]),
        "flipped" => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        "foreign" => *bytes = foreign.get(name).cloned().unwrap_or_default(),
        // After a power cut the head is old too, which together is a restore from a backup.
        "older" if history.lost_power => {}
        "older" => bytes.clone_from(&history.earlier[name]),
        _ => {
            let ours = std::mem::replace(bytes, history.last[other].clone());
            image.insert(other.clone(), ours);
        }
    }
    (image, kind)
}

/// Also gives the keys of the copy.
fn salvage_image(image: &Image, clock: &ManualClock) -> (Salvage, Vec<Entry>) {
    let (source, target) = (machine_with(image, 0), Machine::new(0));
    let disk: Arc<dyn Disk> = Arc::new(ReadOnly(source.spawn()));
    let salvaged = salvage(&disk, Arc::new(target.spawn()), config(clock, 0)).unwrap();
    assert!(image_of(&source) == *image, "the source changed");
    (salvaged, list(open(&target, clock).unwrap()))
}

/// `SALVAGE_SEEDS` sets how many ledgers are tried.
#[test]
fn each_acknowledged_key_is_in_the_copy_or_a_loss_is_reported() {
    let seeds = std::env::var("SALVAGE_SEEDS").map_or(25, |text| text.parse().unwrap());
    let (clock, mut lossy, mut whole) = (ManualClock::new(), 0, 0);
    let foreign = live(&mut Rng::with_seed(u64::MAX), &clock).last;
    let states = |entries: Vec<Entry>| -> BTreeMap<_, _> {
        entries
            .into_iter()
            .map(|entry| (entry.key().to_vec(), (entry.state, entry.result().cloned())))
            .collect()
    };
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let history = live(rng, &clock);
        let (sound, expected) = salvage_image(&history.last, &clock);
        assert_eq!((sound.keys, sound.losses), (history.keys.into(), Vec::new()), "seed {seed}");
        let expected = states(expected);
        for name in history.last.keys() {
            let (image, kind) = damage(&history, &foreign, name, rng);
            let (salvaged, copied) = salvage_image(&image, &clock);
            let is_whole = states(copied) == expected;
            assert!(is_whole || !salvaged.losses.is_empty(), "seed {seed}: {name} {kind}");
            *if is_whole { &mut whole } else { &mut lossy } += 1;
        }
    }
    assert!(lossy > seeds / 2 && whole > seeds, "{lossy} lossy, {whole} whole");
}

#[test]
fn an_emptied_segment_before_a_fresh_one_is_a_loss() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = open(&machine, &clock).unwrap();
    (0..4).for_each(|key| complete(&store, key, if key == 3 { 9_000 } else { 1 }));
    store.close().unwrap();
    let mut image = image_of(&machine);
    image.insert("journal-1".into(), Vec::new());
    assert_eq!(salvage_image(&image, &clock).0.losses[0].file, "journal-1");
}
