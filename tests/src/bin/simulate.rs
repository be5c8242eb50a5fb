//! Runs the seeded simulation, with a new store in the temporary folder for each seed.

use anyhow::Result;
use clap::Parser;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use truemark_tests::simulation::{Tally, simulate};

/// Drives a real supervisor and a model with the same random steps, and stops where they disagree.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 2500)]
    seeds: u64,
    /// How many steps to take from each.
    #[arg(long, default_value_t = 400)]
    steps: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { seed, seeds, steps } = Arguments::parse();
    // With a handler, a write past the limit on file size fails and does not end the process.
    let _handler = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let mut tally = Tally::new();
    for (done, seed) in (1..=seeds).zip(seed..) {
        simulate(seed, steps, &mut tally).await?;
        if done % 100 == 0 {
            eprintln!("{done} of {seeds} seeds passed");
        }
    }
    println!("{:>9} steps, and no rule broken", seeds * steps as u64);
    tally.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    Ok(())
}
