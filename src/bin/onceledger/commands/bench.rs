use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use onceledger::{Attempt, Builder, Claim, Fingerprint, Payload, Scope};
use serde::Serialize;

use crate::args::Global;
use crate::exit::{CliError, Exit, Result};
use crate::output::Out;
use crate::output::table::Table;
use crate::supervisor::CaughtSignals;
use crate::{os, time};

const BATCH: u32 = 100;
const RESULT: [u8; 128] = [b'r'; 128];
/// Latencies kept by each caller. Throughput counts every call.
const SAMPLES: usize = 1 << 16;

const HELP: &str = "\
It works in a scratch ledger inside the directory, which it removes, and touches none of your keys.
The floor is two small synced writes: the least that a claim and a complete can cost one caller.

Example:
  onceledger bench --ledger payments.ledger --time 5s";

/// Measure claims on the disk that holds a directory, beside that disk's sync floor
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Bench {
    /// How long each measurement takes
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = time::parse_duration)]
    time: Duration,
    /// How many callers the concurrent measurement has
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=256))]
    callers: u16,
}

#[derive(Serialize)]
struct Measurement {
    name: String,
    keys_per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
}

impl Bench {
    pub fn execute(&self, global: &Global) -> Result {
        let directory = global.location()?.directory()?;
        if !directory.is_dir() {
            let message = format!("there is no directory at {}", directory.display());
            return Err(Exit::NO_LEDGER.because(message));
        }
        // Ctrl-C ends the measurements, and leaves nothing behind.
        let caught = CaughtSignals::catch(os::STOP_SIGNALS)?;
        let scratch = tempfile::Builder::new().prefix("bench-").tempdir_in(directory)?;
        let measured = Stopwatch { time: self.time, caught: &caught }.all(
            global.builder(),
            scratch.path(),
            self.callers,
        );
        scratch.close()?;
        caught.reraise()?;
        let measurements = measured?;

        let mut out = Out::new();
        if global.json {
            out.json(&serde_json::json!({ "measurements": measurements }))?;
            return out.finish(Exit::OK);
        }
        let mut table = Table::new(&mut out, ["", "KEYS/S", "OF FLOOR", "P50 MS", "P99 MS"])?;
        for Measurement { name, keys_per_second, p50_ms, p99_ms } in &measurements {
            table.row([
                name.clone(),
                format!("{keys_per_second:.0}"),
                format!("{:.2}x", keys_per_second / measurements[0].keys_per_second),
                format!("{p50_ms:.3}"),
                format!("{p99_ms:.3}"),
            ])?;
        }
        table.finish()?;
        out.finish(Exit::OK)
    }
}

struct Stopwatch<'a> {
    time: Duration,
    caught: &'a CaughtSignals,
}

impl Stopwatch<'_> {
    fn all(&self, builder: Builder, scratch: &Path, callers: u16) -> Result<Vec<Measurement>> {
        let floor = floor_file(scratch)?;
        let floor = self.measure("sync floor", 1, 1, || two_syncs(&floor))?;

        let scope = builder.actor("").open(scratch.join("ledger"))?.scope("bench");
        let used = AtomicU64::new(0);
        let fresh = || key(used.fetch_add(1, Ordering::Relaxed));
        let cycle = || {
            Ok(granted(scope.claim(fresh(), Fingerprint::NONE)?)?.complete(Payload::raw(RESULT))?)
        };
        let alone = self.measure("claim and complete, 1 caller", 1, 1, cycle)?;
        let name = format!("claim and complete, {callers} callers");
        let together = self.measure(&name, callers, 1, cycle)?;
        let name = format!("claim and complete, batches of {BATCH}");
        let batched = self.measure(&name, 1, BATCH, || batch_cycle(&scope, fresh))?;

        let (replays, known) = (AtomicU64::new(0), used.load(Ordering::Relaxed));
        let replayed = self.measure("replay, 1 caller", 1, 1, || {
            let number = replays.fetch_add(1, Ordering::Relaxed) % known;
            Ok(scope.claim(key(number), Fingerprint::NONE).map(drop)?)
        })?;
        Ok(vec![floor, alone, together, batched, replayed])
    }

    fn measure(
        &self,
        name: &str,
        callers: u16,
        keys_per_call: u32,
        call: impl Fn() -> Result<()> + Sync,
    ) -> Result<Measurement> {
        let started = Instant::now();
        let caller = || -> Result<(f64, Vec<Duration>)> {
            let (mut calls, mut latencies) = (0.0, Vec::new());
            loop {
                let called = Instant::now();
                call()?;
                calls += 1.0;
                if latencies.len() < SAMPLES {
                    latencies.push(called.elapsed());
                }
                if started.elapsed() >= self.time || self.caught.signal().is_some() {
                    return Ok((calls, latencies));
                }
            }
        };
        let runs = thread::scope(|threads| {
            let running: Vec<_> = (0..callers).map(|_| threads.spawn(caller)).collect();
            let ended = running.into_iter().map(thread::ScopedJoinHandle::join);
            ended
                .map(|run| run.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<Vec<_>>>()
        })?;
        let seconds = started.elapsed().as_secs_f64();
        let calls: f64 = runs.iter().map(|(calls, _)| calls).sum();
        let mut latencies: Vec<_> = runs.into_iter().flat_map(|(_, latencies)| latencies).collect();
        latencies.sort_unstable();
        let percentile = |n: usize| latencies[latencies.len() * n / 100].as_secs_f64() * 1e3;
        Ok(Measurement {
            name: name.to_owned(),
            keys_per_second: calls * f64::from(keys_per_call) / seconds,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        })
    }
}

/// As long as a UUID.
fn key(number: u64) -> String {
    format!("{number:036}")
}

fn granted(claim: Claim) -> Result<Attempt> {
    match claim {
        Claim::Granted(attempt) => Ok(attempt),
        _ => Err(Exit::IO.because("something else is using the scratch ledger")),
    }
}

fn batch_cycle(scope: &Scope, fresh: impl Fn() -> String) -> Result<()> {
    let mut batch = scope.ledger().batch();
    for claim in scope.claim_many((0..BATCH).map(|_| (fresh(), Fingerprint::NONE))) {
        batch.complete(granted(claim?)?, Payload::raw(RESULT));
    }
    batch.commit().into_iter().try_for_each(|settled| settled.map_err(CliError::from))
}

const FLOOR_WRITE: [u8; 256] = [1; 256];
const FLOOR_WRITES: u64 = 4096;

/// Its space is written beforehand, since a sync that grows a file costs more.
fn floor_file(scratch: &Path) -> Result<File> {
    let mut file = File::create(scratch.join("floor"))?;
    (0..FLOOR_WRITES).try_for_each(|_| file.write_all(&FLOOR_WRITE))?;
    file.sync_all()?;
    Ok(file)
}

fn two_syncs(mut file: &File) -> Result<()> {
    if file.stream_position()? >= FLOOR_WRITES * FLOOR_WRITE.len() as u64 {
        file.rewind()?;
    }
    for _ in 0..2 {
        file.write_all(&FLOOR_WRITE)?;
        file.sync_data()?;
    }
    Ok(())
}
