//! The results.

use std::{fmt, time::Duration};

use crate::measure::Sample;

/// Rows are also printed on standard error as they come.
#[derive(Default)]
pub struct Table {
    ratios: Vec<String>,
    figures: Vec<String>,
}

pub fn duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds if seconds >= 0.001 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{:.2} µs", seconds * 1e6),
    }
}

pub fn megabytes(bytes: u64) -> String {
    let decimals = if bytes < 10_000_000 { 2 } else { 0 };
    format!("{:.decimals$} MB", bytes as f64 / 1e6)
}

/// A time, with the peak memory if that was measured.
pub fn describe(sample: Sample) -> String {
    duration(sample.time) + &sample.peak.map(|peak| format!(", {}", megabytes(peak))).unwrap_or_default()
}

impl Table {
    /// Truemark against a peer on the same work.
    pub fn ratio(&mut self, work: &str, peer: &str, (ours, theirs): (Sample, Sample), target: Option<f64>) {
        let ratio = theirs.time.as_secs_f64() / ours.time.as_secs_f64();
        let target = target.map_or("none".into(), |target| format!("{target}×{}", missed_unless(ratio >= target)));
        add(
            &mut self.ratios,
            format!("| {work} | {} | {peer} | {} | {ratio:.2}× | {target} |", describe(ours), describe(theirs)),
        );
    }

    /// A figure with no peer.
    pub fn figure(&mut self, what: &str, measured: &str) {
        add(&mut self.figures, format!("| {what} | {measured} | none |"));
    }

    /// A figure with a bound.
    pub fn bounded(&mut self, what: &str, measured: &str, bound: &str, holds: bool) {
        add(&mut self.figures, format!("| {what} | {measured} | {bound}{} |", missed_unless(holds)));
    }

    /// Peak memory against a bound, if it was measured.
    pub fn memory(&mut self, what: &str, sample: Sample, most_megabytes: u64) {
        if let Some(peak) = sample.peak {
            self.bounded(what, &megabytes(peak), &format!("{most_megabytes} MB"), peak <= most_megabytes * 1_000_000);
        }
    }

    /// How many times as long larger work takes, against a bound.
    pub fn growth(&mut self, what: &str, small: Sample, large: Sample, most: f64) {
        let factor = large.time.as_secs_f64() / small.time.as_secs_f64();
        let measured = format!("{} against {}: {factor:.1}×", duration(large.time), duration(small.time));
        self.bounded(what, &measured, &format!("{most}×"), factor <= most);
    }
}

fn missed_unless(holds: bool) -> &'static str {
    if holds { "" } else { " **missed**" }
}

fn add(rows: &mut Vec<String>, row: String) {
    eprintln!("{row}");
    rows.push(row);
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Work | Truemark | Peer | Peer's time | Ratio | Target |\n|---|---|---|---|---|---|\n{}\n",
            self.ratios.join("\n")
        )?;
        writeln!(f, "| Cost | Measured | At most |\n|---|---|---|\n{}", self.figures.join("\n"))
    }
}
