//! A progress bar on standard error, for work that takes long enough to need one.

use std::{
    io::{self, IsTerminal},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use truemark::Progress;

const SHOWN_AFTER: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

/// Shown only on a terminal, and gone once it is dropped.
pub struct Indicator {
    bar: ProgressBar,
    _running: mpsc::Sender<()>,
}

impl Indicator {
    pub fn start() -> Self {
        let bar = ProgressBar::hidden().with_style(style("{spinner} {msg} {elapsed}")).with_message("working");
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let (running, stopped) = mpsc::channel();
        if io::stderr().is_terminal() {
            let bar = bar.clone();
            thread::spawn(move || {
                if stopped.recv_timeout(SHOWN_AFTER) == Err(RecvTimeoutError::Timeout) && !bar.is_finished() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(TICK);
                }
            });
        }
        Self { bar, _running: running }
    }

    pub fn say(&self, message: &'static str) {
        self.bar.set_message(message);
    }

    pub fn on_progress(&self) -> impl Fn(&Progress<'_>) + Send + Sync + use<> {
        let bar = self.bar.clone();
        move |progress| {
            if let Some(total) = progress.total.filter(|total| bar.length() != Some(*total)) {
                bar.set_style(style("{msg} [{wide_bar}] {percent}%"));
                bar.set_length(total);
            }
            bar.set_position(progress.nodes);
            bar.set_message(format!(
                "{}: {} nodes, {}",
                progress.partition,
                progress.nodes,
                HumanBytes(progress.bytes)
            ));
        }
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn around<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.bar.is_hidden() { print() } else { self.bar.suspend(print) }
    }

    /// For output that comes in pieces, which the bar would cut into.
    pub fn stop(&self) {
        if !self.bar.is_finished() {
            self.bar.finish_and_clear();
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
    }
}

impl Drop for Indicator {
    fn drop(&mut self) {
        self.stop();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ")
}
