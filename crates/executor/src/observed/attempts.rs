//! Runs an observed command so that tracing cannot change what it does.

use super::effects::{Effects, Recorded};
use crate::cache::ActionCache;
use crate::{ActionResult, Executor};
use hone_base::{Command, KeyBuilder, LONGEST_TRANSCRIPT, Relay, TraceScope};
use hone_graph::{Observed, QueryKind};
use hone_os::{Access, DISTURBED, Ending, Exit, LEAVES_PROCESS, Signal, Tracing};

const TOO_MANY_CALLS: &str = "uses so many files that tracing slows it";

/// A traced run that tracing may have changed.
struct Spoiled {
    /// Only a signal spoiled it, and none has before.
    may_be_chance: bool,
    /// Its result is right all the same, as that of a test is if it has succeeded.
    is_right: bool,
    can_undo: bool,
}

#[derive(Debug, PartialEq)]
enum Next {
    Accept,
    TraceAgain,
    RunUntraced,
}

impl Spoiled {
    fn next(&self) -> Next {
        match self {
            Self { may_be_chance: true, can_undo: true, .. } => Next::TraceAgain,
            Self { is_right: true, .. } => Next::Accept,
            _ => Next::RunUntraced,
        }
    }
}

pub fn run(
    cache: &ActionCache<'_>,
    command: &Command,
    observed: &Observed,
    relay: &Relay,
) -> (ActionResult, Recorded) {
    let executor = cache.executor;
    let untraced = |reason: String| (executor.spawn(command, None), Recorded::failure(reason));
    let Some(store) = &executor.store else { return untraced("the cache is off".into()) };
    if let Err(reason) = executor.runner.can_trace() {
        return untraced(reason);
    }
    // The mark lasts for as long as the command's program and script stay the same.
    let named = command
        .words()
        .into_iter()
        .take(3)
        .map(|it| executor.facts.read(QueryKind::Content, &it).value.to_bytes());
    let mark = named
        .fold(KeyBuilder::new("untraceable").with(cache.key.digest), KeyBuilder::with)
        .finish();
    if store.is_marked(mark) {
        return untraced("tracing has disturbed it before".into());
    }
    let mut is_first = true;
    loop {
        let own = Executor { runner: executor.runner.child_runner(), ..executor.clone() };
        let (mut effects, mut calls) = (Effects::new(&executor.facts, observed), 0);
        let on_access = &mut |access: Access<'_>| {
            calls += u64::from(matches!(access, Access::Path(..)));
            if calls <= observed.max_calls {
                effects.on_access(access);
            } else if effects.obstacle.replace(TOO_MANY_CALLS) != Some(TOO_MANY_CALLS) {
                // A run that has changed what it found must go on, and is only watched no further.
                match effects.can_undo() {
                    true => own.runner.stop(Signal::KILL, true),
                    false => effects.lose_sight(TOO_MANY_CALLS),
                }
            }
        };
        let result = own.spawn(command, Some(Tracing::new(TraceScope::Effects, b"", on_access)));
        if executor.stopping.is_cancelled() {
            return (result, Recorded::failure("it was interrupted".into()));
        }
        let is_test = observed.ticket.is_some();
        // The process that lost the call may have failed and gone before the loss was seen.
        let is_suspect = is_test && effects.has_lost_call && !result.exit.is_success();
        let Some(obstacle) = effects.obstacle.or(is_suspect.then_some(DISTURBED)) else {
            let recorded = conclude(cache, effects, &result.exit, relay);
            return (result, recorded);
        };
        let can_undo = effects.can_undo();
        let may_be_chance = obstacle == DISTURBED && std::mem::take(&mut is_first);
        if is_test && !may_be_chance {
            let _ = store.mark(mark);
        }
        // Slowness alone changes no result.
        let is_right =
            (is_test && result.exit.is_success()) || (obstacle == TOO_MANY_CALLS && !can_undo);
        let next = Spoiled { may_be_chance, is_right, can_undo }.next();
        if next == Next::Accept {
            return (result, Recorded::failure(format!("it {obstacle}")));
        }
        effects.undo();
        relay.start_again();
        if next == Next::RunUntraced {
            return untraced(format!("it {obstacle}"));
        }
    }
}

fn conclude(cache: &ActionCache<'_>, effects: Effects<'_>, exit: &Exit, relay: &Relay) -> Recorded {
    let reason = match (exit.ending, relay.transcript(exit.code())) {
        _ if exit.left_process => format!("it {LEAVES_PROCESS}"),
        (_, None) => format!("it prints more than {} MiB", LONGEST_TRANSCRIPT >> 20),
        // What hone itself has to say of it, such as that it cannot be started.
        _ if !exit.output.is_empty() => "it did not run".into(),
        (Ending::Exited(_), Some(transcript)) => {
            let may_be_shared = cache.executor.remote().is_some();
            return effects.conclude(&transcript, cache.key.began, may_be_shared);
        }
        _ => "it did not end by itself".into(),
    };
    Recorded { uncacheable: Some(reason), ..effects.abandon() }
}
