//! Progress bars. They show only if standard error is a terminal, and vanish when dropped.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use parking_lot::Mutex;

use crate::exit::Result;

static LATEST: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Takes any bar off the terminal while `print` writes whole lines to it.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    let bar = LATEST.lock().as_ref().and_then(WeakProgressBar::upgrade);
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// For work that cannot tell how far it has come.
pub fn during<T>(doing: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _bar = start(doing, None, "{spinner} {prefix} for {elapsed}");
    work()
}

pub fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{prefix} {bar:20} {bytes}/{total_bytes}, {eta} left",
        None => "{spinner} {prefix} {bytes} in {elapsed}",
    };
    start(doing, total, template)
}

pub fn count(doing: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{prefix} {bar:20} {human_pos}/{human_len}, {eta} left {wide_msg}",
        None => "{spinner} {prefix} {human_pos} in {elapsed} {wide_msg}",
    };
    start(doing, total, template)
}

/// For work that prints as it goes. On a terminal, that output is its progress.
pub fn count_beside_output(doing: &'static str) -> ProgressBar {
    if io::stdout().is_terminal() { ProgressBar::hidden() } else { count(doing, None) }
}

fn start(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    match ProgressStyle::with_template(template) {
        Ok(style) if !bar.is_hidden() => {
            let bar =
                bar.with_style(style).with_prefix(doing).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(100));
            *LATEST.lock() = Some(bar.downgrade());
            bar
        }
        _ => ProgressBar::hidden(),
    }
}
