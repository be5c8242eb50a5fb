//! A seeded simulation: random steps go to a real supervisor and to a model, and the two must agree after each.
//!
//! `step` draws the steps and `upstream` is the source that they change. `model` and `rules` say what must happen,
//! from the rules alone and with none of the engine's code. `world` carries a step out, and `check` compares.

mod check;
mod model;
mod node;
mod rules;
mod step;
mod upstream;
mod world;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use self::{
    step::{Dice, Step},
    world::World,
};

/// How many steps before a violation are shown with it.
const STEPS_SHOWN: usize = 25;

/// How often each kind of thing happened, which shows that a run was not idle.
pub type Tally = BTreeMap<String, u64>;

/// Runs `steps` steps from `seed` on a new store. The error is the first violation, with the steps that led to it.
///
/// Some steps lower the process's limit on file size, so nothing else may run in it, and it must survive `SIGXFSZ`.
pub async fn simulate(seed: u64, steps: usize, tally: &mut Tally) -> Result<()> {
    let mut dice = Dice::new(seed);
    let mut world = World::new(dice.coin(), dice.coin(), tally).await?;
    let mut taken = Vec::new();
    let run = async {
        for _ in 0..steps {
            let step = dice.step(&world.model, &world.upstream.files());
            taken.push(step.clone());
            world.take(&step).await?;
            let sample = dice.any();
            // The store knows nothing of a change upstream until it next runs.
            if !matches!(step, Step::Upstream(_)) {
                world.check(sample).await?;
            }
        }
        world.audit().await
    };
    let outcome = run.await;
    world.supervisor.shutdown().await;
    outcome.with_context(|| {
        let last = taken.iter().enumerate().skip(taken.len().saturating_sub(STEPS_SHOWN));
        let last: String = last.map(|(number, step)| format!("\n  {}: {step:?}", number + 1)).collect();
        format!("seed {seed} broke a rule at step {}:{last}", taken.len())
    })
}
